"""Make Dagster's UI show a withdrawn date in red."""

import datetime as dt
from collections.abc import Sequence

import dagster as dg

from inference_assets.config.schema import Config
from inference_assets.orchestration.predictions import predictions_name
from inference_assets.orchestration.project import Project


def show_as_withdrawn(
    instance: dg.DagsterInstance, config: Config, date: dt.date, products: Sequence[str]
) -> None:
    """Dagster cannot take one partition's materialization back, so this fails a run of it.

    The date still counts as materialized once, and so the schedule goes on skipping it.
    """
    project = Project(config)
    keys = [project.key(predictions_name(config, product)) for product in products]
    specs = [dg.AssetSpec(key, partitions_def=project.partitions) for key in keys]

    @dg.multi_asset(name="withdraw", specs=specs)
    def withdraw() -> None:
        # The reason may name a person, and Dagster's log cannot be erased.
        message = f"{date} was withdrawn. `inference-assets status` says why."
        raise dg.Failure(message, allow_retries=False)

    dg.materialize(
        [withdraw],
        run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
        instance=instance,
        partition_key=date.isoformat(),
        raise_on_error=False,
        tags={"withdrawn": "true", "dagster/max_retries": "0"},
    )
