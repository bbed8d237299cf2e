"""The schedules, which are stopped until someone switches them on."""

import datetime as dt
from collections.abc import Callable
from typing import Any
from zoneinfo import ZoneInfo

import dagster as dg

from inference_assets.orchestration.calendar import materialized_dates, running_dates
from inference_assets.orchestration.evaluations import evaluation_name
from inference_assets.orchestration.predictions import predictions_name
from inference_assets.orchestration.project import Project

# So that a new date does not queue behind a long backfill.
_FIRST_IN_THE_QUEUE = {"dagster/priority": "1"}


def daily_schedule(project: Project, job_name: str) -> dg.ScheduleDefinition:
    days = project.config.automation.days_back

    @_every_day(project, "score_daily", job_name, f"Score the date {days} days before the tick's.")
    def score_daily(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        date = _day_of(context, project) - dt.timedelta(days)
        if not project.has_date(date):
            return dg.SkipReason(
                f"{date} is no partition. See start_date, dates and automation.days_back."
            )
        if date in scored_dates(context.instance, project) | running_on(context.instance, project):
            return dg.SkipReason(f"{date} is already scored, or running.")
        return run_of(date, run_key=date.isoformat())

    return score_daily


def observing_schedule(project: Project, job_name: str) -> dg.ScheduleDefinition:
    description = "Look for rewritten source dates and moved aliases."

    @_every_day(project, "observe_daily", job_name, description)
    def observe_daily() -> dg.RunRequest:
        return dg.RunRequest()

    return observe_daily


def evaluating_schedule(project: Project, job_name: str) -> dg.ScheduleDefinition:
    config, description = project.config, "Evaluate each scored date whose labels have become due."
    delay = dt.timedelta(config.labels.delay_days if config.labels else 0)

    @_every_day(project, "evaluate_daily", job_name, description)
    def evaluate_daily(
        context: dg.ScheduleEvaluationContext,
    ) -> list[dg.RunRequest] | dg.SkipReason:
        last, due = _day_of(context, project) - delay, dict[dt.date, list[dg.AssetKey]]()
        for product in config.label_columns:
            own = project.key(evaluation_name(config, product))
            scored, done = (
                set(materialized_dates(context.instance, config, key))
                for key in (project.key(predictions_name(config, product)), own)
            )
            for date in scored - done - running_dates(context.instance, {own}):
                # A date whose labels are late fails, and is tried again for some days.
                is_recent = 0 <= (last - date).days < config.automation.watch_days
                if is_recent and project.has_date(date):
                    due.setdefault(date, []).append(own)
        runs = [
            dg.RunRequest(f"{date} {last}", partition_key=str(date), asset_selection=due[date])
            for date in sorted(due)
        ]
        return runs or dg.SkipReason(f"No scored date up to {last} waits for its evaluation.")

    return evaluate_daily


def _every_day(
    project: Project, name: str, job_name: str, description: str
) -> Callable[[Callable[..., Any]], dg.ScheduleDefinition]:
    settings = project.config.automation
    return dg.schedule(
        f"{settings.time.minute} {settings.time.hour} * * *",
        name=project.config.scoped(name),
        job_name=job_name,
        execution_timezone=settings.timezone,
        description=description,
    )


def _day_of(context: dg.ScheduleEvaluationContext, project: Project) -> dt.date:
    zone = ZoneInfo(project.config.automation.timezone)
    return context.scheduled_execution_time.astimezone(zone).date()


def run_of(date: dt.date, run_key: str | None) -> dg.RunRequest:
    return dg.RunRequest(run_key, partition_key=date.isoformat(), tags=_FIRST_IN_THE_QUEUE)


def scored_dates(instance: dg.DagsterInstance, project: Project) -> set[dt.date]:
    dates = (materialized_dates(instance, project.config, key) for key in _predictions(project))
    return set.intersection(*map(set, dates))


def running_on(instance: dg.DagsterInstance, project: Project) -> set[dt.date]:
    return running_dates(instance, _predictions(project))


def _predictions(project: Project) -> set[dg.AssetKey]:
    return {project.key(predictions_name(project.config, p)) for p in project.config.products}
