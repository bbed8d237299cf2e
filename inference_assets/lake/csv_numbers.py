"""Numbers with commas, which Spark would drop, reading 1,5 as 15."""

from pyspark.sql import Column, Row
from pyspark.sql import functions as F

from inference_assets.errors import DataError

_GROUPING = {",": ".", ".": ","}


def survey_commas(text: Column) -> Column:
    """An aggregate: a value with a comma, and whether each decimal mark fits every value."""
    return F.struct(
        F.max(F.when(text.contains(","), text)).alias("example"),
        F.bool_or(text.contains(".")).alias("has_point"),
        *(F.bool_and(text.rlike(_number(mark))).alias(mark) for mark in _GROUPING),
    )


def needs_rewriting(name: str, found: Row, mark: str | None, is_declared: bool) -> bool:
    """Whether the column holds numbers that Spark cannot be left to parse."""
    if mark and found[mark]:
        return found.example is not None or (mark == "," and found.has_point)
    marks = [repr(each) for each in _GROUPING if found[each]]
    if found.example is not None and (marks or is_declared):
        remedy = f"Set features.source.options.decimal to its decimal mark, {' or '.join(marks)}"
        raise DataError(
            f"The column {name!r} holds {found.example!r}, and a comma can mark decimals or "
            f"thousands. {remedy if marks else 'Write all its numbers alike'}. If it is text, say "
            "so in a `schema`."
        )
    return False


def rewritten(text: Column, mark: str) -> Column:
    return F.translate(text, mark + _GROUPING[mark], ".")


def _number(mark: str) -> str:
    whole = rf"(\d*|[1-9]\d{{0,2}}(\{_GROUPING[mark]}\d{{3}})+)"
    return rf"^(?=.*\d)[-+]?{whole}(\{mark}\d+)?([eE][-+]?\d+)?$"
