"""How a step's report appears in the UI, as the metadata of a materialization."""

from typing import Any

import dagster as dg

from inference_assets.config.section import as_list
from inference_assets.steps.messages import Report

_DETAILS = "details"
# What describes a scoring, and not its predictions. Dagster would plot each of these numbers.
_DETAILS_OF_A_SCORING = {
    "backoff_seconds",
    "chunks",
    "delta_version",
    "largest_task_rows",
    "models",
    "models_on_kernel",
    "retries",
    "rows_kept_from_staging",
    "rows_per_second",
    "scoring_rows_per_second",
    "share_of_task_time_in_models",
    "tasks",
    "worker_peak_mb",
}


def with_details_folded(report: Report) -> Report:
    """Put the numbers of a predictions' report that nobody plots into one entry, as JSON."""
    details = {key: each for key, each in report.metadata.items() if key in _DETAILS_OF_A_SCORING}
    metadata = {key: each for key, each in report.metadata.items() if key not in details}
    if details:
        metadata[_DETAILS] = details
    return report.model_copy(update={"metadata": metadata})


def values_of(materialization: dg.AssetMaterialization) -> dict[str, Any]:
    """Read the metadata back as plain values, with the details among the others."""
    values: dict[str, Any] = {key: item.value for key, item in materialization.metadata.items()}
    details = values.pop(_DETAILS, {})
    return values | details


def metadata_of(report: Report) -> dict[str, Any]:
    """The UI lists the entries in this order, and plots the numbers in order of name."""
    metadata: dict[str, Any] = {}
    if report.rows is not None:
        metadata["dagster/partition_row_count"] = report.rows
    metadata |= {key: _shown(value) for key, value in report.metadata.items()}
    if report.columns:
        metadata["dagster/column_schema"] = dg.TableSchema.from_name_type_dict(report.columns)
    if report.warnings:
        metadata["warnings"] = dg.MetadataValue.json(report.warnings)
    return metadata


def _shown(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("https://", "http://")):
        return dg.MetadataValue.url(value)
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        return value
    records = [dg.TableRecord({key: _cell(cell) for key, cell in row.items()}) for row in value]
    schema = dg.TableSchema([dg.TableColumn(name) for name in value[0]])
    return dg.TableMetadataValue(records, schema)


def _cell(value: Any) -> Any:
    if isinstance(value, dict):
        texts = {key: ", ".join(map(str, as_list(items))) for key, items in value.items()}
        return "; ".join(f"{key} = {text}" for key, text in texts.items())
    return "" if value is None else value
