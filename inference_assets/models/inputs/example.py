"""The types that a model's logged input example shows, for a model without a signature."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlflow.models import Model

from inference_assets.models.inputs.binding import Input

# MLflow writes a timestamp in this form, whereas pandas would have put a space in text.
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?([-+]\d\d:\d\d)?")
_TYPES = {bool: "boolean", int: "long", float: "double", str: "string"}


def with_example_types(folder: Path, inputs: tuple[Input, ...]) -> tuple[Input, ...]:
    """`folder` holds the logged model."""
    if all(wanted.trained_type for wanted in inputs):
        return inputs
    columns: dict[str, list[Any]] = {}
    with suppress(OSError, ValueError, KeyError, TypeError):  # Scoring can do without an example.
        saved = Model.load(folder).saved_input_example_info or {}
        columns = _columns(json.loads((folder / saved["artifact_path"]).read_bytes()))
    types = {name.casefold(): _type_of(values) for name, values in columns.items()}
    return tuple(
        wanted
        if wanted.trained_type or wanted.tensor
        else replace(wanted, example_type=types.get((wanted.known_as or wanted.name).casefold()))
        for wanted in inputs
    )


def _columns(example: Any) -> dict[str, list[Any]]:
    """Reads a frame, a list of records or one record. MLflow's own reader would guess types."""
    if isinstance(example, dict) and example.keys() == {"_data", "_params"}:
        example = example["_data"]
    if isinstance(example, dict) and example.keys() >= {"columns", "data"}:
        names = list(map(str, example["columns"]))
        example = [dict(zip(names, row, strict=True)) for row in example["data"]]
    rows = example if isinstance(example, list) else [example]
    records = [each for each in rows if isinstance(each, dict)]
    return {name: [each.get(name) for each in records] for one in records[:1] for name in one}


def _type_of(values: list[Any]) -> str | None:
    given = [each for each in values if each is not None and each == each]
    kinds = {_TYPES.get(type(each)) for each in given}
    if kinds == {"string"} and all(map(_TIMESTAMP.fullmatch, given)):
        return "datetime"
    if kinds == {"long", "double"}:
        return "double"
    return kinds.pop() if len(kinds) == 1 else None
