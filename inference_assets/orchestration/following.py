"""Carry a date from a team's own assets through ours."""

import datetime as dt
from collections.abc import Iterator
from typing import Any

import dagster as dg

from inference_assets.orchestration.calendar import last_materialization
from inference_assets.orchestration.project import SOURCE, Project

_When = dg.AutomationCondition


def their_assets(project: Project) -> Iterator[Any]:
    """A daily one is matched by its date. By time, a Monday would wait for its whole week."""
    for dep in project.deps:
        for each in dep.specs if isinstance(dep, dg.AssetsDefinition) else [dep]:
            theirs = getattr(each, "partitions_def", None)
            if isinstance(theirs, dg.DailyPartitionsDefinition) and theirs.fmt == "%Y-%m-%d":
                yield dg.AssetDep(each.key, partition_mapping=dg.IdentityPartitionMapping())
            else:
                yield each


def refuse_a_failed_check(context: dg.AssetExecutionContext) -> None:
    """Automation sees one result of a check without partitions, and that may be another date's."""
    instance, kind = context.instance, dg.DagsterEventType.ASSET_CHECK_EVALUATION
    for key in context.assets_def.dependency_keys:
        if record := last_materialization(instance, key, context.partition_key):
            for entry in instance.all_logs(record.run_id, kind):
                check: Any = entry.get_dagster_event().event_specific_data
                has_failed = not check.passed and check.severity == dg.AssetCheckSeverity.ERROR
                if has_failed and check.blocking and check.asset_key == key and not check.partition:
                    raise dg.Failure(
                        f"The check {check.check_name} of {key.to_user_string()} failed for "
                        f"{context.partition_key}. Materialize that asset again for the date.",
                        allow_retries=False,
                    )


def after_their_assets(project: Project) -> dg.AutomationCondition | None:
    """A partition of theirs starts its date. An asset without dates starts the schedule's."""
    if not project.deps:
        return None
    dated = dg.AssetSelection.from_string('partitions:"time"')
    ours = project.selection([SOURCE])
    updated = _When.any_deps_updated()
    started = updated.allow(dated).ignore(ours) | (updated.ignore(dated) & _newest(project))
    passed = _When.all_checks_match(_When.check_passed(), blocking_only=True)
    return (
        started.since_last_handled()
        # Within one run, Dagster itself stops at a failed check.
        & _When.all_deps_match(_When.will_be_requested() | passed).ignore(ours)
        & ~_When.any_deps_missing().ignore(ours)
        & ~_When.any_deps_in_progress().ignore(ours)
        & ~_When.in_progress()
    ).with_label("after_upstream")


def after_our_assets(project: Project) -> dg.AutomationCondition | None:
    """On any date. A failed blocking check of ours leaves no materialization to follow."""
    if not project.deps:
        return None
    source = project.selection([SOURCE])  # Observing it starts nothing.
    return (
        _When.any_deps_updated().ignore(source).since_last_handled()
        & ~_When.any_deps_missing().ignore(source)
        & ~_When.any_deps_in_progress().ignore(source)
        & ~_When.in_progress()
    ).with_label("after_upstream")


def _newest(project: Project) -> dg.AutomationCondition:
    days = 0 if project.config.dates else project.config.automation.days_back
    within = _When.in_latest_time_window
    return within(dt.timedelta(days + 1)) & ~within(dt.timedelta(days)) if days else within()
