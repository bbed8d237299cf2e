"""What a run does about models that break the contract, or return numbers that are not finite."""

import math

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from mlflow.models import ModelSignature, infer_signature
from mlflow.types import ColSpec, Schema

from inference_assets import InferenceError, load_ensemble, score
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import Batch
from inference_assets.scoring.task import TASK_RECORD
from inference_assets.steps.predictions.audit import audit
from inference_assets_tests.project import failed, feature_rows
from inference_assets_tests.registry import training_frame


def scored(member, rows, dtype=None):
    ensemble, faults = load_ensemble([member]), Faults(10)
    batch = Batch(pa.record_batch(rows), ensemble.bind(list(rows)))
    dtype = dtype or ensemble.score(batch, None, None).values.type
    ensemble.score(batch, faults, dtype)
    return faults.failed.tolist(), list(ensemble.native.probed.values())


@pytest.mark.parametrize(
    ("function", "changes"),
    [
        (lambda f: f.sort_values("x").x.reset_index(drop=True), True),
        (lambda f: f.x - f.x.mean(), True),
        (lambda f: np.random.default_rng().normal(size=len(f)), False),
        (lambda f: np.random.default_rng().choice(["a", "b"], len(f)), False),
        (lambda f: np.random.default_rng(0).normal(size=len(f)), True),
        (lambda f: [{"rank": str(rank), "x": 1.0} for rank in f.x.rank()], True),
        (lambda f: f.sort_values("x").x, False),
        (lambda f: f.x + 1e-12 * len(f), False),
    ],
)
def test_the_probe_finds_answers_that_depend_on_other_rows(registry, function, changes):
    assert scored(registry.add_function(function), training_frame(30))[1] == [changes]


def test_predict_and_the_score_command_stop_at_such_a_member(registry, command, tmp_path):
    centred, rows = registry.add_function(lambda f: f.x - f.x.mean()), training_frame(30)
    with pytest.raises(InferenceError, match=r"models:/model_\d+/1' change with the other rows"):
        load_ensemble([centred]).predict(rows)
    accepted = load_ensemble([centred], accept=["rows_scored_alike"]).predict(rows)
    np.testing.assert_allclose(accepted, rows.x - rows.x.mean())

    rows.to_parquet(source := tmp_path / "rows.parquet")
    arguments = "score", source, "--model", centred, "--output", (output := tmp_path / "out.csv")
    status, _, errors = command(*arguments)
    assert (status, output.exists()) == (1, False) and "--accept" in errors
    status, _, errors = command(*arguments, "--accept", "rows_scored_alike")
    assert (status, len(pd.read_csv(output))) == (0, 30) and "Warning: The answers of" in errors


@pytest.mark.slow
def test_scoring_a_spark_frame_stops_at_such_a_member(registry, spark):
    ensemble = load_ensemble([registry.add_function(lambda f: f.x - f.x.mean())])
    with pytest.raises(Exception, match="change with the other rows"):
        score(spark.createDataFrame(training_frame(30)), ensemble).collect()


def test_a_member_that_calls_a_service_is_not_probed(registry, service):
    def ask(frame, address=service.server.server_address):
        import socket

        socket.create_connection(address).close()
        return frame.x - frame.x.mean()

    assert scored(registry.add_function(ask), training_frame(30), pa.float64())[1] == []


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
def test_a_run_blocks_such_a_member_by_name_until_that_is_only_a_warning(project, registry, kind):
    project.settings["layout"] = {"scenario": "none"}
    centred = registry.add_function(lambda f: f.x - f.x.mean(), f"centred_{kind}")
    project.members({"model": centred, "inputs": {"x": "y"}}, registry.add_function(lambda f: f.x))
    project.write(feature_rows(40, products="A"))
    assert [check.name for check in project.score().blockers] == ["rows_scored_alike"]
    assert not project.table("predictions_a").exists
    project.settings["quality"]["checks"] = {"rows_scored_alike": "warn"}
    for outcome in ("from staging", "unchanged"):
        report = project.score()
        (check,) = (check for check in report.checks if not check.passed)
        assert (check.name, check.metadata["members"]) == (
            "rows_scored_alike",
            [f"models:/centred_{kind}/1"],
        )
        assert (report.rows, report.blockers) == (40, [])
        assert report.metadata["outcome"].endswith(outcome)
    assert set(project.read("ensembles", "position").format_version) == {5}


@pytest.mark.parametrize(
    ("function", "rejected"),
    [
        (lambda f: pd.DataFrame({"low": np.log(f.x), "high": f.x}), [False, True, True]),
        (lambda f: {"low": np.log(f.x.to_numpy()), "high": f.x}, [False, True, True]),
        (lambda f: [{"in": {"v": [np.log(x)]}, "n": 1} for x in f.x], [False, True, True]),
        (lambda f: [{"n": 1 if x else None, "x": x} for x in f.x], [False, True, False]),
        (lambda f: [[x, x] if x else None for x in f.x], [False, True, False]),
        (lambda f: [{"a": x, "b": x} if x else None for x in f.x], [False, True, False]),
        (lambda f: [{"a": x, "v": [x] if x else None} for x in f.x], [False, True, False]),
        (lambda f: f.assign(why=[{"a": 1.0}, {"b": 2.0}, {}]), [False] * 3),
        (lambda f: [{"word": "a" if x else None, "x": x} for x in f.x], [False] * 3),
        (lambda f: [{"x": x} | ({"n": 1} if x else {}) for x in f.x], [False] * 3),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_row_that_lacks_a_finite_number_at_any_depth_is_rejected(registry, function, rejected):
    rows = pd.DataFrame({"x": [1.0, 0.0, -1.0]})
    assert scored(registry.add_function(function, example=rows), rows)[0] == rejected


@pytest.mark.slow
@pytest.mark.both_engines
def test_a_run_keeps_an_optional_null_and_rejects_an_infinity(project, registry):
    class Bounds(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return {"low": np.log(model_input.x.to_numpy()), "high": model_input.x}

    outputs = Schema([ColSpec("double", "low", required=False), ColSpec("double", "high")])
    signature = ModelSignature(infer_signature(training_frame()).inputs, outputs)
    path = registry.save(mlflow.pyfunc, python_model=Bounds(), signature=signature)
    project.members(registry.register(path))
    project.settings |= {"layout": {"scenario": "none"}, "quality": {"max_rejected_share": 0.5}}
    project.write(feature_rows(3, products="A").assign(x=[1.0, 0.0, -1.0]))
    assert failed(project.score()) == []
    assert project.read("predictions_a").prediction.tolist() == [
        {"low": 0, "high": 1},
        {"low": None, "high": -1},
    ]
    assert project.read("rejected_a").id.tolist() == [1]


@pytest.mark.both_engines
def test_the_audit_looks_inside_structs_and_arrays(project):
    values = [(1.0, [1.0]), (None, None), (math.inf, [1.0]), (1.0, [2.0, math.nan])]
    dtype, nothing = (
        pa.struct({"a": pa.float64(), "b": pa.list_(pa.float64())}),
        pa.nulls(4, "string"),
    )
    rows = {
        "id": range(4),
        "prediction": pa.array(values, dtype),
        "reason": nothing,
        TASK_RECORD: nothing,
    }
    with project.engine.serving(project.config.features, {}):
        assert audit(project.frame(pa.table(rows)), ["id"]).non_finite == 2
