"""Report a date's census."""

from inference_assets.config.column_names import ColumnNames
from inference_assets.config.schema import Config
from inference_assets.engine.table import Table
from inference_assets.lake.census import Census
from inference_assets.sources.options import passwords_in_config
from inference_assets.steps import checks
from inference_assets.steps.engine import Engine
from inference_assets.steps.erased_rows import check_no_rows_return
from inference_assets.steps.feature_table import FeatureTable
from inference_assets.steps.messages import CountedRequest, Report


def census_for(engine: Engine, request: CountedRequest, written: Table) -> Census:
    """`written` is the table that the step replaces the date in."""
    given, config = request.census, request.config
    version = given.version if given else request.features_version
    checked_at = given.checked_at if given else 0
    if version is not None and _has_lost_rows(engine, request, written, checked_at):
        given = version = None  # its version is gone, or would bring erased rows back
    if not (given and given.hashing == engine.hashing and given.is_complete):
        features = FeatureTable(engine, config, request.date)
        given = features.count_again(given) if given else features.count(version)
    check_no_rows_return(engine.storage(config).erasures, given, config, request.date)
    return given


def _has_lost_rows(engine: Engine, request: CountedRequest, written: Table, since: int) -> bool:
    features = request.config.features
    if features.source.format != "delta":
        landed = engine.storage(request.config).landed_features
        if landed.deleted_at > since:
            return True
    return features.date_column is not None and written.deleted_at > since


def census_report(census: Census, features: FeatureTable, config: Config) -> Report:
    rows, warnings, date = census.keys().rows, list(features.warnings), config.features.date
    if census.undated:
        warnings.append(
            f"{census.undated:,} source rows have a null {date}, so no run scores them."
        )
    if passwords_in_config(config.features.source):
        warnings.append(
            "features.source.options holds a password. Move it to an environment variable, and "
            "name that under options_from_env."
        )
    segments = {name for each in config.products for name in config.segments(each)}
    for name in sorted(name for name in segments if name not in ColumnNames(dict(census.columns))):
        warnings.append(
            f"The source has no column {name!r}, so this date cannot be evaluated. Correct "
            "quality.segments."
        )
    return Report(
        data_version=census.fingerprint(),
        rows=rows,
        columns=dict(census.columns),
        metadata={
            "table": features.table.location,
            "delta_version": census.version,
            "slices": [
                {**each._asdict(), "rows": count, "share": f"{count / rows:.1%}"}
                for each, count in census.rows.items()
            ],
            "product_fingerprints": {
                name: census.fingerprint(config.product_value(name)) for name in config.products
            },
            "undated_source_rows": census.undated,
            "census": census.model_dump(mode="json"),
        },
        checks=[
            checks.keys_unique(census.repeated_rows(), None, census.repeats),
            checks.rows_have_a_product(census.rows, config),
        ],
        warnings=warnings,
    )
