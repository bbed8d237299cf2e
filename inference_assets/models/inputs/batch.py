"""One batch of rows, with each column converted once for all the models that read it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import compress
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.errors import (
    ConfigError,
    DataError,
    first_line,
    source_option,
    timezone_setting,
)
from inference_assets.models.inputs.binding import Input
from inference_assets.models.inputs.conversion import (
    converted,
    in_nanoseconds_if_possible,
    is_in_microseconds,
)
from inference_assets.models.inputs.from_text import numbers_among, without_thousands_commas
from inference_assets.models.inputs.readings import (
    chosen,
    is_reading,
    offset_of,
    readings_for,
    untrimmed,
    value_of,
)
from inference_assets.models.inputs.tensors import to_tensor
from inference_assets.models.inputs.to_text import spelt_as_in_pandas
from inference_assets.models.inputs.vectors import is_vector, vectors_as_arrays
from inference_assets.models.kept_sums import KeptSums
from inference_assets.models.pyfunc.output_types import NUMBER

# The positions of some rows within a batch, or ALL_ROWS.
RowIndex = np.ndarray | slice
ALL_ROWS = slice(None)

T = TypeVar("T")

# Squares that add up to less than this are those of numbers that float32 can hold.
_MOST_SQUARES = 1e76
_CAST_ERRORS = (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError)


class Batch:
    def __init__(
        self,
        rows: pa.RecordBatch,
        binding: dict[Input, str],
        respelt: Mapping[Input, pa.Array] | None = None,
    ) -> None:
        """`respelt` has text that some inputs get in place of their own, where it is not null."""
        self.rows, self.binding, self._respelt = rows, binding, respelt or {}
        self._readings = {each.name: name for each, name in binding.items() if is_reading(name)}
        self._cache: dict[tuple[Callable, Input], Any] = {}
        self._doubles: dict[str, np.ndarray] | None = None
        # Once `numbers` has been called, columns that are known to hold no missing or huge value.
        self.finite_columns: set[str] = set()
        # What pipelines' transformers gave, by transform and rows.
        self.transformed: dict[tuple[str, bytes | None], list[tuple[RowIndex, Any]]] = {}
        # The last frame that was made for a model which cannot change it, by how it was made.
        self.shared_frame: dict[object, Any] = {}
        # What reached the encoders behind a model's own code: the input, the rows and the values.
        self.received: list[tuple[Input, RowIndex, pa.Array]] = []
        # By member, the answers that stand in for its calls. A row whose answer is null is asked.
        self.answers: Mapping[int, pa.StructArray] = {}
        # The same for each row's whole curve, where a member reads a column that a grid varies.
        self.curve_answers: Mapping[int, pa.StructArray] = {}
        # What such answers say of those encoders: the input, the rows, and whether they were new.
        self.recalled_labels: list[tuple[str, np.ndarray, bool]] = []
        # For the members that a challenger has too, this gets the answers of each call, in parts.
        self.kept_answers: Mapping[int, list[tuple[RowIndex, pa.StructArray]]] = {}
        # Where a champion keeps its kernel members' sums, and where a challenger finds them.
        self.keep_in: KeptSums | None = None
        self.recall_from: KeptSums | None = None

    def __len__(self) -> int:
        return self.rows.num_rows

    def stored(self, wanted: Input) -> pa.Array:
        """The column as the table holds it, which is what a member's `when` is compared with."""
        return _decoded(self.rows.column(self.binding[wanted]))

    def column(self, wanted: Input) -> pa.Array:
        """The reading of the column that this input takes, before it is converted."""
        return _decoded(self._given(wanted))

    def written(self, wanted: Input, rows: RowIndex) -> pa.Array | None:
        """The source's own text, where that may differ from what pandas would read."""
        if wanted.use != "any" or not (beside := self._beside(wanted)):
            return None
        if beside.keys() == {untrimmed(self.binding[wanted])} and wanted not in self._respelt:
            return None
        text = chosen(self.stored(wanted), self.binding[wanted], beside, "text", None)
        return _take(_overlaid(text, self._respelt.get(wanted)), rows)

    def padded(self, wanted: Input) -> pa.Array | None:
        """The values that had spaces around them, if the model gets text but lists no labels."""
        if not self._readings or wanted not in self.binding or wanted.known_labels is not None:
            return None
        if (cells := self._beside(wanted).get(untrimmed(self.binding[wanted]))) is None:
            return None
        is_padded = pc.not_equal(cells, "")
        if not is_padded.true_count:
            return None
        is_text = wanted.use == "text" or self._given(wanted).type == pa.string()
        return pc.if_else(is_padded, cells, None) if is_text else None

    def is_numbers_as_text(self, wanted: Input) -> bool:
        """Whether the column is text only to keep the spelling of numbers such as month=03."""
        name = self._readings.get(value_of(self.binding[wanted]))
        return name is not None and self.rows.column(name).null_count < len(self)

    def numbers(self, wanted: Input, rows: RowIndex = ALL_ROWS) -> np.ndarray:
        """Doubles for the kernel: NaN where missing, and a category as its code."""
        if self._doubles is None:
            self._doubles = self._plain_doubles()
        if (name := self.binding[wanted]) in self._doubles:
            return self._doubles[name][rows]
        return self._converted(_to_doubles, wanted, rows)

    def tensor(self, wanted: Input, rows: RowIndex = ALL_ROWS) -> np.ndarray:
        """A copy, which the model is free to change."""
        return self._converted(_to_tensor, wanted, rows).copy("K")

    def prepare(self, wanted: Input) -> None:
        """Make a tensor ahead of its use. Bad rows are left for the model's call to find."""
        self._whole(_to_tensor, wanted)

    def typed(self, inputs: Sequence[Input], rows: RowIndex) -> dict[Input, pa.Array]:
        """Each column in the model's type, a category as its code, and no absent optional one."""
        bound = filter(self.binding.__contains__, inputs)
        return {wanted: self._typed(wanted, rows) for wanted in bound}

    def as_taken(self) -> pa.RecordBatch:
        """The rows, with the numbers and missing values that the models read in columns of text.

        This is what the checks of a date's inputs look at.
        """
        rows = self.rows
        for wanted, name in self.binding.items() if self._readings else ():
            place = rows.schema.get_field_index(name)
            if rows.schema.types[place] == pa.string() and not is_reading(name):
                text = self._given(wanted)
                if wanted.use == "number" and wanted.labels is None:
                    rows = rows.set_column(place, name, numbers_among(text))
                elif text.type == pa.string():
                    rows = rows.set_column(
                        place, name, pc.if_else(text.is_null(), None, rows[name])
                    )
        return rows

    def positions(self, rows: RowIndex) -> np.ndarray:
        return rows if isinstance(rows, np.ndarray) else np.arange(len(self))

    def _plain_doubles(self) -> dict[str, np.ndarray]:
        """Convert and check the plain columns all at once, since each call takes the GIL anew."""
        schema, is_plain = self.rows.schema, dict[str, bool]()
        types = {name: dtype.id for name, dtype in zip(schema.names, schema.types, strict=True)}
        for wanted, name in self.binding.items():
            is_plain[name] = is_plain.get(name, True) and types.get(name) in wanted.plain_types
        # Where the source is text, other readings of a column may take its place.
        if self._readings or not (names := [name for name in is_plain if is_plain[name]]):
            return {}
        tensor = self.rows.select(names).to_tensor(null_to_nan=True, row_major=False)
        columns = tensor.to_numpy().T.astype(np.float64, copy=False)
        squares = np.einsum("ij,ij->i", columns, columns)
        self.finite_columns = set(compress(names, squares < _MOST_SQUARES))
        return dict(zip(names, columns, strict=True))

    def _typed(self, wanted: Input, rows: RowIndex) -> pa.Array:
        values = self._converted(converted, wanted, rows)
        # Another row's 9999-12-31 may have kept the whole column in microseconds.
        is_coarse = is_in_microseconds(values, wanted)
        return in_nanoseconds_if_possible(values) if is_coarse else values

    def _given(self, wanted: Input) -> pa.Array:
        values = self.rows.column(name := self.binding[wanted])
        if self._readings:
            beside = self._beside(wanted)
            _reject_offsets(name, beside.get(offset_of(name)), wanted)
            values = chosen(values, name, beside, wanted.use, wanted.known_labels)
            values = _overlaid(values, _labels_among(beside.get(untrimmed(name)), wanted))
            values = _overlaid(values, self._respelt.get(wanted))
            if wanted.dtype in ("integer", "long") and values.type == pa.string():
                values = without_thousands_commas(values)
        return vectors_as_arrays(values) if is_vector(values.type) else values

    def _beside(self, wanted: Input) -> dict[str, pa.Array]:
        names = readings_for(self.binding[wanted], wanted.use)
        own = {each: self._readings.get(each) for each in names}
        return {each: self.rows.column(found) for each, found in own.items() if found}

    def _whole(self, convert: Callable[[pa.Array, Input], T], wanted: Input) -> T | None:
        key = convert, wanted
        if key not in self._cache:
            self._cache[key] = None
            with suppress(*_CAST_ERRORS, DataError):
                self._cache[key] = convert(self._given(wanted), wanted)
        return self._cache[key]

    def _converted(
        self, convert: Callable[[pa.Array, Input], T], wanted: Input, rows: RowIndex
    ) -> T:
        if (whole := self._whole(convert, wanted)) is not None:
            return _take(whole, rows)
        # The value at fault may be in a row that this model does not score.
        values = _take(self.column(wanted), rows)
        try:
            return convert(values, wanted)
        except _CAST_ERRORS as error:
            kind = wanted.dtype or {"time": "dates or times"}.get(wanted.use, "numbers")
            is_time = wanted.use == "time"
            options = ("dateFormat", "timestampFormat") if is_time else ("decimal", "nullValue")
            one, other = map(source_option, options)
            raise DataError(
                f"The column {self.binding[wanted]!r} is {values.type}, but a model takes it "
                f"as {'categories' if wanted.labels else kind}: {first_line(error)}. Correct or "
                f"cast the column in the source; in CSV, {one} or {other} may tell how it is "
                "written."
            ) from error


