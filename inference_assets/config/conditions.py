"""A product's own checks: SQL conditions on each row of its predictions, or on all of them."""

import re
from collections.abc import Callable
from typing import Any, Self

from pydantic import field_validator, model_validator

from inference_assets.config.section import Section, Text

# What Spark and DuckDB would read differently.
_PART = re.compile(r"'(?P<text>(?:[^']|'')*)'|`(?P<name>(?:[^`]|``)+)`|\[\s*(?P<index>\d+)\s*\]")
_MISTAKES = {
    '"': "Write text in 'single quotes', and an odd column name in `backticks`.",
    "['`]": "A quote is not closed. Write a ' within text as ''.",
    r"[][]": "Only a position, from 0, goes in brackets, as in prediction[0].",
    r";|--|/\*|[${}]|(?i:\bselect\b|\(\s*(from|with|table|values)\b)": (
        "Write one condition, without a query or a comment."
    ),
}


class Condition(Section):
    condition: Text | None = None
    aggregate: Text | None = None
    blocking: bool = True

    @property
    def text(self) -> str:
        return self.condition or self.aggregate or ""

    def sql(self, text: Callable[[str], str], name: Callable[[str], str], first: int) -> str:
        """With an engine's own quotes, and its position of an array's first item."""

        def spelt(part: re.Match[str]) -> str:
            if part["index"]:
                return f"[{int(part['index']) + first}]"
            if part["name"]:
                return name(part["name"].replace("``", "`"))
            return text(part["text"].replace("''", "'"))

        return f"({_PART.sub(spelt, self.text)})"

    @model_validator(mode="before")
    @classmethod
    def _accept_bare_sql(cls, given: Any) -> Any:
        return {"condition": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check_it_is_of_one_kind(self) -> Self:
        if (self.condition is None) == (self.aggregate is None):
            raise ValueError("give either `condition`, for each row, or `aggregate`, for all rows.")
        return self

    @field_validator("condition", "aggregate")
    @classmethod
    def _check_it_is_one_condition(cls, condition: str) -> str:
        code, depth = _PART.sub(" ", condition), 0
        for pattern, remedy in _MISTAKES.items():
            if re.search(pattern, code):
                raise ValueError(f"{condition!r} cannot be used. {remedy}")
        for bracket in re.findall("[()]", code):
            if (depth := depth + (1 if bracket == "(" else -1)) < 0:
                break
        if depth:
            raise ValueError(f"the parentheses of {condition!r} do not pair up. Mend them.")
        return condition.strip()
