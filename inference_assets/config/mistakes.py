"""Word pydantic's findings as a key, what is wrong with it, and the remedy."""

import re
import reprlib

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from inference_assets.errors import did_you_mean, without_logins

_MOST_SHOWN = 20
# By the start of pydantic's name for the error.
_EXPECTED = {
    ("model_", "dict_"): "keys and values, such as {{key: value}}",
    ("tuple_", "list_"): "a list, such as [a, b]",
    ("string_too_short",): "some text",
    ("string_",): "text (in quotes if it starts with {{ or [)",
    ("int_",): "a whole number in digits, such as 1000",
    ("float_", "finite_"): "a number, such as 0.5",
    ("bool_",): "true or false",
    ("date_",): "a date like 2026-01-31",
    ("greater_than_equal",): "a number of at least {ge}",
    ("greater_than",): "a number greater than {gt}",
    ("less_than_equal",): "a number of at most {le}",
    ("less_than",): "a number less than {lt}",
}


def describe_mistakes(error: ValidationError) -> str:
    """One line a mistake, each starting with its key."""
    mistakes, lines = error.errors(include_url=False), []
    for mistake in mistakes[:_MOST_SHOWN]:
        # Pydantic puts the branch of a union in the path; ours are named in angle brackets.
        key = ".".join(
            str(part) for part in mistake["loc"] if not str(part).startswith(("<", "[key]"))
        )
        lines.append(f"  {key}: {_explain(mistake)}" if key else f"  {_explain(mistake)}")
    if len(mistakes) > _MOST_SHOWN:
        lines.append(f"  and {len(mistakes) - _MOST_SHOWN:,} more.")
    return "\n".join(lines)


def _explain(mistake: ErrorDetails) -> str:
    kind, given, details = mistake["type"], mistake["input"], mistake.get("ctx", {})
    # A text that has been shortened no longer shows which part of it is a password.
    masked = without_logins(given) if isinstance(given, str) else given
    shown = "nothing" if given is None else reprlib.Repr().repr1(masked, 2)
    if kind == "value_error":
        return str(details["error"])
    if kind == "missing":
        return "this key is required. Add it."
    if kind == "literal_error":
        choices = re.findall("'([^']*)'", details["expected"])
        near = did_you_mean(given, choices) if isinstance(given, str) else ""
        return f"{shown} is not a choice.{near} Use {details['expected']}."
    for starts, expected in _EXPECTED.items():
        if kind.startswith(starts):
            return f"expected {expected.format(**details)}, not {shown}. Change it."
    return f"{mistake['msg']}, not {shown}. Change it."
