"""Two machines share a storage by its URI, and neither sees the other's file locks."""

import logging
import os
import threading

import pyarrow as pa
import pytest
from filelock import Timeout

from inference_assets.engine import leases
from inference_assets.errors import DataError
from inference_assets_tests.ui import wait_for

pytestmark = [pytest.mark.both_engines]


@pytest.fixture
def table_on(project, monkeypatch):
    monkeypatch.setattr(leases, "_LONGEST_PAUSE_SECONDS", 0.2)
    project.settings["storage"] = f"file://{project.folder}/warehouse"

    def table(machine, name="predictions_a"):
        project.settings["state_dir"] = machine
        return project.engine.storage(project.config).table(name)

    return table


def leases_in(project):
    return list(project.folder.glob("warehouse/_locks/[!.]*.lease.*"))


@pytest.mark.slow_on_spark
def test_a_second_machine_waits_for_the_first_and_says_so(project, table_on, caplog):
    first, second = table_on("one"), table_on("two")
    rows = first.rows_of(pa.table({"id": [1]}))
    writer = threading.Thread(target=second.prepare, args=(rows,))
    with caplog.at_level(logging.WARNING), first.lock(), first.lock():
        writer.start()
        wait_for(lambda: "which is writing" in caplog.text, 30, 0.05)
        with table_on("two", "predictions_a_b").lock():  # Another table is free.
            assert not first.exists
    writer.join()
    first.refresh()
    assert first.exists and leases_in(project) == []


def test_a_lease_is_renewed_and_a_killed_runs_expires(project, table_on, monkeypatch):
    monkeypatch.setattr(leases, "_RENEW_SECONDS", 0.05)
    with table_on("one").lock():
        (lease,) = leases_in(project)
        os.utime(lease, (0, 0))
        wait_for(lambda: lease.stat().st_mtime > 0, 30, 0.05)
    lease.touch()  # as a kill leaves it
    with pytest.raises(Timeout):
        table_on("two").lock().acquire(blocking=False)
    with table_on("one").lock().acquire(blocking=False):  # Its own machine knows that it is dead.
        pass
    lease.touch()
    os.utime(lease, (1, 1))
    with table_on("two").lock().acquire(blocking=False):
        assert not lease.exists()


@pytest.mark.slow_on_spark
def test_containers_with_one_host_name_and_the_same_paths_take_turns(project, table_on):
    with table_on("state").lock():
        (lease,) = leases_in(project)
    lease.touch()  # The first container still holds it, and the second has a disk of its own.
    (project.folder / "state").rename(project.folder / "the first container's disk")
    with pytest.raises(Timeout):
        table_on("state").lock().acquire(blocking=False)


def test_a_run_whose_lease_lapsed_does_not_end_green(table_on, monkeypatch):
    with pytest.raises(DataError, match="lost touch"), (lock := table_on("one").lock()):
        monkeypatch.setattr(leases, "_EXPIRY_SECONDS", -1)
    assert not lock.is_locked
