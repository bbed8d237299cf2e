"""A `what_if`: the columns to vary, and the grid that they go through."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ValidationError, field_validator, model_validator

from inference_assets.config.section import Names, Section
from inference_assets.errors import ConfigError

MOST_GRID_VALUES = 1000

GridValue = bool | int | float | str | None


def _is_written(grid: object) -> bool:
    return isinstance(grid, list | tuple) and all(isinstance(each, str | None) for each in grid)


def _typed_grid(given: Any) -> Any:
    if not _is_written(given):
        return given
    grid = [text and _typed(text) for text in given]
    # Among labels, 1 and true are labels too.
    return given if any(isinstance(each, str) for each in grid) else grid


def _typed(text: str) -> GridValue:
    """A code such as 007 stays text, and so does a number that a double cannot hold."""
    is_number = re.fullmatch(r"[-+]?(?!0\d|\d{16})(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text)
    if is_number and math.isfinite(float(text)):
        return int(text) if text.lstrip("-+").isdigit() else float(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _plain(value: Any) -> Any:
    """A grid often comes from a column of NumPy, pandas or Arrow, with their missing values."""
    if convert := getattr(value, "tolist", None) or getattr(value, "as_py", None):
        value = convert()
    if isinstance(value, Decimal):
        value = float(value)
    is_nan = isinstance(value, float) and math.isnan(value)
    return None if is_nan or type(value).__name__ == "NAType" else value


def _as_grid(given: Any) -> Any:
    if isinstance(given, str | dict) or not isinstance(given, Iterable):
        raise ValueError(f"the grid is {given!r}. Give a list, such as [0.9, 1, 1.1].")
    grid = [_plain(each) for each in islice(given, MOST_GRID_VALUES + 1)]
    if not 0 < len(grid) <= MOST_GRID_VALUES:
        count = "too many" if grid else "no"
        raise ValueError(f"the grid has {count} values. Give from 1 to {MOST_GRID_VALUES:,}.")
    kinds = {float if type(each) is int else type(each) for each in grid if each is not None}
    if len(kinds) > 1 or not kinds <= {bool, float, str}:
        names = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise ValueError(f"the grid holds {names}. Give only numbers, only text or only booleans.")
    if any(type(each) is int and abs(each) >= 2**53 for each in grid):
        raise ValueError("the grid holds a number of over 15 digits. Give it as text.")
    return grid


Grid = Annotated[tuple[GridValue, ...], BeforeValidator(_as_grid)]


class WhatIf(Section):
    column: Names
    # Each column takes each of these in turn.
    values: Grid | None = None
    # Each column is the row's own value, multiplied by each of these in turn.
    times: Grid | None = None

    @classmethod
    def of(cls, column: object, values: object = None, times: object = None) -> Self:
        """Build one from a caller's arguments, with the errors that callers expect."""
        try:
            return cls.model_validate({"column": column, "values": values, "times": times})
        except ValidationError as error:
            first = error.errors()[0]
            reason = first.get("ctx", {}).get("error") or f"{first['loc'][0]}: {first['msg']}."
            raise ConfigError(f"In what_if, {reason}") from None

    @property
    def grid(self) -> tuple[GridValue, ...]:
        return self.values or self.times or ()

    @property
    def spellings(self) -> tuple[GridValue, ...] | None:
        """The values as they were written, if their type is only a guess."""
        return None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.column:
            raise ValueError("no column is named. Name the one to vary.")
        if (self.values is None) == (self.times is None):
            raise ValueError("give either `values`, or `times` to scale each row's own value.")
        for factor in self.times or ():
            if isinstance(factor, bool | str | None) or not math.isfinite(factor):
                raise ValueError(f"`times` holds {factor!r}. Give only finite numbers.")
        return self


class WrittenWhatIf(WhatIf):
    """One from the config or from a command, where every value is text.

    `values` stays as written, since only the column can tell whether 1.10 is a number or a label.
    """

    @cached_property
    def grid(self) -> tuple[GridValue, ...]:
        return tuple(_typed_grid(self.values or self.times))

    @property
    def spellings(self) -> tuple[GridValue, ...] | None:
        return self.values if _is_written(self.values) else None

    @field_validator("times", mode="before")
    @classmethod
    def _type_factors(cls, given: Any) -> Any:
        return _typed_grid(given)

    @field_validator("values")
    @classmethod
    def _check_once_typed(cls, given: Any) -> Any:
        _as_grid(_typed_grid(given))
        return given
