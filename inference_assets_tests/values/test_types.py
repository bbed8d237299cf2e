"""The signature, then the fitted model, then its example, and then pandas say what text is."""

import datetime as dt
from decimal import Decimal

import mlflow.pyfunc
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from inference_assets import load_ensemble
from inference_assets.errors import DataError
from inference_assets.models.inputs.readings import is_reading
from inference_assets_tests.project import DAY, NEXT_DAY, collected
from inference_assets_tests.values.saving import (
    log_pipeline,
    one_hot_pipeline,
    published,
    save,
    scored_once,
    use_source,
)

LOOKALIKES = pd.DataFrame(
    {
        "at": ["2025-01-01 08:00:00", "2025-01-02 09:00:00"] * 3,
        "version": ["1.10", "1.1", "2"] * 2,
        "flag": ["True"] * 3 + ["False"] * 3,
    }
)


def showing(registry, *names, **options):
    """Returns a member without a signature, whose prediction shows the values that it was given."""

    class Showing(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return [repr(list(row.values())) for row in model_input.to_dict("records")]

    path = registry.save(mlflow.pyfunc, python_model=Showing(), signature=False, **options)
    return {"model": registry.register(path), "inputs": list(names)}


def csv_source(project, text):
    (path := project.folder / "rows.csv").write_text(text)
    return {"format": "csv", "path": str(path)}


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
def test_two_models_read_one_column_in_their_own_ways_and_it_is_carried_as_before(
    project, registry
):
    frame = LOOKALIKES.assign(month=[3, 4, 5] * 2)
    texts = one_hot_pipeline(frame, list(frame))
    numbers = registry.add_function(lambda f: f.version, example=pd.DataFrame({"version": [1.0]}))
    members = {"texts": log_pipeline(registry, texts), "numbers": numbers}
    source = save(frame.assign(month=["03", "04", "05"] * 2), project.folder, "csv")
    use_source(project, source, *({"model": uri, "output": name} for name, uri in members.items()))
    project.settings["features"]["keep"] = ["version", "month"]
    project.score()
    got = project.read("predictions_a")
    assert [each["texts"] for each in got.prediction] == pytest.approx(texts.predict(frame))
    assert [each["numbers"] for each in got.prediction] == [1.1, 1.1, 2] * 2
    assert (got.version.tolist(), got.month.tolist()) == ([1.1, 1.1, 2] * 2, ["03", "04", "05"] * 2)


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
def test_padded_folders_reach_a_model_as_its_integers_and_stay_text_in_a_key(project, registry):
    frame = pd.DataFrame({"year": [2025, 2026] * 3, "month": [3, 4, 11] * 2})
    model = one_hot_pipeline(frame, list(frame))
    source = save(frame, project.folder, "folders", list(frame))
    use_source(project, source, log_pipeline(registry, model))
    project.settings["features"]["key"] = ["id", "month"]
    project.score()
    got = project.read("predictions_a")
    assert got.prediction.tolist() == pytest.approx(model.predict(frame))
    assert got.month.tolist() == ["03", "04", "11"] * 2


@pytest.mark.both_engines
@pytest.mark.slow
def test_the_example_and_then_pandas_say_what_no_fitted_model_does(project, registry):
    names = ["zip", "at", "n", "region", "flag"]
    lines = (
        f"1,{DAY},02134,2025-01-01 08:00:00,7,NA,TRUE",
        f"2,{DAY},10001,2025-01-02 00:00:00,8,EU,FALSE",
    )
    source = csv_source(project, "\n".join([",".join(["id", "day", *names]), *lines]))
    assert published(project, source, showing(registry, *names))[1] == repr(
        [10001, "2025-01-02 00:00:00", 8, "EU", False]
    )
    assert published(project, source, showing(registry, "zip", "region"))[0] in (
        "[2134, None]",
        "[2134, nan]",
    )
    example = pd.DataFrame([["00501", pd.Timestamp(2020, 1, 1), 1.0, "EU", "x"]], columns=names)
    assert published(project, source, showing(registry, *names, input_example=example))[0] == repr(
        ["02134", pd.Timestamp(2025, 1, 1, 8), 7.0, "NA", "TRUE"]
    )


def test_a_whole_number_stays_whole_at_any_size(registry):
    ensemble = load_ensemble([showing(registry, "n")], combine="none")
    for numbers in ([7, 2**53 + 1], [7, 10**37 + 1]):
        column = pa.array([*map(Decimal, numbers), None], pa.decimal128(38, 0))
        assert list(ensemble.predict(pa.table({"n": column})))[:2] == [f"[{n}]" for n in numbers]


def test_a_far_date_is_scored_and_leaves_its_neighbours_as_they_are(command, registry, tmp_path):
    def years(frame):
        return frame.until.dt.year + 0.5 * (frame.until.dtype == "datetime64[ns]")

    model = registry.add_function(years, example=pd.DataFrame({"until": pd.to_datetime([0])}))
    frame = pd.DataFrame({"until": [dt.date(2026, 1, 1), dt.date(9999, 12, 31)]})
    for form in ("csv", "parquet"):
        assert scored_once(command, save(frame, tmp_path, form), model) == [2026.5, 9999]
    spelt = save(pd.DataFrame({"until": ["01.01.2026", "31.12.9999"]}), tmp_path, "csv")
    assert scored_once(command, spelt, model) == [2026.5, 9999]


def test_a_caller_whose_frame_lost_the_spelling_gets_the_one_label_that_fits(registry):
    frame = LOOKALIKES.assign(version=["1.10", "1.5", "2"] * 2, job=[" Private", " State"] * 3)
    model = one_hot_pipeline(frame, list(frame))
    guessed = frame.astype({"at": "datetime64[us]", "version": float}).assign(
        flag=frame.flag == "True", job=frame.job.str.strip()
    )
    got = load_ensemble([log_pipeline(registry, model, frame)]).predict(guessed)
    assert got == pytest.approx(model.predict(frame))


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
def test_a_date_that_landed_with_guessed_types_alone_is_landed_and_scored_again(
    project, registry, monkeypatch
):
    model = one_hot_pipeline(LOOKALIKES, list(LOOKALIKES))
    source = save(LOOKALIKES, project.folder, "csv")
    use_source(project, source, log_pipeline(registry, model, LOOKALIKES))
    with monkeypatch.context() as earlier:  # Earlier releases kept no spelling.
        earlier.setattr("inference_assets.sources.folders._TEXT_RULES", "earlier")
        earlier.setattr(
            "inference_assets.sources.text_columns.TextColumn.typed",
            lambda c, parse: {c.name: parse},
        )
        project.score()
    types, expected = project.table("features").types, model.predict(LOOKALIKES)
    assert not any(map(is_reading, types))
    assert project.read("predictions_a").prediction.tolist() != pytest.approx(expected)
    assert [project.score().metadata["outcome"] for _ in range(2)] == ["scored", "unchanged"]
    assert project.read("predictions_a").prediction.tolist() == pytest.approx(expected)
    assert types.items() < project.table("features").types.items()


@pytest.mark.both_engines
@pytest.mark.slow
def test_a_date_keeps_its_spelling_whatever_other_dates_hold(project, registry):
    example = pd.DataFrame({"v": ["a"]})
    model = registry.add_function(lambda frame: frame.v, example=example, output=example.v)
    days = [DAY, NEXT_DAY, dt.date(2026, 1, 3)]
    use_source(project, csv_source(project, ""), model)
    # It lands as text, becomes numbers on every date, and then has a word on a date not yet run.
    texts = [
        f"1,{days[0]},1.50\n1,2026-02-01,x",
        f"1,{days[1]},2.0",
        f"1,{days[2]},03\n1,2026-02-01,x",
    ]
    for day, text in zip(days, texts, strict=True):
        csv_source(project, f"id,day,v\n{text}")
        project.score(day)
    assert project.read("predictions_a", "day").prediction.tolist() == ["1.50", "2.0", "03"]
    landed = collected(project.table("features").read()).sort_by("day").to_pydict()
    assert (landed["v"], landed["__text_of_v"]) == ([1.5, 2, 3], ["1.50", "2.0", "03"])


@pytest.mark.both_engines
@pytest.mark.slow
def test_a_word_among_numbers_rejects_its_row_and_leaves_the_others_their_marks(project, registry):
    model = registry.add_function(lambda f: f.x.fillna(-1), example=pd.DataFrame({"x": [1.0]}))
    values = ["2.163,5", "1.200", "n/a", "#DIV/0!"]
    lines = [f"{at};{DAY};{text}" for at, text in enumerate(values)]
    project.settings["quality"] = {"max_rejected_share": 0.5}
    source = csv_source(project, "\n".join(["id;day;x", *lines]))
    assert published(project, source, model) == [2163.5, 1200, -1]
    source = csv_source(project, "\n".join(["id;day;x", *lines[1:3]]))
    with pytest.raises(DataError, match=r"'1\.200'.*options\.decimal"):
        published(project, source, model)


@pytest.mark.both_engines
@pytest.mark.slow
def test_unusual_numbers_are_read_only_for_a_model_that_takes_numbers(project, registry):
    values = ["(1,234.5)", "3.5-", "\uff11\uff12\uff0e\uff15", "1,200"]
    source = save(pd.DataFrame({"x": values}), project.folder, "csv")
    model = registry.add_function(lambda frame: frame.x, example=pd.DataFrame({"x": [1.0]}))
    assert published(project, source, model) == [-1234.5, -3.5, 12.5, 1200]
    assert published(project, source, showing(registry, "x")) == [repr([x]) for x in values]


def test_a_spreadsheets_serial_number_is_not_taken_for_a_time(registry):
    example = pd.DataFrame({"at": pd.to_datetime([0])})
    ensemble = load_ensemble([registry.add_function(lambda f: f["at"].dt.year, example=example)])
    with pytest.raises(DataError, match="serial number, is no date"):
        ensemble.predict(pd.DataFrame({"at": [46024]}))


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
def test_a_date_whose_decimals_were_given_as_doubles_is_scored_again(
    project, registry, monkeypatch
):
    frame = pd.DataFrame({"store": [7, 8, 2**53 + 1] * 2})
    as_text = FunctionTransformer(lambda rows: rows.astype(str))
    model = make_pipeline(as_text, OneHotEncoder(handle_unknown="ignore"), Ridge())
    model.fit(frame, [1, 2, 3] * 2)
    exported = frame.map(Decimal).astype(pd.ArrowDtype(pa.decimal128(38, 0)))
    use_source(project, save(exported, project.folder, "parquet"), log_pipeline(registry, model))
    with monkeypatch.context() as earlier:  # Earlier releases had no such part in the work's id.
        earlier.setattr(
            "inference_assets.steps.predictions.work_id.converted_inputs", lambda *_: []
        )
        project.score()
    assert [project.score().metadata["outcome"] for _ in range(2)] == ["scored", "unchanged"]
    assert project.read("predictions_a").prediction.tolist() == pytest.approx(model.predict(frame))
