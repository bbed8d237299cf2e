"""Rows crossed with the values of a what_if's grid."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.config.column_names import ColumnNames
from inference_assets.config.what_if import WhatIf
from inference_assets.errors import DataError, first_line
from inference_assets.models.inputs.batch import ALL_ROWS, Batch, RowIndex
from inference_assets.models.inputs.binding import Input
from inference_assets.models.inputs.missing_markers import markers_name
from inference_assets.models.inputs.readings import is_reading, readings_for, text_of, value_of
from inference_assets.models.inputs.to_text import Spellings, is_text

T = TypeVar("T")


class CrossedBatch(Batch):
    """Every item at the first value, then every item at the second, and so on.

    The kernel reads the columns that do not vary from `items`, so `rows` need not hold them.
    """

    def __init__(self, crossed: Batch, items: Batch, varied: Collection[str], values: int) -> None:
        super().__init__(crossed.rows, crossed.binding)
        self.items, self.varied, self.values = items, varied, values

    def __len__(self) -> int:
        return self.values * len(self.items)

    def whole_items(self, rows: RowIndex) -> RowIndex | None:
        """Return the items that these rows stand for, unless one lacks some of its values."""
        if not isinstance(rows, np.ndarray):
            return ALL_ROWS
        items = rows[: len(rows) // self.values]
        every_value = np.add.outer(np.arange(self.values) * len(self.items), items)
        return items if np.array_equal(rows, every_value.ravel()) else None


def predict_distinct(
    predict: Callable[[RowIndex], list[tuple[RowIndex, T]]],
    inputs: Iterable[Input],
    batch: Batch,
    rows: RowIndex,
) -> list[tuple[RowIndex, T]]:
    """Call a member on the rows, but only once an item if it reads no column that a grid varies.

    Its answer at the first value then serves for the others, since a service may bill every row.
    """
    if not isinstance(batch, CrossedBatch) or (items := batch.whole_items(rows)) is None:
        return predict(rows)
    if any(batch.binding.get(wanted) in batch.varied for wanted in inputs):
        return predict(rows)
    parts = predict(batch.items.positions(items))
    starts = range(0, len(batch), len(batch.items))
    return [(batch.positions(part) + start, answer) for start in starts for part, answer in parts]


class Crossing:
    """A what_if, as it applies to a table with these columns."""

    def __init__(self, what_if: WhatIf, columns: Sequence[str]) -> None:
        known = ColumnNames(columns)
        self.varied = [name if name in columns else known.resolve(name) for name in what_if.column]
        # The other readings of a varied column, and its markers, describe the values that it had.
        self._companions = ColumnNames(each for name in self.varied for each in _companions(name))
        self.is_scaled = what_if.times is not None
        grid = pa.array(what_if.grid, from_pandas=True)
        # In a sorted grid, the values that a tree cannot tell apart are neighbours.
        self.order = pc.array_sort_indices(grid).to_numpy().astype(np.intp)
        self.sorted_grid = grid.take(self.order)
        # A grid of labels is its own spelling, and one from Python has none.
        written = None if is_text(grid.type) else what_if.spellings
        self._spellings = pa.array([written[at] for at in self.order] if written else [], "string")

    def groups(self, schema: pa.Schema) -> list[np.ndarray]:
        """Split the positions in the sorted grid into the groups that can share a block.

        A factor of 1 must leave a row as it is. Multiplying does so only for plain floats: it makes
        doubles of other types, and loses a CSV file's spelling. There the factor is a group apart.
        """
        positions = np.arange(len(self.order))
        own = [field.type for field in schema if self._replaces(field.name)]
        if not self.is_scaled or all(map(pa.types.is_floating, own)):
            return [positions]
        is_one = self.sorted_grid.to_numpy() == 1
        return [group for group in (positions[~is_one], positions[is_one]) if len(group)]

    def cross(self, items: Batch, values: np.ndarray, columns: Collection[str]) -> Batch:
        """Cross the items with some of the sorted grid. Of their other columns, keep `columns`."""
        names = items.rows.schema.names
        if self.is_scaled and (self.sorted_grid.to_numpy()[values] == 1).all():
            kept, varied = [n for n in names if n in columns or self._replaces(n)], []
        else:
            kept = [n for n in names if n in columns and not self._replaces(n)]
            varied = [name for name in names if name in self.varied]
        vary = self._scaled if self.is_scaled else self._set
        rows = pa.concat_batches([items.rows.select(kept)] * len(values))
        for name in varied:
            rows = rows.append_column(name, vary(items, name, values))
        binding = dict(items.binding)
        for name in (name for name in varied if self._needs_spelling_beside(items, name)):
            text = self._spellings.take(values.repeat(len(items)))
            rows = rows.append_column(text_of(name), text)
            binding[Input(text_of(name))] = text_of(name)
        present = set(rows.schema.names)
        return Batch(rows, {each: n for each, n in binding.items() if n in present})

    def _replaces(self, column: str) -> bool:
        return column in self.varied or column in self._companions

    def _set(self, items: Batch, name: str, values: np.ndarray) -> pa.Array:
        own = items.rows.column(name)
        if pa.types.is_dictionary(own.type):
            grid = _as_categories(self.sorted_grid.take(values), own, name)
        elif is_text(own.type) and self._is_read_as_written(items, name):
            grid = self._spellings.take(values)
        else:  # The whole grid decides on the type, so that every block has the same.
            grid = _in_the_columns_type(self.sorted_grid, own.type).take(values)
        return grid.take(np.arange(len(grid)).repeat(len(items)))

    def _scaled(self, items: Batch, name: str, values: np.ndarray) -> pa.Array:
        readings = {each: own for each, own in items.binding.items() if is_reading(own)}
        wanted = Input(name, "double")
        try:
            own = Batch(items.rows, readings | {wanted: name}).numbers(wanted)
        except DataError as error:
            raise DataError(
                f"what_if multiplies the column {name!r} by `times`, but it does not hold numbers: "
                f"{first_line(error.__cause__ or error)}. List its `values` instead."
            ) from error
        with np.errstate(over="ignore", invalid="ignore"):
            products = np.multiply.outer(self.sorted_grid.to_numpy()[values], own).ravel()
        scaled, dtype = pa.array(products, from_pandas=True), items.rows.schema.field(name).type
        # Whether integers could hold the products would depend on the batch's other rows.
        return _in_the_columns_type(scaled, dtype) if pa.types.is_floating(dtype) else scaled

    def _needs_spelling_beside(self, items: Batch, name: str) -> bool:
        """Tell whether a CSV file's numbers need the grid's text beside them, as their own is.

        Whole numbers have no such reading until the file holds one that does not spell itself.
        """
        dtype = items.rows.schema.field(name).type
        may_be_csv = Input(text_of(name)) in items.binding or pa.types.is_integer(dtype)
        return may_be_csv and not is_text(dtype) and self._is_read_as_written(items, name)

    def _is_read_as_written(self, items: Batch, name: str) -> bool:
        """Tell whether a model or a condition needs the grid's text, and not its numbers."""
        if not len(self._spellings):
            return False
        # A CSV file's 1,5 is stored as text, with its number beside it.
        holds_numbers = Input(value_of(name)) in items.binding
        holds_text = is_text(items.rows.schema.field(name).type) and not holds_numbers
        return any(
            self._loses_a_label(each.known_labels) if each.use == "text" else holds_text
            for each, own in items.binding.items()
            if own == name and each.use in ("text", "any")
        )

    def _loses_a_label(self, labels: pa.Array | None) -> bool:
        """A number finds the label that it means, unless none are listed or two mean the same."""
        if labels is None:
            return True
        if not pa.types.is_string(labels.type):
            return False
        is_other = pc.not_equal(Spellings(labels).of(self.sorted_grid), self._spellings)
        return bool(pc.and_(is_other, pc.is_in(self._spellings, labels)).true_count)


