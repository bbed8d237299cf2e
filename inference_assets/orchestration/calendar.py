"""The partitions, and what Dagster's history says of each."""

import datetime as dt

import dagster as dg

from inference_assets.config.schema import Config
from inference_assets.errors import ConfigError

_UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
]


def partitions_of(config: Config) -> dg.TimeWindowPartitionsDefinition:
    # Dagster matches keys only within one class, so this is the daily one whatever the cron. Its
    # `cron_schedule` is not documented, and the calendar's tests fail if an upgrade ignores it.
    try:
        return dg.DailyPartitionsDefinition(
            config.start_date.isoformat(), end_offset=1, cron_schedule=config.dates
        )
    except dg.DagsterInvalidDefinitionError as error:
        raise ConfigError(
            f'dates: {config.dates!r} is no cron expression. Write one such as "0 0 * * MON".'
        ) from error


def today() -> dt.date:
    return dt.datetime.now(dt.UTC).date()


def materialized_dates(
    instance: dg.DagsterInstance, config: Config, asset: dg.AssetKey
) -> list[dt.date]:
    """Oldest first."""
    keys = instance.get_materialized_partitions(asset)
    return sorted(date for date in map(dt.date.fromisoformat, keys) if date >= config.start_date)


def last_materialization(
    instance: dg.DagsterInstance, asset: dg.AssetKey, date: str
) -> dg.EventLogRecord | None:
    wanted = dg.AssetRecordsFilter(asset, asset_partitions=[date])
    return next(iter(instance.fetch_materializations(wanted, limit=1).records), None)


def plans_any(instance: dg.DagsterInstance, run_id: str, assets: set[dg.AssetKey]) -> bool:
    """Tell whether the run set out to materialize any of the assets."""
    kind = dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED
    planned = instance.get_records_for_run(run_id, of_type=kind)
    return any(record.asset_key in assets for record in planned.records)


def running_dates(instance: dg.DagsterInstance, assets: set[dg.AssetKey]) -> set[dt.date]:
    """The dates of the queued and started runs that will materialize any of the assets."""
    dates = set()
    for run in instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED)):
        if (key := run.tags.get("dagster/partition")) and plans_any(instance, run.run_id, assets):
            dates.add(dt.date.fromisoformat(key))
    return dates
