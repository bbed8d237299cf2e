"""Registries and models that differ from a plain MLflow's."""

import os
import shutil

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from mlflow.store.entities import PagedList
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore
from mlflow.tracking._model_registry.utils import _get_store_registry

from inference_assets import InferenceError, load_ensemble
from inference_assets.config.ensemble import EnsembleConfig
from inference_assets.config.schema import Mlflow
from inference_assets.models.bundle.store import BundleStore
from inference_assets.models.registry.resolving import Registry
from inference_assets.models.registry.stores import using
from inference_assets_tests.project import feature_rows
from inference_assets_tests.registry import train_booster, training_frame

ROWS = training_frame(4)


class UnityCatalog(SqlAlchemyStore):
    """Databricks' "Names": it stores them in lower case. MLflow's client for it takes no filter."""

    def search_registered_models(self, filter_string=None, *rest):
        if filter_string:
            raise MlflowException("Argument 'filter_string' is unsupported.")
        return super().search_registered_models(None, *rest)


@pytest.fixture
def cities(registry, monkeypatch):
    """A pattern whose members are resolved as Unity Catalog would, and the model of NYC."""
    registry.add(booster := train_booster(seed=3), "main.m.city_nyc")
    registry.add(train_booster(), "main.m.city_scratch")
    stores = _get_store_registry()._registry
    monkeypatch.setitem(
        stores, "uc", lambda store_uri, tracking_uri=None: UnityCatalog(registry.uri)
    )
    pin = Registry.pin

    def pin_in_unity_catalog(self, ensemble):
        with monkeypatch.context() as patch:
            patch.setattr("mlflow.tracking._model_registry.utils._registry_uri", "uc:stand-in")
            return pin(self, ensemble)

    monkeypatch.setattr(Registry, "pin", pin_in_unity_catalog)
    return {"model": "models:/Main.M.City_{half}@champion", "exclude": ["*_Scratch"]}, booster


def test_unity_catalogs_names_match_values_of_any_case(cities):
    member, booster = cities
    ensemble = load_ensemble([member | {"when": {"half": ["NYC", "Oslo"]}}])
    got = ensemble.predict(ROWS.assign(half=["NYC", "Oslo", "OSLO", None]))
    np.testing.assert_allclose(got, [booster.predict(ROWS)[0], *[np.nan] * 3])
    izmir = {"model": "models:/main.m.city_nyc@champion", "when": {"half": "İzmir"}}
    got = load_ensemble([member, izmir]).predict(ROWS.assign(half="İzmir"))
    np.testing.assert_allclose(got, booster.predict(ROWS))
    with pytest.raises(InferenceError, match="both 'NYC' and 'nyc'"):
        ensemble.predict(ROWS.assign(half=["NYC", "nyc"] * 2))


@pytest.mark.parametrize("kind", ["arrow"])
def test_a_run_pins_that_and_refuses_two_cases_in_different_tasks(
    project, cities, nothing_is_small
):
    member, project.booster = cities
    project.members(member)
    project.settings["layout"]["scenario"] = "none"
    project.write(rows := feature_rows(products="A").assign(half="NYC"))
    assert project.score().warnings == []
    project.assert_predicted(rows)
    project.write(pd.concat([rows[:100], rows[100:].assign(half="Nyc")]))
    with pytest.raises(InferenceError, match="both 'NYC' and 'Nyc'"):
        project.score()


def test_mlflow_still_has_the_private_client_that_members_are_resolved_with(registry):
    """If a release of MLflow fails this, mend both of its uses in `registry/resolving.py`."""
    registry.add(train_booster(), "privately_listed")
    private = mlflow.MlflowClient()._get_registry_client()
    page = private.store.search_registered_models("name = 'privately_listed'", 1000, None, None)
    assert ([model.name for model in page], page.token) == (["privately_listed"], None)
    (latest,) = private.get_latest_versions("privately_listed", None)
    assert int(latest.version) == 1


def test_a_server_that_knows_no_prompts_still_lists_its_models(registry, monkeypatch):
    registry.add(train_booster(), "before_prompts_a")
    search = SqlAlchemyStore.search_registered_models

    def as_before_2_21(self, filter_string=None, *rest):
        """A filter on a tag leaves out every model that lacks the tag."""
        return PagedList([], None) if "tag." in (filter_string or "") else search(self, None, *rest)

    monkeypatch.setattr(SqlAlchemyStore, "search_registered_models", as_before_2_21)
    assert len(load_ensemble(["models:/before_prompts_*@champion"]).members) == 1


def test_a_feature_store_model_is_scored_by_the_model_inside_it(registry, tmp_path):
    inner = registry.save(mlflow.lightgbm, booster := train_booster())
    shutil.move(inner, (outer := tmp_path / "model") / "data" / "feature_store" / "raw_model")
    flavor = {
        "loader_module": "databricks.feature_store.mlflow_model",
        "data": "data/feature_store",
    }
    mlflow.models.Model().add_flavor("python_function", **flavor).save(outer / "MLmodel")
    ensemble = load_ensemble([registry.register(str(outer))])
    np.testing.assert_allclose(ensemble.predict(ROWS), booster.predict(ROWS), 1e-9)


def test_jobs_with_empty_caches_download_each_model_once(registry, tmp_path, monkeypatch):
    downloads, download = [], mlflow.artifacts.download_artifacts
    monkeypatch.setattr(
        mlflow.artifacts,
        "download_artifacts",
        lambda uri, **k: downloads.append(uri) or download(uri, **k),
    )
    stays, *moving = (registry.add(train_booster()) for _ in range(3))
    for job, other in enumerate(moving):
        manifest = Registry().pin(EnsembleConfig(members=[stays, other]))
        BundleStore(tmp_path / f"first-{job}", shared=tmp_path / "volume").requirements(manifest)
        BundleStore(tmp_path / f"second-{job}", shared=tmp_path / "volume").folder(manifest)
    assert len(downloads) == len(set(downloads)) == 3


def test_one_configs_registry_is_not_left_for_the_next_ones_workers(registry):
    with using(Mlflow(registry_uri="sqlite:///another.db")):
        assert os.environ["MLFLOW_REGISTRY_URI"].endswith("another.db")
    assert "MLFLOW_REGISTRY_URI" not in os.environ
    assert mlflow.get_registry_uri() == registry.uri
