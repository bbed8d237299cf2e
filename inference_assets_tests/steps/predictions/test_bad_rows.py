import numpy as np
import pytest

from inference_assets.errors import ModelError
from inference_assets_tests.project import failed, feature_rows

pytestmark = pytest.mark.both_engines


@pytest.fixture
def project(project):
    project.settings["layout"]["scenario"] = "none"
    return project


def test_bad_rows_are_rejected_with_their_reasons_up_to_a_share(project, registry):
    def picky(frame):
        if (frame.x == 100).any():
            raise ValueError("x is off the scale")
        return np.where(frame.x == 200, np.inf, frame.x)

    rows = feature_rows(2000, products="A")
    rows.loc[[5, 700], "x"] = 100, 200
    project.write(rows)
    project.members({"model": registry.add_function(picky), "when": {"half": ["low", "high"]}})
    report = project.score()
    assert (failed(report), report.rows, report.metadata["rejected_rows"]) == ([], 1998, 2)
    good = project.read("predictions_a")
    assert good.prediction.tolist() == rows.x.drop([5, 700]).tolist()
    assert good.id.tolist() == rows.id.drop([5, 700]).tolist()

    rows.loc[9, "half"] = None
    project.write(rows)
    (blocker,) = project.predict().blockers
    assert "3 of 2,000 rows were rejected." in blocker.description
    assert blocker.examples[0].startswith('1 (such as {"id":5,')
    assert project.read("scratch_staging_a_20260101").reason.count() == 3
    assert "quality.max_rejected_share" in blocker.description
    assert (len(project.read("predictions_a")), len(project.read("rejected_a"))) == (1998, 2)

    project.settings["quality"]["max_rejected_share"] = 0.01
    assert project.predict().rows == 1997
    rejected = project.read("rejected_a")
    assert rejected.id.tolist() == [5, 9, 700]
    assert "raised ValueError: x is off the scale" in rejected.reason[0]
    assert rejected.reason[1:].tolist() == [
        "no member applies to this row",
        "the prediction is NaN or infinite",
    ]
    assert project.predict().metadata["outcome"] == "unchanged"

    project.members(project.model)
    project.score()
    project.assert_predicted(rows)
    assert project.read("rejected_a").empty


def test_a_date_is_never_published_empty(project):
    project.settings["quality"]["max_rejected_share"] = 1
    project.write(feature_rows())
    project.members({"model": project.model, "when": {"half": "neither"}})
    assert failed(project.score()) == ["few_rows_rejected"]
    assert not (project.folder / "warehouse" / "predictions_a").exists()


def test_a_model_that_fails_on_every_row_fails_fast(project, registry):
    calls = project.folder / "calls"

    def broken(frame):
        with calls.open("a") as log:
            log.write(".")
        raise KeyError("gone")

    project.settings["quality"]["max_rejected_share"] = 0.5
    project.write(feature_rows(50_000, products="A"))
    project.members(registry.add_function(broken))
    with pytest.raises(ModelError, match=r"Every row that was tried failed.*raised KeyError"):
        project.score()
    assert calls.stat().st_size < 1000
