"""How a step's report appears in the UI, as the metadata of a materialization."""

from typing import Any

import dagster as dg

from inference_assets.steps.messages import Report


def metadata_of(report: Report) -> dict[str, Any]:
    metadata = {key: _shown(value) for key, value in report.metadata.items()}
    if report.rows is not None:
        metadata["dagster/partition_row_count"] = report.rows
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
        return "; ".join(f"{key} = {', '.join(map(str, items))}" for key, items in value.items())
    return "" if value is None else value
