import mlflow.sklearn
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingRegressor

from inference_assets import load_ensemble
from inference_assets.errors import ModelError, PredictError
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import ALL_ROWS, Batch
from inference_assets_tests.registry import train_booster, training_frame


def isolate(faults, bad, rows=ALL_ROWS):
    def call(part):
        if bad[part].any():
            raise PredictError("bad")
        return np.arange(len(bad))[part]

    faults.begin(len(bad))
    return faults.isolate("model", call, rows)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=80))
def test_exactly_the_bad_rows_fail(flags):
    bad, applies = np.array(flags).T
    faults, rows = Faults(0), np.flatnonzero(applies)
    values = isolate(faults, bad, rows)
    np.testing.assert_array_equal(values, np.where(bad[rows], np.nan, rows))
    np.testing.assert_array_equal(faults.failed, bad & applies)


def test_a_bad_corner_of_a_large_table_is_not_taken_for_a_broken_model():
    assert np.isnan(isolate(Faults(5000), np.ones(600, bool))).all()
    faults = Faults(5000)
    isolate(faults, np.arange(30_000) < 2000)
    assert faults.failed.sum() == 2000


@pytest.mark.parametrize("step", [2, 4, 64])
def test_bad_rows_at_a_fixed_step_are_not_taken_for_a_broken_model(step):
    faults, bad = Faults(8192), np.arange(16_384) % step == 0
    isolate(faults, bad)
    np.testing.assert_array_equal(faults.failed, bad)


def test_a_task_stops_once_the_run_could_not_be_published():
    with pytest.raises(ModelError, match="More rows failed than the 150"):
        isolate(Faults(150), np.arange(1000) % 3 == 1)


@pytest.mark.parametrize("combine", ["mean", "median"])
def test_rows_that_a_packed_models_library_or_a_cast_refuses(registry, combine):
    frame = training_frame()
    strict = GradientBoostingRegressor(n_estimators=3).fit(frame, frame.x)
    members = [registry.add(strict, flavor=mlflow.sklearn, serialization_format="cloudpickle")]
    ensemble = load_ensemble([*members, registry.add(train_booster())], combine)
    assert {member["engine"] for member in ensemble.members} == {"kernel"}
    rows = pa.record_batch({"x": ["1", "one", "3", "4"], "y": [1.0, 2.0, None, 4.0]})
    faults = Faults(0)
    scores = ensemble.score(Batch(rows, ensemble.bind(["x", "y"])), faults)
    assert faults.failed.tolist() == [False, True, True, False]
    assert scores.values.take([0, 3]).to_pylist() == ensemble.predict(rows.take([0, 3])).tolist()
    cast, refusal = (faults.reasons[code] for code in faults.codes[1:3])
    assert "'one'" in cast and "does not accept the missing values in 'y'" in refusal
