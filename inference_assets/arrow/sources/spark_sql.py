"""Translate a query from Spark SQL to DuckDB's, so that both engines give it the same rows.

sqlglot does nearly all of it. This module mends the common cases that it leaves different.
"""

import re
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
    "from_utc_timestamp": "(time, zone) AS timezone('UTC', timezone(zone, time::TIMESTAMPTZ))",
    "to_utc_timestamp": "(time, zone) AS timezone(zone, timezone('UTC', time::TIMESTAMPTZ))",
    "weekday": "(day) AS isodow(day::DATE) - 1",
    "date_part": "(unit, x) AS date_part(unit, x) + (lower(unit) IN ('dow', 'dayofweek'))::INT",
    "pmod": "(x, n) AS CASE WHEN x % n < 0 THEN (x % n + n) % n ELSE x % n END",
    "percentile": "(x, share) AS quantile_cont(x::DOUBLE, share)",
    "sqrt": "(x) AS CASE WHEN x < 0 THEN 'NaN'::DOUBLE ELSE sqrt(x) END",
    **{name: f"(x) AS {name}(if(x > 0, x, NULL))" for name in ("ln", "log2", "log10")},
    "log": "(x) AS spark_ln(x), (base, x) AS spark_ln(x) / spark_ln(base)",
    "log1p": "(x) AS spark_ln(1 + x)",
    "isnan": "(x) AS coalesce(isnan(x), false)",
    # Spark writes a group as `$1`, and a dollar as `\$`. DuckDB writes `\1` and `$`.
    "regexp_replace": "(x, pattern, new) AS regexp_replace(x, pattern, replace(regexp_replace("
    r"replace(new, '\$', chr(1)), '\$(\d)', '\\\1', 'g'), chr(1), '$'), 'g')",
    "array_contains": "(items, x) AS list_contains(items, x) "
    "OR if(list_count(items) < len(items), NULL, false)",
    "array_position": "(items, x) AS "
    "if(items IS NULL OR x IS NULL, NULL, coalesce(list_position(items, x), 0))",
    "array_distinct": "(items) AS list_filter(items, lambda x, n: list_position(items, x) = n)",
}
_OPERATORS = {
    # A cast to a whole number cuts a fraction off, or fails on one in text. DuckDB would round.
    "whole": r"(x VARCHAR) AS if(regexp_matches(x, '\d[.eE]|\.\d'), x || ' (not whole)', x), "
    "(x BOOLEAN) AS x, (x) AS trunc(x)",
    # A time is written without its offset.
    "text": "(x) AS if(typeof(x) = 'TIMESTAMP WITH TIME ZONE', "
    r"regexp_replace(x::VARCHAR, '[+-][\d:]+$', ''), x::VARCHAR)",
    # Days and months move a date to a date, where DuckDB would give a timestamp.
    "shifted": "(x DATE, span) AS (x + span)::DATE, (x, span) AS x + span",
    # An array's first item is at 0, where DuckDB's is at 1.
    "item": "(x, at_) AS x[at_ + (typeof(x) LIKE '%]')::INT]",
}
# DuckDB has functions of these names, which give other values.
_UNLIKE_SPARKS = ("hash", "kurtosis", "skewness")
_DIFFERENCES = ("datediff", "date_diff")
_DATE_UNITS = ("DAY", "WEEK", "MONTH", "YEAR")
_TAKE_A_PATTERN = (exp.TimeToStr, exp.UnixToStr, exp.StrToTime, exp.StrToUnix, exp.TsOrDsToDate)
# What these give over no values, where DuckDB gives a null.
_WHEN_EMPTY: dict[type, str] = {exp.CountIf: "0", exp.ArrayAgg: "[]", exp.ArrayUniqueAgg: "[]"}

# To be run before a translated query. As on Spark, a division by zero is an error.
SETUP = "SET ieee_floating_point_ops = false; " + "".join(
    f"CREATE MACRO spark_{name}{body}; " for name, body in (_FUNCTIONS | _OPERATORS).items()
)


