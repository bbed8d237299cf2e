"""Labels that a file spells like something else reach a model as they were in its training."""

import datetime as dt
from decimal import Decimal

import mlflow
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from inference_assets import load_ensemble
from inference_assets.errors import ConfigError, DataError
from inference_assets_tests.values.saving import (
    log_pipeline,
    one_hot_pipeline,
    published,
    save,
    scored_once,
)


def test_an_encoder_gets_blanks_floats_times_and_objects_as_in_training(
    command, registry, tmp_path
):
    frame = pd.DataFrame(
        {
            "blank": ["", "a", "b"] * 2,
            "rate": np.array([0.1, 0.2] * 3, np.float32),
            "opens": [dt.time(8)] * 3 + [dt.time(9, 30)] * 3,
            "member": [True, False, None] * 2,
            "store": pd.Series([7, 8] * 3, dtype=object),
            "price": [Decimal("1.10"), Decimal("2.25"), Decimal(3)] * 2,
            "floor": pd.Series([None, 1, 2] * 2, dtype=object),
        }
    )
    model = one_hot_pipeline(frame, list(frame))
    member, expected = log_pipeline(registry, model), pytest.approx(model.predict(frame))
    assert scored_once(command, save(frame, tmp_path, "csv"), member) == expected
    assert load_ensemble([member]).predict(frame) == expected


def test_among_words_only_pandas_spellings_are_missing(command, registry, tmp_path):
    frame = pd.DataFrame({"cover": ["none", "Na", "full", np.nan] * 2})
    filled = FunctionTransformer(lambda rows: rows.fillna("unknown"))
    model = make_pipeline(filled, one_hot_pipeline(frame, ["cover"])).fit(frame, [1, 2, 3, 4] * 2)
    source = save(frame.fillna("N/A"), tmp_path, "csv")
    got = scored_once(command, source, log_pipeline(registry, model))
    assert got == pytest.approx(model.predict(frame))


def test_catboost_gets_the_spelling_that_it_has_learnt(command, registry, tmp_path):
    catboost = pytest.importorskip("catboost")
    columns = {"zip": ["02134", "10001"], "version": ["1.10", "1.1"], "region": ["NA", "EU"]}
    frame = pd.MultiIndex.from_product([*columns.values(), [3, 11]]).to_frame(index=False)
    frame.columns = [*columns, "month"]
    settings = {"thread_count": 1, "verbose": False, "allow_writing_files": False}
    model = catboost.CatBoostRegressor(20, cat_features=list(frame), **settings)
    expected = model.fit(frame, np.arange(16)).predict(frame)
    assert len(set(expected)) == 16
    source = save(frame.assign(month=frame.month.map("{:02}".format)), tmp_path, "csv")
    got = scored_once(command, source, registry.add(model, flavor=mlflow.catboost))
    assert got == pytest.approx(expected)


def test_members_for_two_spellings_of_one_number_are_refused(registry):
    model = registry.add_function(lambda rows: rows.x, example=pd.DataFrame({"x": [1.0]}))
    ensemble = load_ensemble([{"model": model, "when": {"v": text}} for text in ("1.1", "1.10")])
    assert ensemble.predict(pd.DataFrame({"v": ["1.10"], "x": [2.0]})).tolist() == [2]
    with pytest.raises(DataError, match=r"tell '1\.1' from '1\.10'"):
        ensemble.predict(pd.DataFrame({"v": [1.1], "x": [2.0]}))


def test_a_time_with_an_offset_reaches_a_model_only_in_a_named_zone(command, registry, tmp_path):
    frame = pd.DataFrame({"at": pd.to_datetime(["2026-01-01 08:00+01:00"])})
    model = registry.add_function(lambda rows: rows["at"].dt.hour, example=frame)
    source = save(frame, tmp_path, "csv")
    scoring = "score", source["path"], "--model", model, "--output", tmp_path / "out.csv"
    for more, said in (((), "Set --timezone to"), (("--timezone", "Paris"), "is no time zone")):
        code, _, errors = command(*scoring, *more)
        assert code and said in errors
    for zone, hour in (("Europe/Paris", 8), ("+01:00", 8), ("UTC", 7)):
        assert scored_once(command, source, model, "--timezone", zone) == [hour]
    in_utc = save(frame.apply(lambda times: times.dt.tz_convert("UTC")), tmp_path, "csv")
    assert scored_once(command, in_utc, model) == [7]


@pytest.mark.both_engines
@pytest.mark.slow
def test_a_run_gives_no_model_an_hour_of_a_guessed_zone(project, registry, tmp_path):
    frame = pd.DataFrame({"at": pd.to_datetime(["2026-01-01 08:00+01:00"])})
    model = registry.add_function(lambda rows: rows["at"].dt.hour, example=frame)
    with pytest.raises(ConfigError, match=r"Set `features\.timezone`"):
        published(project, save(frame, tmp_path, "csv"), model)


