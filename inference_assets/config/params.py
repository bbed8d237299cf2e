"""A member's `params`, which stay text until the model's signature gives each its type."""

from collections.abc import Mapping
from datetime import date
from numbers import Real
from typing import Annotated

from pydantic import BeforeValidator

ParamTexts = dict[str, str | tuple[str, ...]]


def _as_texts(given: object) -> ParamTexts:
    """Sort the names too, so that the order in which they are written changes no id."""
    if not isinstance(given, Mapping):
        raise ValueError("expected names with values. Write them as in {temperature: 0}.")
    texts: ParamTexts = {}
    for name, value in given.items():
        if hasattr(value, "tolist"):  # Python code may give numpy's arrays and numbers.
            value = value.tolist()
        if isinstance(value, list | tuple):
            texts[str(name)] = tuple(_as_text(name, item) for item in value)
        else:
            texts[str(name)] = _as_text(name, value)
    return dict(sorted(texts.items()))


def _as_text(name: object, value: object) -> str:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str | Real):
        return str(value)
    raise ValueError(
        f"{name!r} must be one value or a flat list of values, without null. Give it one, or "
        "remove it to use the model's default."
    )


Params = Annotated[ParamTexts, BeforeValidator(_as_texts)]
