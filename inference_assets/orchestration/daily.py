"""What every asset does: ask for its step, and show the report in the UI."""

import datetime as dt
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import dagster as dg

from inference_assets.compute.databricks.failures import JobError
from inference_assets.config.quality import Level
from inference_assets.errors import InferenceError
from inference_assets.orchestration.calendar import last_materialization
from inference_assets.orchestration.examples import offer_examples
from inference_assets.orchestration.metadata import metadata_of, values_of
from inference_assets.orchestration.project import Project
from inference_assets.steps.levels import graded, would_block
from inference_assets.steps.messages import Report, Request

Results = Iterator[dg.AssetCheckResult | dg.MaterializeResult]


def run_date(context: dg.AssetExecutionContext) -> dt.date:
    if not context.has_partition_key:
        raise dg.Failure("This run has no date. Choose one partition.", allow_retries=False)
    return dt.date.fromisoformat(context.partition_key)


def last_metadata(context: dg.AssetExecutionContext, asset: dg.AssetKey) -> dict[str, Any]:
    record = last_materialization(context.instance, asset, context.partition_key)
    event = record and record.asset_materialization
    return values_of(event) if event else {}


def run_step(context: dg.AssetExecutionContext, project: Project, request: Request) -> Report:
    """A user's mistake is shown by its message, which already names the remedy."""
    try:
        return project.compute(context).run(request, context)
    except InferenceError as error:
        raise dg.Failure(str(error), allow_retries=isinstance(error, JobError)) from error


def graded_results(
    context: dg.AssetExecutionContext,
    report: Report,
    levels: Mapping[str, Level],
    accept: Collection[str],
    asset: dg.AssetKey | None = None,
) -> Results:
    """For an asset whose step leaves `quality.checks` and `accept` to us, and has no attempts.

    What is accepted holds for as long as the asset's data version does.
    """
    accepted = would_block(report.checks, levels)
    if accepted:
        held = last_metadata(context, asset or context.asset_key).get("accepted", {})
        accepted &= {*accept, *(name for name in held if held[name] == report.data_version)}
    if accepted:
        report.metadata["accepted"] = dict.fromkeys(accepted, report.data_version)
    report.checks = graded(report.checks, levels, accepted)
    return results(context, report, asset)


def results(
    context: dg.AssetExecutionContext,
    report: Report,
    asset: dg.AssetKey | None = None,
    tags: Mapping[str, str] | None = None,
) -> Results:
    """A failed blocking check leaves no materialization, so the date does not count as done.

    A step that has several assets names the one that the report is about.
    """
    asset = asset or context.asset_key
    for warning in report.warnings:
        context.log.warning(warning)
    if not report.blockers:
        # First, so that the checks are recorded against this materialization.
        yield dg.MaterializeResult(
            asset_key=asset,
            metadata=metadata_of(report),
            data_version=dg.DataVersion(report.data_version),
            tags=tags,
        )
    for check in report.checks:
        offer_examples(asset.to_python_identifier(), check)
        yield dg.AssetCheckResult(
            asset_key=asset,
            check_name=check.name,
            passed=check.passed,
            severity=dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN,
            description=check.description,
            metadata=check.metadata,
        )
    if report.blockers:
        message = " ".join(f"{check.name}: {check.description}" for check in report.blockers)
        raise dg.Failure(message, allow_retries=False)


def materialization_of(report: Report, asset: dg.AssetKey, date: str) -> dg.AssetMaterialization:
    """The event that `results` leads to, for when the step can no longer yield a result."""
    tags = {"dagster/data_version": report.data_version}
    return dg.AssetMaterialization(asset, metadata=metadata_of(report), partition=date, tags=tags)
