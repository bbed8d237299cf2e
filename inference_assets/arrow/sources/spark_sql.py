"""Translate a query from Spark SQL to DuckDB's, so that both engines give it the same rows.

sqlglot does nearly all of it. This module mends the common cases that it leaves different.
"""

from collections.abc import Mapping

import sqlglot
from sqlglot import exp
from sqlglot.dialects.spark import Spark

# Spark's functions, as DuckDB's macros.
_FUNCTIONS = {
    "date_add": "(day, count) AS day::DATE + count::INT",
    "date_sub": "(day, count) AS day::DATE - count::INT",
    "add_months": "(day, count) AS (day::DATE + to_months(count::INT))::DATE",
    "trunc": "(day, unit) AS date_trunc(replace(replace(replace(lower(unit), 'yyyy', 'yy'), "
    "'yy', 'year'), 'mm', 'month'), day::DATE)::DATE",
    "date_trunc": "(unit, time) AS date_trunc(unit, time::TIMESTAMPTZ)",
    "weekday": "(day) AS isodow(day::DATE) - 1",
    "date_part": "(unit, x) AS date_part(unit, x) + (lower(unit) IN ('dow', 'dayofweek'))::INT",
    "pmod": "(x, n) AS CASE WHEN x % n < 0 THEN (x % n + n) % n ELSE x % n END",
    "percentile": "(x, share) AS quantile_cont(x::DOUBLE, share)",
    "sqrt": "(x) AS CASE WHEN x < 0 THEN 'NaN'::DOUBLE ELSE sqrt(x) END",
    **{name: f"(x) AS {name}(if(x > 0, x, NULL))" for name in ("ln", "log2", "log10")},
    "log": "(x) AS spark_ln(x), (base, x) AS spark_ln(x) / spark_ln(base)",
    "log1p": "(x) AS spark_ln(1 + x)",
}
_OPERATORS = {
    # A cast to a whole number cuts the fraction off, where DuckDB would round.
    "whole": "(x VARCHAR) AS x, (x BOOLEAN) AS x, (x) AS trunc(x)",
    # Days and months move a date to a date, where DuckDB would give a timestamp.
    "shifted": "(x DATE, span) AS (x + span)::DATE, (x, span) AS x + span",
    # An array's first item is at 0, where DuckDB's is at 1.
    "item": "(x, at_) AS x[at_ + (typeof(x) LIKE '%]')::INT]",
}
# DuckDB has functions of these names, which give other values.
_UNLIKE_SPARKS = ("hash", "kurtosis", "skewness")
_DATE_UNITS = ("DAY", "WEEK", "MONTH", "YEAR")

# To be run before a translated query. As on Spark, a division by zero is an error.
SETUP = "SET ieee_floating_point_ops = false; " + "".join(
    f"CREATE MACRO spark_{name}{body}; " for name, body in (_FUNCTIONS | _OPERATORS).items()
)


def _without_ours(parsers: Mapping[str, object]) -> dict[str, object]:
    """A function that sqlglot does not know keeps its name and its arguments."""
    ours = (*_FUNCTIONS, *_UNLIKE_SPARKS)
    return {name: parser for name, parser in parsers.items() if name.lower() not in ours}


class AnsiSpark(Spark):
    """Since Spark 4, a bad cast or a division by zero is an error, and not a null."""

    SAFE_DIVISION = False

    class Parser(Spark.Parser):  # type: ignore[misc, valid-type]
        STRICT_CAST = True
        ARRAY_CONSTRUCTORS: dict[str, object] = {}  # `list[0]` is an item of a column.
        FUNCTIONS = _without_ours(Spark.Parser.FUNCTIONS)
        FUNCTION_PARSERS = _without_ours(Spark.Parser.FUNCTION_PARSERS)


def translated(query: str) -> str:
    """Return DuckDB's SQL, which takes `:run_date` from the variable of that name."""
    statements = sqlglot.parse(query, AnsiSpark)
    found = [each for each in statements if each and not isinstance(each, exp.Semicolon)]
    if len(found) != 1 or not isinstance(tree := found[0], exp.Query):
        raise sqlglot.UnsupportedError("The file must hold one SELECT, and nothing else")
    for node in reversed(list(tree.walk())):  # Children come before their parents.
        if (mended := _mended(node)) is not node:
            node.replace(mended)
    return tree.sql("duckdb", comments=False, unsupported_level=sqlglot.ErrorLevel.RAISE)


def _mended(node: exp.Expr) -> exp.Expr | None:
    match node:
        case exp.Hint():
            return None
        case exp.Placeholder() if node.name.lower() == "run_date":
            return exp.Anonymous(this="getvariable", expressions=[exp.Literal.string("run_date")])
        case exp.Anonymous() if node.name.lower() in _UNLIKE_SPARKS:
            raise sqlglot.UnsupportedError(f"{node.name}() would give other values than on Spark")
        case exp.Anonymous() if node.name.lower() in _FUNCTIONS:
            return _macro(node.name.lower(), *node.expressions)
        case exp.Table() if isinstance(node.this, exp.Anonymous) and not node.alias_column_names:
            if node.this.name.lower() == "range":  # Spark calls its one column `id`.
                return exp.alias_(node, node.alias or "range", table=["id"])
        case exp.Cast() if node.is_type(*exp.DataType.INTEGER_TYPES) and node.this != exp.null():
            node.set("this", _macro("whole", node.this))
        case exp.Div():  # Spark divides floats as doubles too.
            node.set("this", exp.cast(node.this, "double"))
        case exp.Add() | exp.Sub() if _is_in_days(span := node.expression):
            signed = span if isinstance(node, exp.Add) else exp.Neg(this=exp.paren(span))
            return _macro("shifted", node.this, signed)
        case exp.Bracket() if not node.args.get("source_offset"):  # which element_at has
            if not node.expressions[0].is_string:
                return _macro("item", node.this, *node.expressions)
        case exp.Like() | exp.ILike() if "\\" in node.expression.name:
            if not isinstance(node.parent, exp.Escape):
                return exp.Escape(this=node.copy(), expression=exp.Literal.string("\\"))
    return node


def _is_in_days(span: exp.Expr) -> bool:
    return isinstance(span, exp.Interval) and span.text("unit").upper().rstrip("S") in _DATE_UNITS


def _macro(name: str, *arguments: exp.Expr) -> exp.Anonymous:
    return exp.Anonymous(this=f"spark_{name}", expressions=list(arguments))
