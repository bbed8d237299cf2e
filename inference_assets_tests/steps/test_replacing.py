import shutil
import uuid
from collections import Counter
from pathlib import Path

import mlflow
import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import GradientBoostingRegressor

from inference_assets.advice.doctor.members import member_findings
from inference_assets.models.bundle.store import BundleStore
from inference_assets.steps import messages
from inference_assets.steps.pinned import Ensembles
from inference_assets.trees.packed import PackedForests
from inference_assets_tests.project import DAY, failed, feature_rows
from inference_assets_tests.registry import train_booster, training_frame

on_arrow = pytest.mark.parametrize("kind", ["arrow"])


@pytest.fixture
def name(project):
    """The start of model names that no other test has."""
    project.settings["layout"]["scenario"] = "none"
    return f"m{uuid.uuid4().hex[:8]}"


def challenge(project, **replacing):
    challengers = {name: {"replace": replace} for name, replace in replacing.items()}
    project.settings["products"]["A"]["challengers"] = challengers


@on_arrow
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


@on_arrow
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


@pytest.mark.parametrize(
    ("kind", "combine"),
    [
        ("arrow", "mean"),
        pytest.param("arrow", "median", marks=pytest.mark.slow),
        pytest.param("spark", "mean", marks=pytest.mark.slow),
    ],
)
def test_only_the_changed_model_is_packed_and_computed(
    project, registry, name, monkeypatch, combine
):
    def counted(forests, columns, members):
        swept[len(forests)] += len(members) * len(next(c for c in columns if c is not None))
        return responses(forests, columns, members)

    old, other = train_booster(training_frame(columns=("z", "x"))), train_booster(seed=2)
    members = [registry.add(old, f"{name}_old"), project.model, registry.add(other)]
    project.members(*members)
    project.settings["products"]["A"]["ensemble"]["combine"] = combine
    project.write(rows := feature_rows(products="A").assign(z=lambda frame: frame.x * 2))
    project.score()
    alone = project.read("predictions_a").prediction

    shutil.rmtree(downloads := Path(project.config.state_dir, "models"))
    new = train_booster(training_frame(seed=1, columns=("y", "x")))
    challenge(project, next={f"{name}_old": registry.add(new)})
    project.pin()
    assert len([each for each in downloads.iterdir() if each.is_dir()]) == 1

    swept, responses = Counter(), PackedForests._responses
    monkeypatch.setattr(PackedForests, "_responses", counted)
    project.predict(force=True)
    if not project.spark:  # Spark's workers are other processes.
        assert swept[4] == len(rows)  # The challenger's pack has its own forest and those three.
    assert project.challengers().metadata["next/outcome"] == "scored with the champion"
    assert project.read("predictions_a").prediction.equals(alone)
    own = [each.predict(rows[each.feature_name()]) for each in (new, project.booster, other)]
    inline = project.read("challengers_a").prediction
    np.testing.assert_allclose(inline, getattr(np, combine)(own, axis=0), 1e-12)
    assert project.challengers(force=True).metadata["next/outcome"] == "scored"
    np.testing.assert_allclose(project.read("challengers_a").prediction, inline, 1e-12)


@pytest.mark.slow
@on_arrow
def test_rows_that_only_the_replaced_model_rejects_are_scored(project, registry, name):
    frame = training_frame()
    strict = GradientBoostingRegressor(n_estimators=3).fit(frame[["x"]], frame.x)
    route = {"half": ["low", "high"]}  # The shared model comes in a later call than the strict one.
    old = registry.add(strict, f"{name}_old", mlflow.sklearn, serialization_format="cloudpickle")
    project.members(old, {"model": project.model, "when": route})
    challenge(project, next={f"{name}_old": registry.add(new := train_booster(seed=1))})
    project.settings["quality"]["max_rejected_share"] = 0.1
    rows = feature_rows(products="A")
    rows.loc[[3, 4], "x"] = np.nan
    # To find the bad text in y, the champion blanks y in the rows that it has rejected.
    project.write(rows.assign(y=rows.y.map(repr).mask(rows.id == 9, "bad")))
    project.score()
    assert set(rows.id) - set(project.read("predictions_a").id) == {3, 4, 9}
    assert project.challengers().metadata["next/outcome"] == "scored with the champion"
    sound = rows[rows.id != 9][["x", "y"]]
    expected = (new.predict(sound) + project.booster.predict(sound)) / 2
    np.testing.assert_allclose(project.read("challengers_a").prediction, expected, 1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("old_classes", [2, 3])
@on_arrow
def test_a_classifier_is_shared_whatever_classes_the_new_one_has(
    project, registry, name, old_classes
):
    def classifier(classes, seed, registered=None):
        frame = training_frame(seed=seed)
        model = LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1)
        model.fit(frame, frame.x.rank().astype(int) * classes // (len(frame) + 1))
        return model, registry.add(model, registered, serialization_format="cloudpickle")

    (shared, uri), (new, new_uri) = classifier(old_classes, 0), classifier(3, 1)
    uris = uri, classifier(old_classes, 2, f"{name}_old")[1]
    project.members(*({"model": each, "predict": "probability"} for each in uris))
    challenge(project, next={f"{name}_old": new_uri})
    project.write(rows := feature_rows(products="A"))
    project.score()

    models = Ensembles(project.engine, project.config, DAY)
    got = models.packed("A", challenger="next").predict(inputs := rows[["x", "y"]])
    padded = np.pad(shared.predict_proba(inputs), [(0, 0), (0, 3 - old_classes)])
    expected = (padded + new.predict_proba(inputs)) / 2
    np.testing.assert_allclose(got, expected, 1e-9)
    if old_classes == 3:
        assert project.challengers().metadata["next/outcome"] == "scored with the champion"
        published = [[*each.values()] for each in project.read("challengers_a").prediction]
        np.testing.assert_allclose(published, expected, 1e-9)


@pytest.mark.slow
@on_arrow
def test_a_job_with_an_empty_cache_fetches_only_the_changed_model(project, registry, name):
    project.members(registry.add(project.booster, f"{name}_old"), project.model)
    challenge(project, next={f"{name}_old": registry.add(train_booster(seed=1))})
    models, volume = Ensembles(project.engine, project.config, DAY), project.folder / "volume"
    champion, challenger = models.in_force("A"), models.in_force("A", "next")
    first = BundleStore(project.folder / "first", project.config.mlflow, volume)
    first.requirements(champion), first.folder(champion)

    second = BundleStore(project.folder / "second", project.config.mlflow, volume, champion)
    assert list(second.requirements(challenger)) == [each.uri for each in challenger.models]
    second.folder(challenger)
    fetched = [each.name for each in (second.cache / "models").iterdir() if each.is_dir()]
    assert fetched == [challenger.models[0].content_id] and second.is_shared(challenger)
