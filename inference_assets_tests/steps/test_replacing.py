import uuid

import mlflow
import numpy as np
import pytest

from inference_assets.advice.doctor.members import member_findings
from inference_assets.steps import messages
from inference_assets.steps.pinned import Ensembles
from inference_assets_tests.project import DAY, failed, feature_rows
from inference_assets_tests.registry import train_booster

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]


@pytest.fixture
def name(project):
    """The start of model names that no other test has."""
    project.settings["layout"]["scenario"] = "none"
    return f"m{uuid.uuid4().hex[:8]}"


def challenge(project, **replacing):
    challengers = {name: {"replace": replace} for name, replace in replacing.items()}
    project.settings["products"]["A"]["challengers"] = challengers


def test_the_other_models_follow_the_champions_pin(project, registry, name):
    def register(suffix, alias="champion"):
        registry.register(files, f"{name}_{suffix}", alias)

    def versions(challenger=None):
        manifest = Ensembles(project.engine, project.config, DAY).pinned("A", challenger)
        return {each.name[-1]: (each.version, each.weight) for each in manifest.models}

    files = registry.save(mlflow.lightgbm, project.booster)
    register("a"), register("b"), register("b", "challenger")
    project.write(feature_rows(products="A"))
    project.members(pattern := f"models:/{name}_*@champion")
    first = project.pin().data_version

    register("a"), register("c")
    challenge(project, next=(replace := {f"{name}_b": f"models:/{name}_b@challenger"}))
    project.pin()
    assert versions("next") == {"a": ("1", 1), "b": ("2", 1)}

    register("b", "challenger")
    project.members({"model": pattern, "weight": 2})
    challenge(project, next=replace)
    project.pin()
    assert versions("next") == {"a": ("1", 2), "b": ("2", 2), "c": ("1", 2)}

    project.pin(refresh_models=True)
    assert versions("next") == {"a": ("2", 2), "b": ("3", 2), "c": ("1", 2)}

    register("b", "challenger")
    project.step(messages.EnsembleRequest, products=["A"], restored={"A": first})
    assert versions() == {"a": ("1", 1), "b": ("1", 1)}
    assert versions("next") == {"a": ("1", 1), "b": ("3", 1)}
    version = project.table("ensembles").version
    project.pin()
    assert project.table("ensembles").version == version


def test_a_key_that_names_no_model_fails_only_its_challenger(project, registry, name):
    new = train_booster(seed=1)
    project.members(registry.add(project.booster, f"{name}_old"), project.model)
    uri = registry.add(new)
    challenge(project, wrong={f"{name}_odl": uri}, next={f"{name}_old": uri})
    project.write(rows := feature_rows(products="A"))
    assert not failed(project.score())
    project.assert_predicted(rows)
    report = project.challengers()
    assert report.metadata["not_scored"] == ["wrong"]
    assert f"Did you mean '{name}_old'?" in report.checks[0].description
    assert report.metadata["next/outcome"] == "scored with the champion"
    expected = (new.predict(rows[["x", "y"]]) + project.booster.predict(rows[["x", "y"]])) / 2
    np.testing.assert_allclose(project.read("challengers_a").prediction, expected, 1e-9)

    found = {
        each.name: each for each in member_findings(project.config, project.config.mlflow, None)
    }
    assert found["A: challenger wrong"].state == "warning"
    assert uri.replace("@champion", "/1") in found["A: challenger next"].message
