"""Execute the daily job's steps in processes of their own, so that their jobs run side by side."""

import datetime as dt
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import NamedTemporaryFile
from threading import Event, Thread
from typing import Any
from uuid import uuid4

import dagster as dg

from inference_assets.config.schema import Config
from inference_assets.orchestration.graph import DAILY_JOB, command_definitions

_COMMAND_TAG = "inference_assets/command"


def rebuild_job(config_file: str) -> dg.JobDefinition:
    config = Config.model_validate_json(Path(config_file).read_bytes())
    return command_definitions(config).resolve_job_def(config.scoped(DAILY_JOB))


def execute_side_by_side(
    config: Config,
    date: dt.date,
    on_event: Callable[[dg.EventLogEntry], None],
    instance: dg.DagsterInstance,
    tags: Mapping[str, str],
    **options: Any,
) -> dg.JobExecutionResult:
    own_tag, done = {_COMMAND_TAG: uuid4().hex}, Event()

    def follow() -> None:
        """A listener would hear only this process."""
        cursor, is_last = None, False
        while not is_last:
            is_last = done.wait(0.5)
            for run_id in instance.get_run_ids(dg.RunsFilter(tags=own_tag)):
                news = instance.get_records_for_run(run_id, cursor)
                cursor = news.cursor
                for record in news.records:
                    on_event(record.event_log_entry)

    # A copy, so that an edit during the run cannot give two steps different configs.
    with NamedTemporaryFile("w", encoding="utf-8", suffix=".json") as copy:
        copy.write(config.model_dump_json())
        copy.flush()
        job = dg.build_reconstructable_job(__name__, rebuild_job.__name__, (copy.name,))
        follower = Thread(target=follow, daemon=True)
        follower.start()
        try:
            tags = {"dagster/partition": date.isoformat(), **tags, **own_tag}
            return dg.execute_job(job, instance, tags=tags, **options)
        finally:
            done.set()
            follower.join()
