"""Raw scores are never passed off as probabilities or labels."""

import lightgbm as lgb
import mlflow
import numpy as np
import pytest
import xgboost as xgb
from sklearn.ensemble import VotingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from inference_assets import InferenceError, load_ensemble
from inference_assets_tests.registry import training_frame

pytestmark = pytest.mark.filterwarnings("ignore:Cannot compute class probabilities")
FRAME = training_frame()
LABELS = (FRAME.x > 0).astype(int)


def add(registry, model, **options):
    return registry.add(model, flavor=mlflow.sklearn, serialization_format="cloudpickle", **options)


def with_an_objective_function():
    def logistic(truth, margins):
        chance = 1 / (1 + np.exp(-margins))
        return chance - truth, chance * (1 - chance)

    return lgb.LGBMClassifier(objective=logistic, n_estimators=20, n_jobs=1, verbose=-1)


def logitraw():
    return xgb.XGBClassifier(objective="binary:logitraw", n_estimators=20, n_jobs=1)


@pytest.mark.parametrize("in_a_pipeline", [False, True])
def test_an_objective_function_gives_only_its_scores(registry, in_a_pipeline):
    model = with_an_objective_function()
    model = (make_pipeline(StandardScaler(), model) if in_a_pipeline else model).fit(FRAME, LABELS)
    uri = add(registry, model)
    for predict in ("probability", "label"):
        with pytest.raises(InferenceError, match="objective 'custom', so it gives raw scores"):
            load_ensemble([{"model": uri, "predict": predict}])
    ensemble = load_ensemble([uri])
    assert ensemble.bundle.outputs[0].gives is None
    np.testing.assert_allclose(ensemble.predict(FRAME), model.predict(FRAME), 1e-9)
    with pytest.raises(InferenceError, match="counts labels"):
        load_ensemble([uri, add(registry, model)], "vote")


def test_logitraw_gives_its_labels_and_no_probabilities(registry):
    model = logitraw().fit(FRAME, LABELS)
    uri, booster = add(registry, model), registry.add(model.get_booster(), flavor=mlflow.xgboost)
    for member in (
        {"model": uri, "predict": "probability"},
        {"model": booster, "predict": "probability"},
        {"model": booster, "predict": "label"},
        add(registry, model, pyfunc_predict_fn="predict_proba"),
    ):
        with pytest.raises(InferenceError, match="'binary:logitraw', so it gives raw scores"):
            load_ensemble([member])
    labels = load_ensemble([{"model": uri, "predict": "label"}]).predict(FRAME)
    np.testing.assert_array_equal(labels, model.predict(FRAME))


def test_scores_that_a_wrapper_calls_probabilities_are_refused(registry):
    model = VotingClassifier([("raw", logitraw())], voting="soft").fit(FRAME, LABELS)
    with pytest.raises(InferenceError, match="raw scores"):
        load_ensemble([{"model": add(registry, model), "predict": "probability"}]).predict(FRAME)
