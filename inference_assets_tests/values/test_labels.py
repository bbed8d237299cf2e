"""Labels that a file spells like something else reach a model as they were in its training."""

import datetime as dt
from decimal import Decimal

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from inference_assets import load_ensemble
from inference_assets.errors import DataError
from inference_assets_tests.values.saving import log_pipeline, one_hot_pipeline, save, scored_once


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


def test_an_offset_is_not_turned_into_utc_without_a_word(command, registry, tmp_path):
    frame = pd.DataFrame({"at": pd.to_datetime(["2026-01-01 08:00+01:00"])})
    model = registry.add_function(lambda rows: rows["at"].dt.hour, example=frame)
    for rows, is_warned in ((frame, True), (frame.apply(lambda c: c.dt.tz_convert("UTC")), False)):
        path = save(rows, tmp_path, "csv")["path"]
        code, _, errors = command("score", path, "--model", model, "--output", tmp_path / "out.csv")
        assert (code, "see in UTC" in errors) == (0, is_warned)
