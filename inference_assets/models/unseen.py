"""Count the labels that the models were not trained on, and stop where most of an input's are new.

An encoder that ignores unknown labels hides a column that was spelt anew or read as another type.
This one rule serves `run`, `score` and the Python API.
"""

import math
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import lru_cache, reduce
from operator import itemgetter
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.errors import DataError
from inference_assets.models.inputs.batch import ALL_ROWS, Batch, RowIndex
from inference_assets.models.inputs.binding import Input
from inference_assets.models.inputs.labels import is_among
from inference_assets.models.routes import Route

INPUTS_STABLE = "inputs_stable"

# Fewer rows than this may all hold new labels by chance, as when a caller scores one new customer.
_FEWEST_TO_STOP = 5
_LABELS_COMPARED = 5000
_LONGEST_SHOWN = 80


@dataclass
class UnseenLabels:
    """Each field is keyed by the name of an input."""

    # The rows that hold a label which a member was not trained on.
    counts: Counter[str] = field(default_factory=Counter)
    # The rows that were given to the members which know that input's labels.
    rows: Counter[str] = field(default_factory=Counter)
    # A common such label beside the nearest known one, in words, and the fewest rows that hold it.
    examples: dict[str, tuple[str, int]] = field(default_factory=dict)

    @classmethod
    def total(cls, parts: Iterable["UnseenLabels"]) -> "UnseenLabels":
        total = cls()
        for part in parts:
            total.add(part)
        return total

    def add(self, other: "UnseenLabels") -> None:
        self.counts.update(other.counts)
        self.rows.update(other.rows)
        for name, (words, rows) in other.examples.items():
            own_words, own_rows = self.examples.get(name, (words, 0))
            if words == own_words or rows > own_rows:
                self.examples[name] = words, rows + own_rows * (words == own_words)

    def mostly_unseen(self) -> list[str]:
        """The inputs of which over half the rows hold such labels."""
        return [
            name
            for name, count in self.counts.items()
            if count >= _FEWEST_TO_STOP and 2 * count > self.rows[name] > 0
        ]

    def share(self, name: str) -> float:
        return self.counts[name] / (self.rows[name] or math.inf)

    def describe(self, name: str, quotes: bool = True) -> str:
        """Give the count and, if it `quotes`, one label from each side."""
        count, rows = self.counts[name], self.rows[name]
        sides = f", such as {self.examples[name][0]}" if quotes and name in self.examples else ""
        share = f"{count:,} of {rows:,} rows" if rows else f"{count:,} rows"
        return f"{name!r} has a label that a member never saw in {share}{sides}"

    def warnings(self, quotes: bool = True) -> list[str]:
        return [f"The input {self.describe(name, quotes)}." for name in self.counts]

    def reject_if_most(self, accepted: Collection[str]) -> None:
        """Stop a scoring that has no checks to record the failure: `score`, or the Python API."""
        if INPUTS_STABLE not in accepted and (names := self.mostly_unseen()):
            raise DataError(
                f"The input {'; '.join(map(self.describe, names))}. Spell and type the labels as "
                f"in training, or train the model on them. If they are meant, accept "
                f"{INPUTS_STABLE}: with --accept on the command line, or `accept` in load_ensemble."
            )


def count_unseen(
    batch: Batch,
    applied: Iterable[tuple[Route, RowIndex]],
    inputs: Sequence[Input],
    weights: np.ndarray | None = None,
) -> UnseenLabels:
    """A row counts once for each input. `weights` says how many rows each stands for."""
    found = UnseenLabels()
    masks = defaultdict[str, np.ndarray](lambda: np.zeros((2, len(batch)), bool))
    for name, rows_of_answers, is_unseen in batch.recalled_labels:
        given, unseen = masks[name]
        given[rows_of_answers] = True
        unseen[rows_of_answers] |= is_unseen
    for wanted, rows, values, is_known in _compared(batch, applied, inputs):
        given, unseen = masks[wanted.name]
        given[rows] = True
        if not is_known.false_count:
            continue
        # The value of a booster's category is its code, which a new label does not have.
        values = values if wanted.encoded else batch.column(wanted).take(batch.positions(rows))
        is_new = _is_new(values, is_known)
        unseen[rows] |= is_new.to_numpy(zero_copy_only=False)
        if is_new.true_count and wanted.name not in found.examples:
            found.examples[wanted.name] = _example(values.filter(is_new), wanted)
    for name, both in masks.items():
        given, unseen = map(np.count_nonzero, both) if weights is None else both @ weights
        found.rows[name] = int(given)
        if unseen:
            found.counts[name] = int(unseen)
    return found


