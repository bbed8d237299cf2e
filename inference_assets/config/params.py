"""A member's `params`, which stay text until the model's signature gives each its type."""

import json
from collections.abc import Mapping
from datetime import date
from numbers import Real
from typing import Annotated

from pydantic import BeforeValidator, JsonValue

from inference_assets.digest import digest

# Each value is text, or a list or a mapping of such values.
ParamTexts = dict[str, JsonValue]

# A prompt may be long, and would push the cause out of an error's message.
_LONGEST_SHOWN = 80


def with_params(model: str, params: ParamTexts) -> str:
    """Name a model or a version for people, so that different params never read the same."""
    if not params:
        return model
    shown = json.dumps(params, ensure_ascii=False)
    if len(shown) > _LONGEST_SHOWN:
        shown = f"{shown[:_LONGEST_SHOWN]}... ({digest(params)})"
    return f"{model} with params {shown}"


def _as_texts(given: object) -> ParamTexts:
    """Sort the names too, so that the order in which they are written changes no id."""
    if not isinstance(given, Mapping):
        raise ValueError("expected names with values. Write them as in {temperature: 0}.")
    return {str(name): _as_text(name, given[name]) for name in sorted(given, key=str)}


def _as_text(name: object, value: object) -> JsonValue:
    if hasattr(value, "tolist"):  # Python code may give NumPy's arrays and numbers.
        value = value.tolist()
    if isinstance(value, Mapping):
        return _as_texts(value)
    if isinstance(value, list | tuple):
        return [_as_text(name, item) for item in value]
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str | Real):
        return str(value)
    found = "null" if value is None else f"a value of type {type(value).__name__}"
    raise ValueError(
        f"{name!r} holds {found}. Give it text, a number or a date, or remove it to use the "
        "model's default."
    )


Params = Annotated[ParamTexts, BeforeValidator(_as_texts)]
