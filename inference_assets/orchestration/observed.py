"""What others write and we watch: the source and the model registry."""

import datetime as dt
import warnings
from pathlib import Path

import dagster as dg

from inference_assets.compute.resource import ComputeResource
from inference_assets.config.schema import Config
from inference_assets.errors import InferenceError
from inference_assets.orchestration.calendar import materialized_dates, today
from inference_assets.orchestration.ensembles import ensemble_name
from inference_assets.orchestration.features import FEATURES, counted_fingerprint
from inference_assets.orchestration.project import SOURCE, Project
from inference_assets.sources.options import read_query
from inference_assets.sources.query_text import uses_run_date
from inference_assets.steps.messages import RegistryRequest, Report, Request, SourceRequest

REGISTRY = "registry"


def observed_assets(project: Project) -> list[dg.SourceAsset]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*observable_source_asset", dg.BetaWarning)
        return [_source_asset(project), _registry_asset(project)]


def _source_asset(project: Project) -> dg.SourceAsset:
    config = project.config

    @dg.observable_source_asset(
        key=project.key(SOURCE),
        required_resource_keys={project.compute_key},
        partitions_def=project.partitions,
        group_name=project.group("features"),
        description="The rows as features.source gives them now. A date's data version is a "
        "fingerprint of its own rows, so a rewritten date's features and predictions are stale.",
    )
    def source(context: dg.OpExecutionContext) -> dg.DataVersionsByPartition:
        if context.has_partition_key:
            dates = [dt.date.fromisoformat(context.partition_key)]
        elif _keeps_its_past(config):
            pinned = materialized_dates(context.instance, config, project.key(FEATURES))
            dates = pinned[-config.automation.watch_days :]
        else:
            context.log.info("The source has no dates, so new rows are no rewrite of an old one.")
            dates = []
        request = SourceRequest(config=config, date=today(), dates=dates)
        found = _look(project.compute(context), request).result if dates else {}
        # The UI marks a stale date only once it is clicked, so the log says which to click.
        if rewritten := [
            str(date)
            for date in dates
            if counted_fingerprint(context.instance, project, date) not in (None, found[str(date)])
        ]:
            context.log.warning(
                f"The rows of {', '.join(rewritten)} have changed since they were last run, so "
                "their predictions may be stale. Run each of these dates again."
            )
        return dg.DataVersionsByPartition(found)

    return source


def _registry_asset(project: Project) -> dg.SourceAsset:
    config = project.config

    # No ensemble depends on it. Every pinned date would show as stale when an alias moves, and
    # materializing one again would clear the mark but keep its versions.
    @dg.observable_source_asset(
        key=project.key(REGISTRY),
        required_resource_keys={project.compute_key},
        group_name=project.group("ensembles"),
        description="The model versions that the members name now. Its metadata lists those that "
        "moved since each product's newest date was pinned.",
    )
    def registry(context: dg.OpExecutionContext) -> dg.ObserveResult:
        newest = {}
        for product in config.products:
            name = ensemble_name(config, product)
            if dates := materialized_dates(context.instance, config, project.key(name)):
                newest[product] = dates[-1]
        report = _look(
            project.compute(context),
            RegistryRequest(config=config, date=today(), pinned_dates=newest),
        )
        moved, problems = report.result["moved"], report.result["problems"]
        if not report.result["ensemble_ids"]:
            raise dg.Failure(" ".join(problems), allow_retries=False)
        if moved or problems:
            context.log.warning("\n".join(moved + problems))
        return dg.ObserveResult(
            data_version=dg.DataVersion(report.data_version),
            metadata={"models_moved": len(moved), **report.result},
        )

    return registry


def _keeps_its_past(config: Config) -> bool:
    sql = config.features.source.sql
    return bool(config.features.date_column or (sql and uses_run_date(read_query(Path(sql)))))


def _look(compute: ComputeResource, request: Request) -> Report:
    try:
        return compute.run(request)
    except InferenceError as error:
        raise dg.Failure(str(error), allow_retries=False) from error