def received_labels(batch: Batch, first: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield an input's name, some rows, and whether each one's label was new to a watched encoder.

    What the batch had received before the position `first` is left out.
    """
    for wanted, rows, values in batch.received[first:]:
        with suppress(pa.ArrowException):
            is_new = _is_new(values, _is_known(values, wanted))
            yield wanted.name, batch.positions(rows), is_new.to_numpy(zero_copy_only=False)


def known_to_none(batch: Batch, inputs: Sequence[Input]) -> list[object]:
    """Return the labels of one column that none of its inputs knows, if they all list labels."""
    if not inputs or any(wanted.known_labels is None for wanted in inputs):
        return []
    labels = batch.column(inputs[0])
    known = (_is_known(values, wanted) for wanted, values in batch.typed(inputs, ALL_ROWS).items())
    return list(labels.filter(pc.invert(reduce(pc.or_, known, labels.is_null()))).to_pylist())


def _compared(
    batch: Batch, applied: Iterable[tuple[Route, RowIndex]], inputs: Sequence[Input]
) -> Iterator[tuple[Input, RowIndex, pa.Array, pa.Array]]:
    """Yield an input, some rows, what the model got for them, and whether it knows each value."""
    for route, rows in applied:
        for wanted in (inputs[position] for position in route.labelled):
            # Scoring rejects a value that does not convert, and says why.
            with suppress(DataError, pa.ArrowException):
                for values in batch.typed([wanted], rows).values():
                    yield wanted, rows, values, _is_known(values, wanted)
    for wanted, rows, values in batch.received:
        with suppress(pa.ArrowException):
            yield wanted, rows, values, _is_known(values, wanted)


def _is_known(values: pa.Array, wanted: Input) -> pa.Array:
    return is_among(values, wanted.encoded.array) if wanted.encoded else values.is_valid()


def _is_new(values: pa.Array, is_known: pa.Array) -> pa.Array:
    return pc.invert(pc.or_(is_known, values.is_null(nan_is_null=True)))


def _example(unseen: pa.Array, wanted: Input) -> tuple[str, int]:
    labels, counts = unseen.value_counts().flatten()
    label = labels[commonest := int(counts.to_numpy().argmax())].as_py()
    words = f"{_shown(label)} where it knows {_shown(_nearest(label, wanted))}"
    return words, counts[commonest].as_py()


def _nearest(label: object, wanted: Input) -> object:
    """Of its two neighbours among the sorted known labels, pick the one that is more like it."""
    known, spelling = _by_spelling(wanted), _spelling(label)
    place = bisect_left(known, spelling, key=itemgetter(0))
    neighbours = known[max(0, place - 1) : place + 1]
    return max(neighbours, key=lambda each: SequenceMatcher(None, each[0], spelling).ratio())[1]


@lru_cache(maxsize=256)
def _by_spelling(wanted: Input) -> list[tuple[str, object]]:
    labels = cast(pa.Array, wanted.known_labels)[:_LABELS_COMPARED].to_pylist()
    return sorted(((_spelling(each), each) for each in labels), key=itemgetter(0))


def _spelling(label: object) -> str:
    """Labels that differ only in case, punctuation or leading zeros are most likely the same."""
    return re.sub(r"[\W_]", "", str(label)).casefold().lstrip("0")[:_LONGEST_SHOWN]


def _shown(label: object) -> str:
    """Text keeps its quotes, so that '3' can be told from 3."""
    return repr(label[:_LONGEST_SHOWN]) if isinstance(label, str) else str(label)