def _in_the_columns_type(values: pa.Array, dtype: pa.DataType) -> pa.Array:
    """Round numbers to a column of floats, and keep a column of integers if they all fit it.

    A scaler computes in the widest type among its columns. So a wider one would change every
    feature's last bits, and a curve would miss the row's own prediction.
    """
    if not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        return values
    if pa.types.is_floating(dtype):
        return values.cast(pa.float64(), safe=False).cast(dtype, safe=False)
    with suppress(pa.ArrowInvalid):
        return values.cast(dtype) if pa.types.is_integer(dtype) else values
    return values


def _as_categories(grid: pa.Array, own: pa.DictionaryArray, name: str) -> pa.Array:
    """Keep the codes of the frame's pandas categories, which are all that some models go by."""
    try:
        labels = grid.cast(own.type.value_type)
    except pa.ArrowException as error:
        raise DataError(
            f"The categories of the column {name!r} are {own.type.value_type}, and the values of "
            f"what_if are not: {first_line(error)}. Give values of that type."
        ) from error
    known = pc.unique(pa.concat_arrays([own.dictionary, labels.drop_null()]))
    codes = pc.index_in(labels, known, skip_nulls=True)
    return pa.DictionaryArray.from_arrays(codes, known, ordered=own.type.ordered)


def _companions(name: str) -> list[str]:
    return [*readings_for(name, "any"), *readings_for(name, "time"), markers_name(name)]
