"""Each member's values for a route's rows, whether the kernel or pyfunc runs it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa

from inference_assets.models.answers.encoding import encoded
from inference_assets.models.answers.replaying import replayed
from inference_assets.models.bundle.contents import Bundle
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import Batch, RowIndex
from inference_assets.models.inputs.crossed import predict_distinct
from inference_assets.models.packed import PackedMembers
from inference_assets.models.pyfunc.finite import NOT_FINITE, UNSOUND_FIELD, unsound_rows
from inference_assets.models.pyfunc.native import NativeMembers
from inference_assets.models.pyfunc.outputs import as_column, as_numbers
from inference_assets.models.pyfunc.probabilities import probabilities
from inference_assets.models.routes import Route

if TYPE_CHECKING:
    from inference_assets.trees.packed import Observer

T = TypeVar("T")

_NO_ROWS = np.zeros(0, int)


@dataclass(frozen=True)
class Members:
    """On one batch. With `faults`, a row that a member fails on is recorded, and does not raise."""

    bundle: Bundle
    packed: PackedMembers
    native: NativeMembers
    batch: Batch
    faults: Faults | None
    # It sees the numbers of each member, for its route's rows, on their way to being combined.
    observe: "Observer | None" = None

    def numbers(
        self, route: Route, rows: RowIndex, shape: tuple[int, ...], exact: bool
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Each row has `shape`, and NaN if it fails."""

        def convert(member: int, output: Any, count: int, uri: str) -> np.ndarray:
            return as_numbers(output, count, uri, exact, shape)

        for member, parts in self._converted(route, rows, convert, _as_one_line):
            if len(parts) == 1 and parts[0][0] is rows:
                values = parts[0][1]
            else:
                whole = np.full((len(self.batch), *shape), np.nan)
                for part, numbers in parts:
                    whole[part] = numbers
                values = whole[rows]
            if self.observe:
                self.observe(member, slice(None), values)
            yield member, values

    def weighted_sum(
        self, route: Route, rows: RowIndex, shape: tuple[int, ...], exact: bool
    ) -> Any:
        runners, models, total = self.bundle.runners, self.bundle.manifest.models, 0.0
        if plain := tuple(member for member in route.packed if runners[member].is_plain):
            total += self.packed.weighted_sum(self.batch, plain, rows, self.faults, self.observe)
            route = replace(route, packed=tuple(m for m in route.packed if runners[m].head))
        for member, values in self.numbers(route, rows, shape, exact):
            total += models[member].weight * values
        return total

    def columns(
        self, route: Route, rows: RowIndex, dtype: pa.DataType | None
    ) -> Iterator[tuple[int, list[tuple[RowIndex, pa.Array]]]]:
        """The outputs as each member gives them, in parts, without the rows that fail."""

        def convert(member: int, output: Any, count: int, uri: str) -> tuple[pa.Array, np.ndarray]:
            column = as_column(output, count, uri, dtype)
            if self.faults is None or dtype is None:
                return column, _NO_ROWS
            return column, unsound_rows(
                output, column, self.bundle.runners[member].optional_outputs
            )

        for member, parts in self._converted(route, rows, convert, itemgetter(0)):
            for part, (column, unsound) in parts:
                if self.faults is not None:
                    reason = UNSOUND_FIELD if pa.types.is_struct(column.type) else NOT_FINITE
                    self.faults.reject(self.batch.positions(part)[unsound], reason)
            yield member, [(part, column) for part, (column, _) in parts]

    def answers(self, route: Route, rows: RowIndex) -> list[tuple[RowIndex, pa.Array]]:
        """Call a route's one member, and return its outputs as they are stored, in parts."""

        def convert(member: int, output: Any, count: int, uri: str) -> tuple[pa.Array, pa.Array]:
            column = as_column(output, count, uri, dtype=None)
            return column, encoded(output, column, uri)

        [(_, parts)] = self._converted(route, rows, convert, itemgetter(0))
        return [(part, answers) for part, (_, answers) in parts]

    def _converted(
        self,
        route: Route,
        rows: RowIndex,
        convert: Callable[[int, Any, int, str], T],
        values_of: Callable[[T], Any],
    ) -> Iterator[tuple[int, list[tuple[RowIndex, T]]]]:
        """Yield what `convert` makes of each member's outputs, and keep the wanted answers."""
        kept = self.batch.kept_answers

        def with_answers(member: int, output: Any, count: int, uri: str) -> tuple[T, pa.Array]:
            converted, answers = convert(member, output, count, uri), None
            if member in kept:
                with suppress(Exception):  # A challenger then asks for itself.
                    answers = encoded(output, as_column(output, count, uri, dtype=None), uri)
            return converted, answers

        for member, parts in self._outputs(route, rows, with_answers, lambda p: values_of(p[0])):
            if member in kept:
                kept[member].extend((part, own) for part, (_, own) in parts if own is not None)
            yield member, [(part, converted) for part, (converted, _) in parts]

    def _outputs(
        self,
        route: Route,
        rows: RowIndex,
        convert: Callable[[int, Any, int, str], T],
        values_of: Callable[[T], Any],
    ) -> Iterator[tuple[int, list[tuple[RowIndex, T]]]]:
        def read(member: int, output: Any, count: int, uri: str) -> T:
            columns = self.bundle.runners[member].class_columns
            return convert(member, probabilities(output, columns, uri), count, uri)

        def call(member: int, part: RowIndex) -> list[tuple[RowIndex, T]]:
            about = self.batch, member, part, self.faults
            return self.native.predicted(*about, partial(read, member), values_of)

        answered = self.batch.answers
        packed = tuple(member for member in route.packed if member not in answered)
        originals = [*(member for member in route.packed if member in answered), *route.native]
        for member, parts in self.packed.outputs(self.batch, packed, rows, self.faults):
            if parts is None:
                originals.append(member)
                continue
            uri = self.bundle.manifest.models[member].uri
            yield member, [(part, read(member, each, len(each), uri)) for part, each in parts]
        for member in originals:
            found, unanswered = self._replayed(member, rows, partial(convert, member))
            if unanswered is not None:
                inputs = (self.bundle.inputs[at] for at in self.bundle.runners[member].inputs)
                found += predict_distinct(partial(call, member), inputs, self.batch, unanswered)
            yield member, found

    def _replayed(
        self, member: int, rows: RowIndex, convert: Callable[[Any, int, str], T]
    ) -> tuple[list[tuple[RowIndex, T]], RowIndex | None]:
        """Return the parts that stored answers give, and any rows that are left to be asked."""
        if (answers := self.batch.answers.get(member)) is None:
            return [], rows
        uri = self.bundle.manifest.models[member].label
        if answers.field("depends_on_batch").true_count:
            self.native.probed[uri] = True
        positions, has_answer = self.batch.positions(rows), answers.is_valid().to_numpy(False)[rows]
        if has_answer.all():
            return replayed(answers, self.batch, rows, uri, self.faults, convert), None
        found = replayed(answers, self.batch, positions[has_answer], uri, self.faults, convert)
        return found, positions[~has_answer]


def _as_one_line(numbers: np.ndarray) -> Any:
    return numbers if numbers.ndim == 1 else as_column(numbers, len(numbers), "", None)
