"""What a service that bills by the row is sent, when its member has `reuse`."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

from inference_assets_tests.project import DAY, NEXT_DAY, failed, feature_rows
from inference_assets_tests.registry import train_booster

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]

THIRD_DAY = NEXT_DAY + dt.timedelta(days=1)


@pytest.fixture
def project(project):
    project.settings["layout"]["scenario"] = "none"
    del project.settings["features"]["product_column"]
    return project


def with_new_inputs(rows, positions):
    changed = rows.copy()
    changed.loc[positions, "x"] += 0.001
    return changed


def published(project, date, table="predictions_a"):
    return project.read(table).query("day == @date").prediction


def counts(report):
    return report.metadata["reused_rows"], report.metadata["asked_rows"]


def test_only_inputs_that_were_never_seen_are_sent(project, registry, billing):
    distinct = feature_rows(2000)
    first = pd.concat([distinct, distinct[:400]], ignore_index=True).assign(id=range(2400))
    second = with_new_inputs(first, range(1000, 1072)).assign(day=NEXT_DAY)
    paid = {"model": billing.model(registry), "reuse": True}
    project.members(paid, project.model, registry.add(train_booster(seed=1)))
    project.write(pd.concat([first, second]))

    report, sent = project.score(), billing.bill()
    assert (failed(report), report.rows) == ([], 2400)
    assert set(sent) == set(distinct.x) and len(sent) <= 1.01 * 2000
    assert counts(report) == (400, 2000)

    # The next date has 3% of its rows changed, and is blocked after they were paid for.
    project.settings["products"]["A"]["checks"] = {"never": "prediction > 1000"}
    assert [check.name for check in project.score(NEXT_DAY).blockers] == ["never"]
    sent = billing.bill()
    assert set(sent) >= set(second.x) - set(first.x) and len(sent) <= 0.04 * 2400

    # One other member is removed, the other is changed, and a challenger shares the paid one.
    other = train_booster(seed=2)
    project.members(paid, registry.add(other))
    project.challenge(next=paid)
    report = project.score(NEXT_DAY)
    assert (report.blockers, failed(project.challengers(NEXT_DAY))) == ([], [])
    assert (billing.bill(), counts(report)) == ([], (2400, 0))
    expected = (2 * second.x + other.predict(second[["x", "y"]])) / 2
    np.testing.assert_allclose(published(project, NEXT_DAY), expected, 1e-9)
    assert published(project, NEXT_DAY, "challengers_a").tolist() == (2 * second.x).tolist()

    corrected = with_new_inputs(second, range(500, 508))
    project.write(pd.concat([first, corrected]))
    report = project.score(NEXT_DAY)
    assert (billing.bill(), counts(report)) == (sorted(corrected.x[500:508]), (2392, 8))

    project.members(paid, product="B")
    report = project.score(NEXT_DAY, "B")
    assert (billing.bill(), counts(report)) == ([], (2400, 0))
    assert published(project, NEXT_DAY, "predictions_b").tolist() == (2 * corrected.x).tolist()


def test_a_failure_force_another_version_and_other_params_ask_again(project, registry, billing):
    rows = feature_rows(200)
    project.write(pd.concat(rows.assign(day=day) for day in (DAY, NEXT_DAY, THIRD_DAY)))
    project.settings["quality"]["max_rejected_share"] = 0.05
    name = billing.model(registry).removeprefix("models:/").split("@")[0]
    paid = {"model": f"models:/{name}/1", "reuse": True, "output": "same"}
    project.members(paid)

    billing.unreadable, billing.unknown = {rows.x[5]}, {rows.x[150]}
    assert project.score().rows == 198
    assert project.read("rejected_a").id.tolist() == [5, 150]
    # The row may also be in calls that fail, while the unreadable one is looked for.
    assert rows.x[150] in billing.bill() and billing.answered.count(rows.x[150]) == 1

    billing.unreadable, billing.unknown = set(), set()
    assert project.score(NEXT_DAY).rows == 200
    assert billing.bill() == sorted(rows.x[[5, 150]])

    billing.rate = 3
    report = project.predict(NEXT_DAY, force=True)
    assert (billing.bill(), counts(report)) == (sorted(rows.x), (0, 200))
    assert [each["same"] for each in published(project, NEXT_DAY)] == (3 * rows.x).tolist()

    # The rate tells the first answers (2), the forced ones (3) and this run's (4) apart.
    billing.rate = 4
    billing.model(registry, name)
    project.members(
        paid,
        paid | {"model": f"models:/{name}/2", "output": "other_version"},
        paid | {"params": {"offset": 1.0}, "output": "other_params"},
    )
    assert not project.score(THIRD_DAY).blockers
    # Params may change what a model returns, so one more row is sent to find that type.
    assert len(billing.bill()) in (2 * 200, 2 * 200 + 1)
    expected = {"same": 3 * rows.x, "other_version": 4 * rows.x, "other_params": 4 * rows.x + 1}
    assert published(project, THIRD_DAY).tolist() == pd.DataFrame(expected).to_dict("records")


def test_run_says_how_many_rows_were_reused(project, registry, billing, command):
    distinct = feature_rows(300)
    project.write(pd.concat([distinct] * 5).assign(id=range(1500)))
    project.members({"model": billing.model(registry, declares_output=False), "reuse": True})
    project.save()
    status, printed, errors = command("run", "--date", DAY, "--config", project.path)
    assert status == 0, errors
    assert 300 <= len(billing.bill()) <= 303
    assert "A: 1,200 rows reused, 300 asked" in printed
