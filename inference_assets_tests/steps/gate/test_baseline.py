"""Which dates are compared, and what an acceptance covers, through a product's steps."""

import datetime as dt
import json

import numpy as np
import pandas as pd
import pytest

from inference_assets_tests.project import DAY, NEXT_DAY, failed, feature_rows
from inference_assets_tests.registry import train_booster

pytestmark = pytest.mark.parametrize("kind", ["arrow"])


def with_category(registry, rows, name):
    return registry.add(train_booster(rows[["x", name]].astype({name: "category"})))


def blockers(report):
    return [check.name for check in report.blockers]


def test_a_backfill_is_compared_with_later_dates(project):
    first, later = (feature_rows(400, date, products="A") for date in (DAY, NEXT_DAY))
    project.write(pd.concat([first.assign(x=first.x * 100), later]))
    assert failed(project.score(NEXT_DAY)) == []
    assert blockers(project.score(DAY)) == ["inputs_stable"]


def test_a_month_that_the_model_never_saw_only_warns(project, registry):
    rows = feature_rows(400, products="A")
    project.members(with_category(registry, rows.assign(month=np.resize([12, 1], 400)), "month"))
    february = dt.date(2026, 2, 1)
    project.write(pd.concat([rows.assign(month=1), rows.assign(month=2, day=february)]))
    project.score()
    report = project.score(february)
    assert (blockers(report), failed(report)[0]) == ([], "inputs_stable")


def test_unseen_labels_are_accepted_only_for_the_same_models(project, registry):
    def model_of(*labels):
        return with_category(registry, rows.assign(half=np.resize(labels, 400)), "half")

    project.write(rows := feature_rows(400, products="A"))
    project.members(model_of("LOW", "HIGH"))
    assert blockers(project.score()) == ["inputs_stable"]
    assert blockers(project.predict(accept=["inputs_stable"])) == []
    project.members(model_of("l", "h"))
    assert blockers(project.score()) == ["inputs_stable"]


def test_a_key_that_is_an_input_leaves_no_value_in_the_profile(project, registry):
    rows = feature_rows(400, products="A").assign(id=np.arange(400) * 10 + 4_810_010)
    project.settings["features"]["key"] = ["id", "y"]
    project.members(registry.add(train_booster(rows[["x", "id"]])))
    project.write(rows)
    project.score()
    profile = json.loads(project.read("attempts", "rows").profile[0])
    assert set(profile["inputs"]["id"]["percentiles"]) == {4_800_000}
