"""The feature table and its four layouts."""

import datetime as dt
from contextlib import suppress
from typing import Any

import dagster as dg
from pydantic import Field

from inference_assets.config.schema import Scenario
from inference_assets.orchestration.calendar import last_materialization
from inference_assets.orchestration.daily import (
    Results,
    graded_results,
    last_metadata,
    run_date,
    run_step,
)
from inference_assets.orchestration.following import (
    after_our_assets,
    after_their_assets,
    refuse_a_failed_check,
    their_assets,
)
from inference_assets.orchestration.project import SOURCE, Project
from inference_assets.steps import checks
from inference_assets.steps.messages import (
    BlockedRequest,
    FeaturesRequest,
    LayoutRequest,
    Report,
    Request,
)

FEATURES = "features"


class Redo(dg.Config):
    force: bool = Field(False, description="Do the work even if the inputs have not changed.")
    accept: list[str] = Field([], description="Checks to go on in spite of, for these rows.")


class Land(Redo):
    land_again: bool = Field(
        False, description="Give an older date the present rows of a source that has no dates."
    )


def layout_name(scenario: str) -> str:
    return FEATURES if scenario == "none" else f"features_{scenario}"


def upstream_metadata(
    context: dg.AssetExecutionContext, project: Project, scenario: str
) -> dict[str, Any]:
    """What `features` and the layout last recorded for the date, as a `CountedRequest`'s fields."""
    features = last_metadata(context, project.key(FEATURES))
    layout = (
        last_metadata(context, project.key(layout_name(scenario))) if scenario != "none" else {}
    )
    return {
        "config": project.config,
        "date": run_date(context),
        "census": features.get("census"),
        "features_version": features.get("delta_version"),
        "read_back": layout.get("read_back"),
    }


def counted_fingerprint(
    instance: dg.DagsterInstance, project: Project, date: dt.date
) -> str | None:
    """Give the fingerprint of the rows that `features` last counted for the date."""
    record = last_materialization(instance, project.key(FEATURES), date.isoformat())
    event = record and record.asset_materialization
    return event.tags.get("dagster/data_version") if event and event.tags else None


def source_provenance(context: dg.AssetExecutionContext, project: Project) -> dict[str, str]:
    """Return the tag that names the observation of `source` whose rows `features` has.

    Predictions are made from those rows. Dagster would note the newest observation instead, and so
    show a rewritten date as fresh once its predictions alone were materialized again.
    """
    record = last_materialization(context.instance, project.key(FEATURES), context.partition_key)
    tags, name = (record and record.event_log_entry.tags) or {}, _pointer_tag(project.key(SOURCE))
    return {name: tags[name]} if name in tags else {}


def _pointer_tag(asset: dg.AssetKey) -> str:
    """Name the tag in which Dagster keeps the event of an input that a materialization read."""
    return f"dagster/input_event_pointer/{asset.to_user_string()}"


def _observe_source(
    context: dg.AssetExecutionContext, source: dg.AssetKey, fingerprint: str
) -> dict[str, str]:
    """Record what was just read, and return the tags that name it as the run's input.

    Dagster notes an asset's inputs before it runs. Left at that, the next observation of rows
    that this run has already read would mark it stale.
    """
    tags = {"dagster/data_version": fingerprint}
    context.log_event(dg.AssetObservation(source, partition=context.partition_key, tags=tags))
    wanted = dg.AssetRecordsFilter(source, asset_partitions=[context.partition_key])
    return {
        _pointer_tag(source): str(record.storage_id)
        for record in context.instance.fetch_observations(wanted, limit=1).records
    }


def _record_a_block(
    context: dg.AssetExecutionContext, project: Project, request: Request, report: Report
) -> None:
    """The step cannot record it, since only Dagster remembers which checks were accepted."""
    if report.blockers:
        about = {"date": request.date, "step": request.title, "checks": report.checks}
        with suppress(dg.Failure):  # The check's own failure says more.
            run_step(context, project, BlockedRequest(config=project.config, **about))


def features_asset(project: Project, after: list[str]) -> dg.AssetsDefinition:
    @project.asset(
        FEATURES,
        "features",
        after=[SOURCE, *after],
        deps=their_assets(project),
        automation_condition=after_their_assets(project),
        kinds={project.config.engine, "deltalake"},
        description="The rows to score, as the source gives them, pinned at a Delta version.",
        checks={
            checks.KEYS_UNIQUE: "No key repeats within a slice.",
            checks.ROWS_HAVE_A_PRODUCT: "Every row belongs to a configured product.",
        },
    )
    def features(context: dg.AssetExecutionContext, config: Land) -> Results:
        earlier = last_metadata(context, project.key(FEATURES)).get("census")
        request = FeaturesRequest(
            config=project.config,
            date=run_date(context),
            earlier=earlier,
            **config.model_dump(exclude={"accept"}),
        )
        if project.deps:
            refuse_a_failed_check(context)
        report = run_step(context, project, request)
        provenance = _observe_source(context, project.key(SOURCE), report.data_version)
        graded = graded_results(context, report, project.config.check_levels(), config.accept)
        _record_a_block(context, project, request, report)
        for result in graded:
            if isinstance(result, dg.MaterializeResult):
                result = result._replace(tags=provenance)
            yield result

    return features


def layout_asset(project: Project, scenario: Scenario) -> dg.AssetsDefinition:
    is_used = scenario == project.config.layout.scenario
    chosen = project.config.layout.model_copy(update={"scenario": scenario})
    table = "liquid-clustered" if chosen.is_clustered else "partitioned"
    files = f"the {chosen.salt} salt" if chosen.is_salted else "no salt and no cap"

    @project.asset(
        layout_name(scenario),
        "features",
        after=[FEATURES],
        automation_condition=after_our_assets(project) if is_used else None,
        metadata=project.location(layout_name(scenario)),
        blocking=[
            checks.KEYS_ACCOUNTED_FOR,
            *([checks.FILES_UNDER_CAP] if chosen.is_salted else []),
        ],
        kinds={"spark", "deltalake"},
        description=f"The rows to score, {table} by date, split and product, with {files}.",
        checks={
            checks.FILES_UNDER_CAP: "No file holds more rows than layout.max_rows_per_file.",
            checks.KEYS_ACCOUNTED_FOR: "The keys equal the feature table's, by count and checksum.",
            checks.TASKS_BALANCED: "No product's largest task would hold the other cores up.",
        },
    )
    def layout(context: dg.AssetExecutionContext, config: Redo) -> Results:
        given = upstream_metadata(context, project, scenario)
        request = LayoutRequest(scenario=scenario, force=config.force, **given)
        report, levels = run_step(context, project, request), project.config.check_levels()
        if chosen.is_salted:  # Scoring relies on a salted layout's cap.
            levels.pop(checks.FILES_UNDER_CAP, None)
        graded = graded_results(context, report, levels, config.accept)
        if is_used:
            _record_a_block(context, project, request, report)
        yield from graded

    return layout
