"""What the audit's pass measures of the predictions, as SQL that both engines run."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import pyarrow as pa

from inference_assets.config.features import PREDICTION
from inference_assets.engine.dialect import Dialect
from inference_assets.engine.types import is_numeric
from inference_assets.models.bundle.contents import OutputPlan

# A column that the query adds, which is true for about SAMPLE_ROWS rows.
IS_SAMPLED = "_is_sampled"
SAMPLE_ROWS = 100_000
PERCENTILES = [(number + 0.5) / 100 for number in range(100)]
# Of one output's classes or numbers, whose samples all come to the driver.
MOST_PARTS = 20


class Value(NamedTuple):
    sql: str
    type: pa.DataType


class Measure(NamedTuple):
    kind: Literal["error", "ranking", "mean", "percentiles", "labels"]
    name: str
    # An aggregate.
    sql: str
    # If it is the mean of a loss or a gain, that of one row. Null leaves the row out.
    of_a_row: str | None = None


def field_of(dialect: Dialect, struct: Value, name: str) -> Value | None:
    fields = struct.type if pa.types.is_struct(struct.type) else ()
    found = next((each for each in fields if each.name.casefold() == name.casefold()), None)
    return found and Value(f"{struct.sql}.{dialect.quote(found.name)}", found.type)


def output_of(dialect: Dialect, whole: Value, plan: OutputPlan) -> Value:
    return (field_of(dialect, whole, plan.name) if plan.name else None) or whole


def parts_of(dialect: Dialect, value: Value, plan: OutputPlan) -> dict[str, Value]:
    """Return the numbers of an output that has several, by class or by position."""
    plan = plan.stored_as(value.type)
    names = plan.class_names if plan.is_by_class else list(map(str, range(plan.width)))
    if pa.types.is_list(value.type) and plan.width > 1:
        sqls = (dialect.item(value.sql, at + 1) for at in range(plan.width))
        return {n: Value(sql, value.type.value_type) for n, sql in zip(names, sqls, strict=True)}
    fields = {name: field_of(dialect, value, name) for name in names if plan.is_by_class}
    return {name: each for name, each in fields.items() if each}


def distributions(
    dialect: Dialect, predicted: pa.DataType, outputs: Sequence[OutputPlan]
) -> Iterator[Measure]:
    """Each is named by its path in the prediction."""
    if is_numeric(predicted):
        yield from _of_a_number(dialect, "", PREDICTION)
    for plan in outputs:
        value = output_of(dialect, Value(PREDICTION, predicted), plan)
        own = [plan.name] if plan.name else []
        parts = list(parts_of(dialect, value, plan).items())[:MOST_PARTS]
        named = {".".join([*own, name]): part for name, part in parts}
        if plan.gives == "label" and not pa.types.is_nested(value.type):
            sample = sampled(f"CAST({value.sql} AS STRING)", f"{value.sql} IS NOT NULL")
            yield Measure("labels", plan.name or "", sample)
        elif plan.name:
            named[plan.name] = value
        for name, part in named.items():
            if is_numeric(part.type):
                yield from _of_a_number(dialect, name, part.sql)


def _of_a_number(dialect: Dialect, path: str, value: str) -> Iterator[Measure]:
    """The mean is of every row, and the percentiles are of the sample."""
    percentiles = dialect.percentiles(as_double(value), PERCENTILES)
    yield Measure("mean", path, f"avg({as_double(value)})")
    yield Measure("percentiles", path, f"{percentiles} FILTER (WHERE {IS_SAMPLED})")


def sampled(value: str, condition: str) -> str:
    return f"array_agg({value}) FILTER (WHERE {IS_SAMPLED} AND {condition})"


def as_double(value: str) -> str:
    return f"CAST({value} AS DOUBLE)"
