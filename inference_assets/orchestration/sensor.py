"""The sensor that scores each date once the source has stopped writing it."""

import datetime as dt
import json

import dagster as dg
from pydantic import BaseModel, TypeAdapter

from inference_assets.config.schema import Config
from inference_assets.orchestration.automation import run_of, running_on, scored_dates
from inference_assets.orchestration.calendar import today
from inference_assets.orchestration.features import counted_fingerprint
from inference_assets.orchestration.project import Project
from inference_assets.steps.messages import DatesRequest, SourceLook, WatchRequest


class _Watched(BaseModel):
    """What the cursor holds of a date."""

    # The last look, which the next must equal for the date to count as whole.
    look: SourceLook | None = None
    # The fingerprint of the rows that need no further run.
    handled: str | None = None
    # A date that was there before the sensor is left to a backfill, until its rows change.
    is_history: bool = False


_CURSOR = TypeAdapter(dict[dt.date, _Watched])


def new_date_sensor(project: Project, job_name: str) -> dg.SensorDefinition:
    config = project.config
    window = dt.timedelta(days=config.automation.watch_days - 1)

    @dg.sensor(
        name=config.scoped("score_new_dates"),
        job_name=job_name,
        minimum_interval_seconds=60 * config.automation.sensor_minutes,
        description="Score each date that has landed in the source, and again if its rows change.",
        required_resource_keys={project.compute_key},
    )
    def score_new_dates(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        if reason := _why_no_dates(config):
            return dg.SensorResult(skip_reason=reason)
        compute, watched = project.compute(context), _read_cursor(context.cursor)
        since = max(config.start_date, max(watched) - window) if watched else config.start_date
        listed = compute.run(
            DatesRequest(config=config, date=today(), since=min([since, *watched]))
        )
        found = list(filter(project.has_date, map(dt.date.fromisoformat, listed.result["dates"])))
        if not context.cursor:
            found = [date for date in found if date >= found[-1] - window]
            watched = {date: _Watched(is_history=True) for date in found[:-1]}
        watched = {d: watched.get(d, _Watched()) for d in found if d >= since or d in watched}
        earlier = {date: each.look for date, each in watched.items()}
        looks = compute.run(WatchRequest(config=config, date=today(), earlier=earlier)).result
        running, wanted = running_on(context.instance, project), []
        scored = scored_dates(context.instance, project)
        for date, each in watched.items():
            before, each.look = each.look, SourceLook(**looks[date.isoformat()])
            fingerprint = each.look.fingerprint
            if each.is_history:
                each.handled, each.is_history = fingerprint, False
            # A running date waits, in case its run leaves a product unscored.
            is_whole = before is not None and before.fingerprint == fingerprint
            if is_whole and fingerprint != each.handled and date not in running:
                each.handled = fingerprint
                counted = counted_fingerprint(context.instance, project, date)
                if date not in scored or counted != fingerprint:
                    wanted.append(date)
        # A date leaves the window only once it is handled.
        oldest = max(watched, default=since) - window
        kept = {d: w for d, w in watched.items() if d >= oldest or not _is_handled(w)}
        waiting = ", ".join(str(date) for date, each in kept.items() if not _is_handled(each))
        reason = f"No date from {since} on is new or changed."
        if waiting:
            reason = f"Waiting to see that the rows of {waiting} have stopped changing."
        return dg.SensorResult(
            run_requests=[run_of(date, run_key=None) for date in wanted],
            skip_reason=None if wanted else reason,
            cursor=_CURSOR.dump_json(kept).decode(),
        )

    return score_new_dates


def _is_handled(watched: _Watched) -> bool:
    return watched.look is not None and watched.handled == watched.look.fingerprint


def _read_cursor(text: str | None) -> dict[dt.date, _Watched]:
    """A stored cursor may be a plain list of the dates that were dealt with."""
    stored = json.loads(text or "{}")
    if isinstance(stored, list):
        stored = {date: {"is_history": True} for date in stored}
    return _CURSOR.validate_python(stored)


def _why_no_dates(config: Config) -> str | None:
    source = config.features.source
    if source.sql and not source.dates_sql:
        return (
            "A SQL source cannot list its dates. Set features.source.dates_sql to a file with "
            "one query that returns them, or use the schedule score_daily."
        )
    if not source.sql and not config.features.date_column:
        return (
            "The source has no dates to find. Set features.date_column, or use the schedule "
            "score_daily."
        )
    return None
