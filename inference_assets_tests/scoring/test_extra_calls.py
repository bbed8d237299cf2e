"""How many rows a member gets beyond those that it scores, for timing, probing and its type."""

import json

import numpy as np
import pyarrow as pa
import pytest

from inference_assets import load_ensemble
from inference_assets.arrow.scoring.pace import Pace, TaskTime
from inference_assets.scoring.probing import output_type
from inference_assets.scoring.timing import time_routes
from inference_assets_tests.project import feature_rows
from inference_assets_tests.registry import training_frame


class Counted:
    """A member that notes the `x` of every row that it gets, in whichever process."""

    def __init__(self, registry, log, answer, address):
        def predict(frame):
            import socket

            if address:
                socket.create_connection(address).close()
            with log.open("a") as file:
                file.write(json.dumps(frame.x.tolist()) + "\n")
            return answer(frame)

        self.uri, self._log = registry.add_function(predict), log
        log.write_text("")

    def call_sizes(self):
        return [len(json.loads(line)) for line in self._log.read_text().splitlines()]

    def take(self):
        """Return the rows that it has got since the last time."""
        lines = self._log.read_text().splitlines()
        self._log.write_text("")
        return [x for line in lines for x in json.loads(line)]


@pytest.fixture
def counted(registry, service, tmp_path):
    def add(answer=lambda frame: frame.x, is_remote=True):
        log = tmp_path / f"{len(list(tmp_path.glob('*.log')))}.log"
        return Counted(registry, log, answer, service.server.server_address if is_remote else None)

    return add


@pytest.mark.parametrize("kind", ["arrow"])
def test_a_run_sends_a_service_at_most_one_row_in_a_hundred_more(project, counted):
    whole, routed = counted(lambda f: {"low": f.x - 1, "high": f.x + 1}), counted()
    project.settings["layout"] = {"scenario": "none"}
    project.members(
        {"model": whole.uri, "output": "bounds"},
        {"model": routed.uri, "output": "own", "when": {"half": "high"}},
    )
    project.write(rows := feature_rows(1500, products="A"))
    assert project.score().rows == len(rows)
    for member, own in ((whole, rows), (routed, rows[rows.half == "high"])):
        sent = member.take()
        assert set(sent) == set(own.x) and len(sent) <= 1.01 * len(own)


@pytest.mark.parametrize("kind", ["arrow"])
def test_a_local_member_gets_only_a_few_rows_more(project, counted):
    member = counted(is_remote=False)
    project.members(member.uri)
    project.write(rows := feature_rows(6000, products="A"))
    project.score()
    assert len(rows) < len(member.take()) <= 1.01 * len(rows)


@pytest.mark.parametrize("kind", ["arrow"])
def test_a_fault_that_shows_only_after_the_first_task_still_blocks(project, registry):
    project.members(registry.add_function(lambda f: f.x + (len(f) > 50)))
    project.write(feature_rows(200, products="A"))
    assert [check.name for check in project.score().blockers] == ["rows_scored_alike"]


@pytest.mark.parametrize("kind", ["arrow"])
def test_timing_for_a_run_takes_a_share_of_a_members_own_rows(project, counted):
    member = counted()
    ensemble = load_ensemble([{"model": member.uri, "when": {"half": "late"}}])
    rows = feature_rows(14_000).assign(half=["low"] * 10_000 + ["late"] * 4000)
    frame = project.frame(rows)
    time_routes(frame, ensemble, None, [399])
    assert member.take() == []
    time_routes(frame, ensemble, None, [4000])
    sent = member.take()
    assert 2 <= len(sent) <= 20 and set(sent) <= set(rows.x[10_000:])
    assert output_type(frame, ensemble, row_count=len(rows)) == pa.float64()
    assert member.take() == [rows.x[10_000]]


@pytest.mark.parametrize("kind", ["arrow"])
def test_a_type_is_found_although_a_member_has_no_rows(project, registry):
    member = registry.add_function(lambda frame: frame.x)
    ensemble = load_ensemble([{"model": member, "when": {"half": "neither"}}])
    assert output_type(project.frame(feature_rows()), ensemble) == pa.float64()


@pytest.mark.parametrize("kind", ["arrow"])
def test_a_services_first_answer_does_not_settle_a_type_that_is_in_doubt(project, counted):
    member = counted(lambda f: [{"score": x or 0} for x in f.x])
    project.members(member.uri)
    project.write(rows := feature_rows(products="A").assign(x=lambda f: f.id / 2))
    assert project.score().rows == len(rows)
    assert project.read("predictions_a").prediction.tolist() == [{"score": x} for x in rows.x]

    member = counted(lambda f: [{"score": x} | ({"note": "high"} if x > 50 else {}) for x in f.x])
    assert output_type(project.frame(rows), load_ensemble([member.uri])).names == ["score", "note"]


@pytest.mark.parametrize("kind", ["arrow"])
def test_a_member_whose_rows_come_last_starts_with_a_small_call(project, counted):
    member = counted()
    project.members(
        {"model": project.model, "when": {"half": "early"}},
        {"model": member.uri, "when": {"half": "late"}},
    )
    rows = feature_rows(6000, products="A").assign(half=["early"] * 5000 + ["late"] * 1000)
    project.write(rows)
    assert project.score().rows == len(rows)
    assert project.read("predictions_a").prediction[5000:].tolist() == rows.x[5000:].tolist()
    assert next(size for size in member.call_sizes() if size > 1) <= 60


@pytest.mark.parametrize(
    "answer", [lambda f: np.random.default_rng().normal(size=len(f)), lambda f: f.x - f.x.mean()]
)
def test_the_probe_does_not_repeat_the_batch_to_tell_chance_from_a_fault(counted, answer):
    member = counted(answer, is_remote=False)
    load_ensemble([member.uri], accept=["rows_scored_alike"]).predict(training_frame(4000))
    assert 4000 < len(member.take()) <= 4040


@pytest.mark.parametrize(
    ("fixed", "row_seconds", "settles_at"),
    [(0.002, 1e-6, 32_768), (0.002, 1e-3, 1000), (0, 2, 2), (3, 1e-3, 3000)],
)
def test_tasks_grow_until_their_rows_take_a_second_or_as_long_as_a_call(
    fixed, row_seconds, settles_at
):
    pace, sizes = Pace(32_768), []
    for _ in range(12):
        sizes.append(rows := pace.next_rows(10**7, 1))
        pace.record(TaskTime(rows, fixed + rows * row_seconds, False, 0))
    assert sizes[0] == 15 and max(sizes[-2:]) == pytest.approx(settles_at, rel=0.01)
    assert pace.row_seconds >= row_seconds
