"""Find the run's date and the quotes in the text of a query, and pass over its comments."""

import datetime as dt
import re

from inference_assets.engine.sql import quote
from inference_assets.errors import ConfigError

# A block comment may hold others, as when lines that have one are commented out.
_COMMENT = r"(?> --[^\n]* | /\* (?> /\*.*?\*/ | . )*? \*/ )"
_TOKENS = re.compile(
    rf"""
    \br'[^']*' | \br"[^"]*" | `[^`]*` | {_COMMENT}
    | (?P<text> '(?:\\.|''|[^'\\])*' )
    | (?P<double_quoted> "(?:\\.|"{{2}}|[^"\\])*" )
    | (?P<parameter> (?<![\w:`\])]) :run_date\b )  # after a name, it is a path into JSON
    | (?P<end> ; (?=(?:[\s;]|{_COMMENT})*+\Z) )
    """,
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
# Our parameter, and those that a query brings along from Airflow, dbt, a notebook or a script.
_DATE_PLACEHOLDER = re.compile(
    r"""
    (?<!\w) [:$@]run_date\b
    | (?: \{\{ [^{}]* | \{ [\w\s.]* )
      (?<![a-z]) (?:rundate|date|day|today|ds|dt|ts|interval) (?![a-z]) [^{}]* \}
    """,
    re.VERBOSE | re.IGNORECASE,
)


def uses_run_date(query: str) -> bool:
    return any(token["parameter"] for token in _TOKENS.finditer(query))


def reject_quoted_placeholders(query: str, key: str) -> None:
    """Refuse a placeholder for the date within quotes, where nothing fills it in.

    A colon or a brace sorts after every digit, so `<=` would keep the rows of later dates.
    """
    for token in _TOKENS.finditer(query):
        quoted = token["text"] or token["double_quoted"]
        if quoted and _DATE_PLACEHOLDER.search(quoted):
            raise ConfigError(
                f"features.source.{key} has {quoted}, which is text and not the run's date. "
                "For a date write :run_date, without quotes or DATE. For text write "
                "string(:run_date), and join more to it with ||. "
                "If you do mean that very text, put an r before its opening quote."
            )


def with_run_date(query: str, date: dt.date) -> str:
    """Write the date in the place of `:run_date`, but not within a string or a comment."""
    return _TOKENS.sub(lambda token: f"DATE '{date}'" if token["parameter"] else token[0], query)


def in_sparks_syntax(query: str) -> str:
    """Quotes mean what they do in standard SQL.

    Spark would silently read a name in double quotes as text, and before 4.1 `'O''Hare'` as OHare.
    """
    return _TOKENS.sub(_token_in_sparks_syntax, query)


def _token_in_sparks_syntax(token: re.Match[str]) -> str:
    if text := token["text"]:
        return "'" + re.sub(r"(\\.)|''", lambda found: found[1] or r"\'", text[1:-1]) + "'"
    if quoted := token["double_quoted"]:
        return quote(quoted[1:-1].replace('""', '"'))
    return "" if token["end"] else token[0]  # A subquery cannot end in a semicolon.
