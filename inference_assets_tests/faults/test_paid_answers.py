"""What a service was paid for survives the death of the run that asked."""

import threading
import time

import pytest

from inference_assets_tests.driver import Driver
from inference_assets_tests.project import DAY, feature_rows

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]

# Only a run that hangs comes near this.
PATIENCE_SECONDS = 600


def wait_until(is_so, driver):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_so():
        assert driver.process.poll() is None, "The driver ended before it could be killed."
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_a_rerun_after_a_kill_sends_only_what_is_missing(project, registry, billing):
    def hold_once_100_rows_are_paid():
        if billing.row_count >= 100:
            is_held.set()
            is_killed.wait()
            raise ConnectionAbortedError

    is_held, is_killed = threading.Event(), threading.Event()
    project.write(rows := feature_rows(2000, products="A"))
    project.settings["layout"]["scenario"] = "none"
    project.members({"model": billing.model(registry), "reuse": True})
    # With one call at a time, every answer that was given comes before the call that is held.
    project.settings["products"]["A"]["scoring"] = {"max_tasks": 1}
    billing.before_a_call = hold_once_100_rows_are_paid
    with Driver(NOTHING_IS_SMALL="1") as driver:
        driver.start(project, DAY)
        wait_until(is_held.is_set, driver)
        wait_until(lambda: len(project.read("answers", "_asked_at")) >= 100, driver)
    is_killed.set()
    paid, billing.before_a_call = billing.bill(), lambda: None
    assert 100 <= len(paid) < 2000 and not project.table("predictions_a").exists

    metadata = project.score().metadata
    assert sorted(paid + billing.bill()) == sorted(rows.x)
    assert (metadata["reused_rows"], metadata["asked_rows"]) == (len(paid), 2000 - len(paid))
    assert project.read("predictions_a").prediction.tolist() == (2 * rows.x).tolist()