def _without_ours(parsers: Mapping[str, object]) -> dict[str, object]:
    """A function that sqlglot does not know keeps its name and its arguments."""
    ours = (*_FUNCTIONS, *_UNLIKE_SPARKS, *_DIFFERENCES)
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
        case exp.Anonymous() if node.name.lower() in _DIFFERENCES:
            return _difference(node)
        case exp.Literal() if node.arg_key == "format" and isinstance(node.parent, _TAKE_A_PATTERN):
            return exp.Literal.string(_time_pattern(node.name))
        case exp.Transform() | exp.ArrayFilter() if len(node.expression.expressions) > 1:
            raise sqlglot.UnsupportedError("A lambda's index would start at 1, and on Spark at 0")
        case exp.Select() if sum(isinstance(e.unalias(), exp.Explode) for e in node.selects) > 1:
            raise sqlglot.UnsupportedError(
                "Two explode() in one SELECT would be paired, where Spark crosses them. Give each "
                "a LATERAL VIEW"
            )
        case exp.ArgMax() | exp.ArgMin() if not node.args.get("count"):  # The value may be null.
            name = f"{node.sql_name()}_null"
            return exp.Anonymous(this=name, expressions=[node.this, node.expression])
        case exp.Func() | exp.Filter() | exp.Window() if empty := _when_empty(node):
            return exp.Coalesce(this=node.copy(), expressions=[exp.var(empty)])
        case exp.Table() if isinstance(node.this, exp.Anonymous) and not node.alias_column_names:
            if node.this.name.lower() == "range":  # Spark calls its one column `id`.
                return exp.alias_(node, node.alias or "range", table=["id"])
        case exp.Cast() if node.is_type(*exp.DataType.INTEGER_TYPES) and node.this != exp.null():
            node.set("this", _macro("whole", node.this))
        case exp.Cast() if node.is_type("text") and not isinstance(node, exp.TryCast):
            return _macro("text", node.this)
        case exp.DataType() if node.is_type("decimal") and not node.expressions:
            return exp.DataType.build("decimal(10, 0)")
        case exp.Floor() | exp.Ceil() if not node.args.get("decimals"):
            return exp.cast(node, "bigint")
        case exp.IntDiv():  # DuckDB keeps the fraction of decimals.
            return exp.cast(_macro("whole", node.copy()), "bigint")
        case exp.TsOrDsAdd():
            return exp.cast(node, "date")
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


def _difference(call: exp.Anonymous) -> exp.Expr:
    """A unit in quotes is not Spark's, so that call stays DuckDB's own."""
    match call.expressions:
        case [end, start]:
            return exp.paren(exp.cast(end, "date") - exp.cast(start, "date"))
        case [exp.Column() as unit, start, end]:
            return exp.TimestampDiff(this=end, expression=start, unit=exp.var(unit.name))
    return call


def _time_pattern(pattern: str) -> str:
    """sqlglot has made directives of the letters that it knows. The others would be copied."""
    if unknown := re.search(r"[A-Za-z']", re.sub(r"%-?\w(strict|_[a-z]+)?|'T'", "", pattern)):
        raise sqlglot.UnsupportedError(f"DuckDB has nothing for {unknown[0]} in a time's pattern")
    return pattern.replace("'T'", "T")


def _when_empty(node: exp.Expr) -> str | None:
    """Only the whole of an aggregate, with its `FILTER` and `OVER`, can be given a default."""
    if isinstance(node.parent, exp.Filter | exp.Window) and node.arg_key == "this":
        return None
    while isinstance(node, exp.Filter | exp.Window):
        node = node.this
    return _WHEN_EMPTY.get(type(node))


def _is_in_days(span: exp.Expr) -> bool:
    return isinstance(span, exp.Interval) and span.text("unit").upper().rstrip("S") in _DATE_UNITS


def _macro(name: str, *arguments: exp.Expr) -> exp.Anonymous:
    return exp.Anonymous(this=f"spark_{name}", expressions=list(arguments))
