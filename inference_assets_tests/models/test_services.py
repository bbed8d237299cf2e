import numpy as np
import pyarrow as pa
import pytest

from inference_assets import load_ensemble
from inference_assets.config.what_if import WhatIf
from inference_assets.errors import ModelError, ThrottledError
from inference_assets.scoring.details import Details
from inference_assets.scoring.task import ScoringTask, record_in
from inference_assets_tests.project import feature_rows
from inference_assets_tests.registry import training_frame


def test_a_refused_call_is_made_again_after_longer_and_longer_waits(registry, service, monkeypatch):
    waits, frame = [], training_frame(5)
    ensemble = load_ensemble([service.model(registry)], scoring={"retries": 4})
    monkeypatch.setattr(
        "inference_assets.models.pyfunc.backoff.time", type("", (), {"sleep": waits.append})
    )
    service.refusals = 4
    np.testing.assert_array_equal(ensemble.predict(frame), 2 * frame.x)
    assert [2**n / 2 <= wait <= 2**n for n, wait in enumerate(waits)] == [True] * 4

    service.refusals = 5
    with pytest.raises(ThrottledError, match=r"after 4 retries.*429.*max_tasks"):
        ensemble.predict(frame)


def test_a_task_counts_its_own_retries_and_keeps_them_through_its_curves(registry, service):
    ensemble = load_ensemble([service.model(registry)], scoring={"backoff_seconds": 0.001})
    rows, details = pa.record_batch(training_frame(5)), Details(what_if=WhatIf.of("x", [1, 2]))
    about = ensemble.bind(rows.column_names), rows.column_names, 0, 0, ensemble.scoring
    task = ScoringTask(ensemble.folder, *about, pa.float64(), details=details)
    for refusals in (3, 1):
        service.refusals = refusals
        *_, last = task.run(ensemble, [rows])
        assert record_in(last).retries == refusals


@pytest.mark.parametrize("text", ["too many 429 error responses", "503 Service Unavailable"])
def test_a_client_may_only_say_that_it_was_refused(registry, text):
    def refused(frame):
        raise OSError(text)

    ensemble = load_ensemble([registry.add_function(refused)], scoring={"backoff_seconds": 0.001})
    with pytest.raises(ThrottledError):
        ensemble.predict(training_frame(5))


def test_a_models_own_error_is_not_retried(registry):
    def picky(frame):
        raise ValueError("cannot parse 'error 429: too many requests'")

    ensemble = load_ensemble([registry.add_function(picky)], scoring={"backoff_seconds": 0.001})
    with pytest.raises(Exception, match="raised ValueError"):
        ensemble.predict(training_frame(5))
    assert ensemble.native.backoff.retries == 0


def test_a_run_keeps_to_its_cap_and_loses_no_row_to_throttling(project, registry, service):
    service.seconds, service.refusals = 0.02, 3
    project.settings["layout"] = {"scenario": "none", "spread": False}
    project.members(service.model(registry))
    scoring = {"max_tasks": 1, "batch_size": 10, "backoff_seconds": 0.01}
    project.settings["products"]["A"]["scoring"] = scoring
    project.write(rows := feature_rows(products="A"), files=4)
    assert project.score().rows == len(rows)
    assert project.read("predictions_a").prediction.tolist() == (2 * rows.x).tolist()
    assert (service.most_open, len(service.refused_at)) == (1, 3)

    service.capacity = 0
    with pytest.raises(ThrottledError):
        project.predict(force=True)
    assert len(project.read("predictions_a")) == len(rows)


def test_a_service_that_refuses_connections_is_blamed_and_not_the_rows(registry, service):
    scoring = {"retries": 2, "backoff_seconds": 0.001}
    ensemble = load_ensemble([service.model(registry)], scoring=scoring)
    service.close()
    with pytest.raises(ModelError, match=r"did not answer.*refused.*Check that it is") as raised:
        ensemble.predict(training_frame(5))
    assert "rows" not in str(raised.value)
