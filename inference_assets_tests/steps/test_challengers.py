import os
import time

import mlflow
import numpy as np
import pytest
from mlflow.models import infer_signature

from inference_assets_tests.project import failed, feature_rows
from inference_assets_tests.registry import train_booster, training_frame

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]


def assert_challenged(project, name, rows, expected):
    got = project.read("challengers_a").query("challenger == @name")
    assert got.id.tolist() == rows.id.tolist()
    np.testing.assert_allclose(got.prediction, expected, 1e-9)


def test_a_challenger_is_scored_in_the_champions_pass_and_pinned(project, registry):
    project.write(rows := feature_rows().assign(z=lambda frame: frame.x * 2))
    own, other = rows[rows.line == "A"], train_booster(training_frame(columns=("z", "y")), 1)
    project.challenge(next=registry.add(other, "challenging"))
    assert project.score().metadata["outcome"] == "scored"
    found = project.challengers().metadata
    assert found["next/outcome"] == "scored with the champion"
    project.assert_predicted(rows)
    assert_challenged(project, "next", own, expected := other.predict(own[["z", "y"]]))
    gaps = expected - project.booster.predict(own[["x", "y"]])
    assert found["next/mean_abs_difference"] == pytest.approx(np.abs(gaps).mean())
    assert found["next/mean_difference"] == pytest.approx(gaps.mean())
    champion, challenger = (set(project.read(name)) for name in ("predictions_a", "challengers_a"))
    assert challenger == champion | {"challenger"}
    assert not project.table("scratch_staging_a_20260101").exists

    registry.add(project.booster, "challenging")
    assert project.score().metadata["outcome"] == "unchanged"
    joined = project.challengers().metadata
    assert joined == pytest.approx(found | {"next/outcome": "unchanged"})
    project.pin(refresh_models=True)
    assert project.predict().metadata["outcome"] == "unchanged"
    assert project.challengers().metadata["next/max_abs_difference"] == 0
    project.challenge()
    assert project.score().metadata["outcome"] == "unchanged"


def test_one_added_later_is_scored_alone_and_may_cover_only_some_rows(project, registry):
    project.settings["layout"]["scenario"] = "none"
    project.write(rows := feature_rows(products="A"))
    project.score()
    version = project.table("predictions_a").version
    doubled = registry.add_function(lambda frame: frame.x * 2)
    project.challenge(all=doubled, some={"model": project.model, "when": {"half": "high"}})
    assert project.score().metadata["outcome"] == "unchanged"
    report = project.challengers()
    assert project.table("predictions_a").version == version and not failed(report)
    assert_challenged(project, "all", rows, rows.x * 2)
    high = rows[rows.half == "high"]
    assert_challenged(project, "some", high, project.booster.predict(high[["x", "y"]]))
    assert report.metadata["some/compared_rows"] == 100
    assert "some has no prediction for 200 rows" in report.warnings[0]

    project.table("challengers_a").delete("id = 1")
    assert project.challengers().metadata["all/outcome"] == "scored"


def test_one_that_is_missing_or_fails_changes_nothing_else(project, registry):
    project.settings["layout"]["scenario"] = "none"
    project.write(rows := feature_rows(products="A"))
    project.challenge(
        missing="models:/nowhere@challenger",
        raising=registry.add_function(lambda frame: 1 / 0),
        unfit=registry.add(train_booster(training_frame(columns=("x", "absent")))),
        good=project.model,
    )
    assert not failed(project.score())
    project.assert_predicted(rows)
    (check,) = project.challengers().checks
    assert not check.passed and not check.blocking
    for said in ("missing was not scored", "division by zero", "'absent'"):
        assert said in check.description
    assert set(project.read("challengers_a").challenger) == {"good"}


@pytest.mark.slow
def test_one_that_hangs_or_crashes_as_it_loads_is_given_up(project, registry):
    def loading(action):
        class Model(mlflow.pyfunc.PythonModel):
            def load_context(self, context):
                action() if os.getpid() != tests else None

            def predict(self, context, model_input, params=None):
                return model_input.x

        options = {"python_model": Model(), "signature": infer_signature(training_frame(2))}
        return registry.register(registry.save(mlflow.pyfunc, **options))

    tests = os.getpid()
    project.settings["layout"]["scenario"] = "none"
    project.write(rows := feature_rows(products="A"))
    project.challenge(hangs=loading(lambda: time.sleep(3600)), dies=loading(lambda: os._exit(7)))
    project.settings["products"]["A"]["scoring"] = {"challenger_load_seconds": 15}
    project.score()
    project.assert_predicted(rows)
    said = project.challengers().checks[0].description
    assert "did not load within 15 s" in said and "exited with status 7" in said
