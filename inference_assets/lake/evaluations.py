"""The tables `evaluations` and `segment_evaluations`: a row for each date, ensemble and metric."""

import datetime as dt
from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa

from inference_assets.config.features import ENSEMBLE_ID
from inference_assets.engine.sql import is_date
from inference_assets.engine.table import Table
from inference_assets.lake.small_table import Filter
from inference_assets.lake.storage import Storage

_ABOUT = {
    "run_date": pa.date32(),
    **dict.fromkeys(("product", "ensemble", ENSEMBLE_ID), pa.string()),
}
_RESULT = {"metric": pa.string(), "value": pa.float64(), "labelled_rows": pa.int64()}
SCHEMA = pa.schema(_ABOUT | _RESULT)
SEGMENT_SCHEMA = pa.schema(
    _ABOUT | {"segment": pa.string(), "segment_value": pa.string()} | _RESULT
)
# Each evaluation is a file, so a date's files are merged after so many commits.
_COMMITS_BETWEEN_COMPACTIONS = 100


def read_evaluations(
    storage: Storage,
    first: dt.date,
    last: dt.date,
    product: str | None = None,
    ensemble: str | None = None,
) -> pa.Table:
    equal = {"product": product, "ensemble": ensemble}
    return _read(storage.evaluations, SCHEMA, first, last, equal)


def read_segment_evaluations(
    storage: Storage, first: dt.date, last: dt.date, product: str | None = None
) -> pa.Table:
    return _read(storage.segment_evaluations, SEGMENT_SCHEMA, first, last, {"product": product})


def replace_evaluation(
    storage: Storage,
    product: str,
    date: dt.date,
    overall: pa.Table,
    by_segment: pa.Table,
    kept_segments: Collection[str] = (),
) -> None:
    """The old segments go first, so that a kill never leaves them beside newer overall rows."""
    evaluations, segments = storage.evaluations, storage.segment_evaluations
    own = _of_product(evaluations, product, date)
    kept = (f"segment != {segments.literal(name)}" for name in kept_segments)
    replaced = " AND ".join([own, *kept])
    # Databricks merges files by itself, and our jobs there share no lock.
    compacts = storage.config.compute.kind != "databricks"
    with evaluations.lock():
        if segments.has_rows(replaced):
            segments.delete(replaced)
        _replace(evaluations, overall, own, compacts)
        if len(by_segment):
            _replace(segments, by_segment, replaced, compacts)


def delete_evaluation(storage: Storage, product: str, date: dt.date) -> None:
    for table in storage.segment_evaluations, storage.evaluations:
        if table.has_rows(own := _of_product(table, product, date)):
            table.delete(own)


def _of_product(table: Table, product: str, date: dt.date) -> str:
    return f"{is_date('run_date', date)} AND product = {table.literal(product)}"


def _replace(table: Table, rows: pa.Table, predicate: str, compacts: bool) -> None:
    table.replace(table.prepare(table.rows_of(rows), ["run_date"]), predicate)
    # A delete may have been the very commit at which it fell due, so the next one counts too.
    rounds, since = divmod(table.version, _COMMITS_BETWEEN_COMPACTIONS)
    if compacts and rounds and since <= 1:
        with table.lock():
            table.compact()


def _read(
    table: Table, schema: pa.Schema, first: dt.date, last: dt.date, equal: Mapping[str, str | None]
) -> pa.Table:
    """A local table is read without its history, which has a commit for each date and product."""
    texts = {name: text for name, text in equal.items() if text is not None}
    if table.is_local and table.has_local_commits:
        from inference_assets.engine.snapshots import latest_snapshot  # A cluster cannot import it.

        filters: list[Filter] = [("run_date", ">=", first), ("run_date", "<=", last)]
        filters += [(name, "=", text) for name, text in texts.items()]
        about: dict[str, Any] = {"filters": filters, "columns": schema.names}
        found = latest_snapshot(table.location).to_pyarrow_table(**about, engine="datafusion")
        return found.cast(schema)
    if table.is_blank:
        return schema.empty_table()
    conditions = [f"run_date >= DATE '{first}'", f"run_date <= DATE '{last}'"]
    conditions += [f"{name} = {table.literal(text)}" for name, text in texts.items()]
    return pa.Table.from_pylist(table.collect(" AND ".join(conditions), schema.names), schema)