def test_padding_reaches_only_the_models_that_were_trained_on_it(command, registry, tmp_path):
    frame = pd.DataFrame({"work": [" Private", " State", "a", "a ", "b", "b "]})
    source, trained = save(frame, tmp_path, "csv"), frame.replace("b ", "b")
    encoder = one_hot_pipeline(trained, ["work"])
    got = scored_once(command, source, log_pipeline(registry, encoder))
    assert got == pytest.approx(encoder.predict(trained))
    effects = {" Private": 1, " State": 2, "a": 3, "a ": 4, "b": 5}
    own = registry.add_function(lambda rows: rows.work.map(effects).fillna(0), example=trained)
    assert scored_once(command, source, own) == [1, 2, 3, 4, 5, 5]
    lengths = registry.add_function(lambda rows: rows.work.str.len(), example=frame[2:3])
    assert scored_once(command, source, lengths) == [7, 5, 1, 1, 1, 1]


@pytest.mark.slow
@pytest.mark.parametrize("space", ["", " "])
def test_catboost_gets_padding_only_if_it_has_learnt_it(command, registry, tmp_path, space):
    catboost = pytest.importorskip("catboost")
    frame = pd.DataFrame({"work": ["Private", "State", "Self"] * 4})
    settings = {"thread_count": 1, "verbose": False, "allow_writing_files": False}
    model = catboost.CatBoostRegressor(20, cat_features=["work"], one_hot_max_size=5, **settings)
    expected = model.fit(space + frame, [1, 5, 9] * 4).predict(space + frame)
    member = registry.add(model, flavor=mlflow.catboost)
    assert scored_once(command, save(" " + frame, tmp_path, "csv"), member) == pytest.approx(
        expected
    )


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
def test_a_booster_gets_its_empty_and_padded_categories(project, registry, tmp_path):
    frame = pd.DataFrame({"work": pd.Categorical(["", "a", "a ", " b", None] * 4)})
    settings = {"min_child_samples": 1, "min_data_per_group": 1, "n_jobs": 1, "verbose": -1}
    settings |= {"cat_smooth": 0, "cat_l2": 0, "min_data_in_bin": 1, "max_cat_to_onehot": 9}
    model = LGBMRegressor(n_estimators=10, **settings).fit(frame, [1, 2, 3, 4, 5] * 4)
    assert len(set(expected := model.predict(frame))) == 5
    member = log_pipeline(registry, model)
    source = save(frame.astype(object).fillna("NA"), tmp_path, "csv")
    assert published(project, source, member) == pytest.approx(expected)
    assert load_ensemble([member]).predict(frame) == pytest.approx(expected)


@pytest.mark.both_engines
@pytest.mark.slow
def test_a_condition_on_a_number_matches_its_padded_folder(project, registry, tmp_path):
    frame = pd.DataFrame({"month": [3, 4, 11], "x": 1.0})
    members = [
        {
            "model": registry.add_function(lambda rows, n=n: rows.x * n, example=frame[["x"]]),
            "when": when,
        }
        for n, when in enumerate([{"month": 3}, {"month": "04"}, "otherwise"])
    ]
    assert published(project, save(frame, tmp_path, "folders", ["month"]), *members) == [0, 1, 2]


@pytest.mark.parametrize(
    "tidy", [lambda rows: rows.copy(), lambda rows: rows.map("{:05d}".format)], ids=["text", "int"]
)
def test_an_encoder_behind_own_code_decides_the_type(command, registry, tmp_path, tidy):
    codes = pd.DataFrame({"zip": ["02134", "10001"]})
    pipeline = one_hot_pipeline(codes, ["zip"])
    model = make_pipeline(FunctionTransformer(tidy), pipeline)
    model[0].feature_names_in_ = pipeline.feature_names_in_  # as fitting would record them
    got = scored_once(command, save(codes, tmp_path, "csv"), log_pipeline(registry, model))
    assert got == pytest.approx(pipeline.predict(codes))


@pytest.mark.both_engines
@pytest.mark.slow
def test_numbers_as_people_write_them_reach_an_input_of_numbers(
    command, project, registry, tmp_path
):
    example = pd.DataFrame({"count": [1], "price": [0.5], "size": [1]})
    model = registry.add_function(lambda rows: rows.sum(axis=1), example=example)
    for written, expected in (
        ({"count": ["1,234", "5"], "price": [0, 0], "size": [0, 0]}, [1234, 5]),
        ({"count": [0, 0], "price": ["$2,163.5", "($3)"], "size": ["7\u00a0", "8"]}, [2170.5, 5]),
    ):
        source = save(pd.DataFrame(written), tmp_path, "csv")
        assert scored_once(command, source, model) == published(project, source, model) == expected
    path = save(pd.DataFrame(written | {"price": ["$2", "€3"]}), tmp_path, "csv")["path"]
    assert command("score", path, "--model", model, "--output", tmp_path / "out.csv")[0]


def test_an_empty_line_of_a_file_with_one_column_keeps_its_place(command, registry, tmp_path):
    model = registry.add_function(lambda rows: rows.x.fillna(9), example=pd.DataFrame({"x": [0.5]}))
    (path := tmp_path / "rows.csv").write_bytes(b"# x\r\n1\r\n\r\n2\r\n\r\n")
    code, _, errors = command("score", path, "--model", model, "--output", tmp_path / "out.csv")
    assert code == 0 and "They are kept" in errors, errors
    assert pd.read_csv(tmp_path / "out.csv").prediction.tolist() == [1, 9, 2]
