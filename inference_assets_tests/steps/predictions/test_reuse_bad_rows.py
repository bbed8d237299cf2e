"""Bad rows that a date is published with do not block it once its members have `reuse`."""

import numpy as np
import pytest

from inference_assets.errors import ModelError
from inference_assets.models import faults
from inference_assets.models.ensemble import Ensemble
from inference_assets_tests.project import NEXT_DAY, feature_rows

pytestmark = pytest.mark.parametrize("kind", ["arrow"])

ROWS, BAD_ROWS = 400, 120


@pytest.fixture
def rows(project, monkeypatch):
    """The last rows are bad. Tasks run in this process, where a test can change their limits."""

    def run_here(ensemble, work, tasks, *_):
        return (work(ensemble, task) for task in tasks)

    monkeypatch.setattr(Ensemble, "run_tasks", run_here)
    project.settings["layout"]["scenario"] = "none"
    project.settings["quality"]["max_rejected_share"] = BAD_ROWS / ROWS
    rows = feature_rows(ROWS, products="A")
    rows.loc[ROWS - BAD_ROWS :, "x"] += 1000
    project.write(rows)
    return rows


def picky(registry):
    uri = registry.add_function(lambda f: f.y if (f.x < 900).all() else 1 / 0, output=np.ones(2))
    return {"model": uri, "reuse": True}


def test_a_row_that_several_members_fail_on_counts_once(project, registry, rows):
    project.members(picky(registry), picky(registry))

    assert not project.score().blockers

    assert len(project.read("rejected_a")) == BAD_ROWS


def test_a_member_is_not_broken_when_only_the_bad_rows_are_missing(
    project, registry, rows, monkeypatch
):
    project.members(picky(registry))
    assert not project.score().blockers
    project.write(rows.assign(day=NEXT_DAY), mode="append")
    monkeypatch.setattr(faults, "_BAD_CORNER_ROWS", 50)

    assert not project.score(NEXT_DAY).blockers

    assert len(project.read("predictions_a")) == 2 * (ROWS - BAD_ROWS)


def test_a_member_that_fails_on_every_row_is_still_given_up(project, registry, rows):
    project.members(picky(registry))
    project.write(rows.assign(x=rows.x + 1000))

    with pytest.raises(ModelError, match="Every row that was tried failed"):
        project.score()