def _reject_offsets(name: str, times: pa.Array | None, wanted: Input) -> None:
    """Only an encoder records whether the model was trained on local hours or on UTC's."""
    if times is None or times.null_count == len(times) or getattr(wanted.trained_type, "tz", None):
        return
    raise ConfigError(
        f"The column {name!r} holds {times.drop_null()[0].as_py()!r}, and a model does not say "
        f"whether it was trained on that hour or on UTC's. Set {timezone_setting()} to the zone "
        "that its training saw, such as Europe/Paris or UTC."
    )


def _labels_among(cells: pa.Array | None, wanted: Input) -> pa.Array | None:
    """Returns those of the untrimmed cells that the model knows as they were written."""
    if cells is None or (labels := wanted.known_labels) is None or labels.type != pa.string():
        return None
    if wanted.encoded and wanted.encoded.markers:  # To it, an empty cell is a missing value.
        labels = labels.filter(pc.not_equal(labels, ""))
    return pc.if_else(pc.is_in(cells, labels), cells, None)


def _overlaid(values: pa.Array, text: pa.Array | None) -> pa.Array:
    if text is None or text.null_count == len(text):
        return values
    return pc.coalesce(text, spelt_as_in_pandas(values))


def _take(values: Any, rows: RowIndex) -> Any:
    if isinstance(values, np.ndarray):
        return values[rows]
    return values.take(rows) if isinstance(rows, np.ndarray) else values


def _to_tensor(values: pa.Array, wanted: Input) -> np.ndarray:
    return to_tensor(_decoded(converted(values, wanted)), wanted)


def _to_doubles(values: pa.Array, wanted: Input) -> np.ndarray:
    typed = _decoded(converted(values, wanted))
    if typed.type != NUMBER:  # even a cast to its own type takes longer than a few rows' trees
        typed = typed.cast(NUMBER, safe=False)
    return typed.to_numpy(zero_copy_only=False)


def _decoded(values: pa.Array) -> pa.Array:
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
