"""Conditions on a table, in SQL that Spark and DataFusion both read."""

import datetime as dt


def quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def is_date(name: str, date: dt.date) -> str:
    return f"{quote(name)} = DATE '{date.isoformat()}'"


def standard_text(text: str) -> str:
    """For DataFusion and DuckDB."""
    return "'" + text.replace("'", "''") + "'"


def spark_text(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("$", "\\u0024") + "'"
