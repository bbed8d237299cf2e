"""A `runs:/` URI is pinned to the one model that it names at the time."""

import mlflow
import numpy as np
import pytest

from inference_assets import InferenceError, load_ensemble
from inference_assets.digest import digest
from inference_assets.models.bundle.store import BundleStore
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.registry.manifest import Manifest, PinnedModel
from inference_assets_tests.registry import train_booster, training_frame

ROWS = training_frame(20, seed=9)
FIRST, SECOND = train_booster(seed=1), train_booster(seed=2)


@pytest.fixture
def run(registry, tmp_path):
    experiment = registry.client.create_experiment(tmp_path.name, str(tmp_path / "artifacts"))
    with mlflow.start_run(experiment_id=experiment) as active:
        yield active.info.run_id


def log(booster):
    return mlflow.lightgbm.log_model(booster, name="model", pip_requirements=[]).model_uri


def without_a_cache(manifest, folder):
    return Ensemble(BundleStore(folder).folder(manifest)).predict(ROWS)


def test_a_second_model_of_the_name_is_another_pin(run, tmp_path):
    logged = log(FIRST)
    before = load_ensemble([f"runs:/{run}/model"])
    assert before.members[0]["model"] == logged
    log(SECOND)
    after = load_ensemble([f"runs:/{run}/model"])
    assert after.id != before.id
    np.testing.assert_allclose(after.predict(ROWS), SECOND.predict(ROWS), 1e-9)
    pinned = without_a_cache(before.bundle.manifest, tmp_path / "empty")
    np.testing.assert_allclose(pinned, FIRST.predict(ROWS), 1e-9)


def test_an_earlier_releases_pin_opens_while_it_can_mean_only_one_model(run, tmp_path):
    uri = f"runs:/{run}/model"
    model = PinnedModel(uri=uri, name=uri, version=None, content_id=digest(uri))
    manifest = Manifest(combine="mean", models=(model,))
    log(FIRST)
    np.testing.assert_allclose(without_a_cache(manifest, tmp_path / "a"), FIRST.predict(ROWS), 1e-9)
    log(SECOND)
    with pytest.raises(InferenceError, match=r"logged another of that name.*--refresh-models"):
        without_a_cache(manifest, tmp_path / "b")


def test_a_model_among_the_runs_artifacts_is_told_from_its_replacement(run, registry, tmp_path):
    mlflow.log_artifacts(registry.save(mlflow.lightgbm, FIRST), "model")
    before = load_ensemble([f"runs:/{run}/model"])
    np.testing.assert_allclose(before.predict(ROWS), FIRST.predict(ROWS), 1e-9)
    mlflow.log_artifacts(registry.save(mlflow.lightgbm, SECOND), "model")
    after = load_ensemble([f"runs:/{run}/model"])
    np.testing.assert_allclose(after.predict(ROWS), SECOND.predict(ROWS), 1e-9)
    with pytest.raises(InferenceError, match="logged another of that name"):
        without_a_cache(before.bundle.manifest, tmp_path / "empty")


def test_a_run_or_a_name_that_does_not_exist_is_named(run):
    for uri in (f"runs:/{run}/other", f"runs:/{'0' * 32}/model"):
        with pytest.raises(InferenceError, match=f"{uri} names no model"):
            load_ensemble([uri])
