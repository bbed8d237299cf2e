"""Audit staged or published rows in one query."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from inference_assets.arrow.frame import ArrowFrame
from inference_assets.arrow.queries import Query, quote, result_type, type_sql
from inference_assets.arrow.texts import as_json
from inference_assets.config.conditions import Condition
from inference_assets.config.features import PREDICTION, REASON
from inference_assets.engine.sql import standard_text
from inference_assets.lake.tally import Tally
from inference_assets.scoring.task import ADDED, TASK_RECORD
from inference_assets.steps.predictions.audit import (
    Audit,
    Group,
    Profiling,
    audit_of,
    breach_sql,
    unusable,
)
from inference_assets.steps.predictions.labels import LABEL
from inference_assets.steps.predictions.measures import (
    IS_SAMPLED,
    PERCENTILES,
    SAMPLE_ROWS,
    Dialect,
)

_PERCENTILES = f"quantile_disc({{}}, {PERCENTILES}) FILTER ({IS_SAMPLED})"
DIALECT = Dialect(quote, type_sql, standard_text, 1, "({})[{}]", _PERCENTILES)


def audit(
    stored: ArrowFrame,
    hashed: Sequence[str],
    profiling: Profiling | None,
    conditions: Mapping[str, Condition],
    spill: Path | None,
    zone: str,
) -> Audit:
    labels = [LABEL] if profiling and LABEL in stored.types else []
    named = [name for name in stored.types if conditions and name not in (*ADDED, LABEL)]
    query = Query(stored.select([*hashed, *ADDED, *labels, *named]), spill, [*ADDED, LABEL], zone)
    measures = profiling.measures(DIALECT, stored.types) if profiling else []
    an_example = f"min(struct_pack({', '.join(map(query.name.__getitem__, hashed))}))"
    validate_checks(stored, conditions)
    aggregates = [
        "count(*)",
        f"sum({query.row_hash(hashed)})::VARCHAR",
        f"{an_example} FILTER ({REASON} IS NOT NULL)",
        f"count(*) FILTER ({_not_finite(PREDICTION, stored.types[PREDICTION], nulls_too=True)})",
        *(each.sql for each in measures),
        *(sql for each in conditions.values() for sql in _breaches(each, an_example)),
    ]
    is_sampled = f"random() < {SAMPLE_ROWS / profiling.expected_rows}" if profiling else "false"
    added = [f"{is_sampled} AND {REASON} IS NULL AS {IS_SAMPLED}"]
    added += [f"{query.name[name]} AS {quote(name)}" for name in named]
    rows, by = f"SELECT *, {', '.join(added)} FROM rows", f"{TASK_RECORD}, {REASON}"
    try:
        found = query.run(f"SELECT {by}, {', '.join(aggregates)} FROM ({rows}) GROUP BY {by}")
    except (duckdb.DataError, duckdb.InvalidInputException) as error:
        if not conditions:
            raise
        raise unusable(conditions, error, stored.types) from error

    def shown(key: dict | None) -> str | None:
        return as_json(dict(zip(hashed, key.values(), strict=True))) if key else None

    def group(record: str, reason: str, count: int, keys: str, example: dict, *rest: Any) -> Group:
        bad, measured, counted = rest[0], rest[1 : len(measures) + 1], rest[len(measures) + 1 :]
        pairs = zip(counted[::2], map(shown, counted[1::2]), strict=True)
        own = dict(zip(conditions, pairs, strict=True))
        return Group(record, reason, Tally(count, int(keys)), shown(example), bad, measured, own)

    return audit_of(map(group, *(values.to_pylist() for values in found.columns)), measures)


def validate_checks(stored: ArrowFrame, conditions: Mapping[str, Condition]) -> None:
    for name, condition in conditions.items():
        sql, is_aggregate = DIALECT.condition(condition), bool(condition.aggregate)
        try:
            dtype = result_type(sql, stored.types, is_aggregate)
        except duckdb.Error as error:
            raise unusable({name: condition}, error, stored.types) from error
        if dtype != "BOOLEAN":
            reason = f"It gives {dtype}, and not true or false"
            raise unusable({name: condition}, reason, stored.types)


def _breaches(condition: Condition, an_example: str) -> list[str]:
    """Count the rows that fail the condition, and find the key of one."""
    is_breached = breach_sql(DIALECT, condition)
    if condition.aggregate:
        return [f"CASE WHEN {is_breached} THEN count(*) ELSE 0 END", "NULL"]
    return [f"{total} FILTER ({is_breached})" for total in ("count(*)", an_example)]


def _not_finite(value: str, dtype: pa.DataType, nulls_too: bool) -> str:
    """A null counts as a number in a vector, but not as a field, which may be optional."""
    if pa.types.is_struct(dtype):
        fields = (_not_finite(f"({value}).{quote(f.name)}", f.type, False) for f in dtype)
        return f"greatest(false, {', '.join(fields)})"
    if pa.types.is_list(dtype):
        item = _not_finite("item", dtype.value_type, nulls_too)
        return f"list_bool_or(list_transform({value}, lambda item: {item}))"
    return (
        f"coalesce(NOT isfinite({value}), {nulls_too})" if pa.types.is_floating(dtype) else "false"
    )
