"""Bind a model's inputs to a table's columns by name."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

import pyarrow as pa

from inference_assets.config.column_names import ColumnNames
from inference_assets.config.image import Image
from inference_assets.errors import DataError, did_you_mean, some_of
from inference_assets.models.inputs.labels import KnownLabels
from inference_assets.models.inputs.readings import Use, is_reading, readings_for, use_of

Label = bool | int | float | str

# By MLflow's names for them.
ARROW_TYPES = {
    "boolean": pa.bool_(),
    "integer": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "binary": pa.binary(),
    "datetime": pa.timestamp("ns"),
}

_NUMBER_TYPES = pa.float64(), pa.float32(), pa.int64(), pa.int32()

# Of difflib's ratio, which is 0.8 for `discount` and `discount_rate`.
_NEARLY_ALIKE = 0.75


@dataclass(frozen=True)
class Tensor:
    """What one row of a column is to a network."""

    # NumPy's name for the type.
    dtype: str = "float32"
    # -1 stands for any length, and None for the shape that the column has.
    shape: tuple[int, ...] | None = None
    image: Image | None = None
    colors: int = 3
    colors_first: bool = False


@dataclass(frozen=True)
class Input:
    """A column as a model wants it. Models with equal inputs share one conversion."""

    name: str
    # MLflow's name for the type, or None to take the column as it is.
    dtype: str | None = None
    # The categories that the model was trained on, in the order of their codes.
    labels: tuple[Label, ...] | None = None
    # NumPy's name for their type, where the model insists on one.
    label_type: str | None = None
    # LightGBM stores a space in a feature's name as an underscore.
    underscored: bool = False
    required: bool = True
    # The model's own name for it, where the member's `inputs` gives another.
    known_as: str | None = None
    # Set if the model is given tensors, and not a frame.
    tensor: Tensor | None = None
    # What an encoder inside the model knows. Unlike with `labels`, the model gets plain values.
    encoded: KnownLabels | None = None
    # MLflow's name for the type that the logged input example shows.
    example_type: str | None = None

    @cached_property
    def trained_type(self) -> pa.DataType | None:
        """The signature says first, then the fitted model, and then its input example."""
        if self.dtype and self.labels is None:
            return ARROW_TYPES[self.dtype]
        if (labels := self.known_labels) is not None:
            return labels.type
        return ARROW_TYPES[self.example_type] if self.example_type else None

    @cached_property
    def use(self) -> Use:
        return "number" if self.tensor and not self.tensor.image else use_of(self.trained_type)

    @cached_property
    def plain_types(self) -> frozenset[int]:
        """The ids of the types of column that give the kernel their own numbers, as doubles."""
        if self.labels is not None or self.encoded is not None or self.tensor:
            return frozenset()
        trained = self.trained_type
        return frozenset(each.id for each in _NUMBER_TYPES if trained in (None, pa.float64(), each))

    @property
    def known_labels(self) -> pa.Array | None:
        """The labels that the model was trained on, in their own type, if it records any."""
        if self.labels is not None:
            return pa.array(self.labels)
        return self.encoded.array if self.encoded else None


def _by_spelling(columns: Sequence[str], underscored: bool) -> dict[str, list[tuple[str, str]]]:
    """Each column with its spelling, filed under that spelling without case."""
    filed: dict[str, list[tuple[str, str]]] = {}
    for name in columns:
        spelt = name.replace(" ", "_") if underscored else name
        filed.setdefault(spelt.casefold(), []).append((name, spelt))
    return filed


def _find_column(wanted: Input, filed: dict[str, list[tuple[str, str]]]) -> str | None:
    alike = filed.get(wanted.name.casefold(), [])
    exact = [name for name, spelt in alike if spelt == wanted.name]
    candidates = exact or [name for name, _ in alike]
    if len(candidates) > 1:
        raise DataError(
            f"The input {wanted.name!r} could mean any of the columns {some_of(candidates)}. "
            "Drop or rename one, or list the model's columns in the member's `inputs`."
        )
    return candidates[0] if candidates else None


def bind(needs: dict[Input, str], columns: Sequence[str]) -> dict[Input, str]:
    """Return the column for each input. `needs` names, for messages, a model that needs it.

    Other readings of those columns are bound too, each to an input that is named exactly as
    `readings_for` names it.
    """
    binding = _bound(needs, [name for name in columns if not is_reading(name)])
    if not any(map(is_reading, columns)):
        return binding
    readings = ColumnNames(filter(is_reading, columns))
    needed = (each for wanted, name in binding.items() for each in readings_for(name, wanted.use))
    return binding | {Input(name): readings.resolve(name) for name in needed if name in readings}


def input_columns(binding: Mapping[Input, str]) -> list[str]:
    """Returns the source's own columns among those that are bound, without their other readings."""
    return list(dict.fromkeys(name for name in binding.values() if not is_reading(name)))


def find_columns(inputs: Iterable[Input], columns: Sequence[str]) -> dict[Input, str | None]:
    """Returns the column for each input, or None where there is none."""
    filed = {underscored: _by_spelling(columns, underscored) for underscored in (False, True)}
    return {wanted: _find_column(wanted, filed[wanted.underscored]) for wanted in inputs}


def _bound(needs: dict[Input, str], columns: Sequence[str]) -> dict[Input, str]:
    found = find_columns(needs, columns)
    if missing := [wanted for wanted, name in found.items() if name is None and wanted.required]:
        first, *others = dict.fromkeys(wanted.name for wanted in missing)
        unused = [name for name in columns if name not in found.values()]
        also = f" Also missing: {some_of(others)}." if others else ""
        raise DataError(
            f"{needs[missing[0]]} needs the column {first!r}, which the features lack."
            f"{did_you_mean(first, unused)}{also} "
            "Add what is missing to the source, or change the member."
        )
    for wanted in (wanted for wanted, name in found.items() if name is None):
        _reject_if_renamed(wanted, needs[wanted], set(columns) - set(found.values()))
    return {wanted: name for wanted, name in found.items() if name is not None}


def _reject_if_renamed(wanted: Input, model: str, unused: Collection[str]) -> None:
    """MLflow marks a column optional for no better reason than a null in the input example."""
    letters = {re.sub(r"[\W_]", "", name).casefold(): name for name in sorted(unused)}
    own = re.sub(r"[\W_]", "", wanted.name).casefold()
    if near := get_close_matches(own, letters, n=1, cutoff=_NEARLY_ALIKE):
        raise DataError(
            f"{model} takes the optional column {wanted.name!r}, which the features lack, but they "
            f"have {letters[near[0]]!r}. If that is the same column, rename it, or map it in the "
            f"member's `inputs`. If it is not, add {wanted.name!r} with nulls."
        )
