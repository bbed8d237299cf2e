"""From a run's state and its task's last words, its report or the reason that it has none."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from databricks.sdk import WorkspaceClient
from databricks.sdk.service import jobs

from inference_assets.compute.databricks.failures import JobError, task_error
from inference_assets.compute.databricks.volume import Volume
from inference_assets.compute.databricks.workspace import redacted
from inference_assets.steps.messages import Report

_ENDED = ("TERMINATED", "SKIPPED", "INTERNAL_ERROR")


def report_of(
    run: jobs.Run, outcome: Mapping[str, Any], workspace: WorkspaceClient, volume: Volume
) -> Report:
    url = run.run_page_url or f"run {run.run_id}"
    if succeeded(run) and "report" in outcome:
        report = Report.model_validate(outcome["report"])
        report.metadata["databricks_run"] = url
        return report
    if "failure" in outcome:
        raise task_error(outcome["failure"], url)
    if succeeded(run):
        raise JobError(
            f"The job ended, but its result never reached {volume.root}. Run it again: "
            f"work that was finished is not repeated. Its log is at {url}"
        )
    result = run.state and run.state.result_state
    raise JobError(
        f"The job ended as {result.value if result else life_cycle(run)}: "
        f"{redacted(workspace, _cause(run, workspace))}\nIts log is at {url}"
    )


def life_cycle(run: jobs.Run) -> str:
    state = run.state and run.state.life_cycle_state
    return state.value if state else "UNKNOWN"


def has_ended(run: jobs.Run) -> bool:
    return life_cycle(run) in _ENDED


def succeeded(run: jobs.Run) -> bool:
    return run.state is not None and run.state.result_state == jobs.RunResultState.SUCCESS


def _cause(run: jobs.Run, workspace: WorkspaceClient) -> str:
    """For a task that never spoke: its cluster or its libraries failed, or it was killed."""
    tasks = run.tasks or []
    states = [run.state, *(task.state for task in tasks)]
    messages = [state.state_message for state in states if state]
    with suppress(OSError):
        if tasks and tasks[-1].run_id:
            messages.append(workspace.jobs.get_run_output(tasks[-1].run_id).error)
    return " ".join(dict.fromkeys(filter(None, messages))) or "Databricks gives no reason."
