"""Count the labels that the models were not trained on, and stop where most of an input's are new.

An encoder that ignores unknown labels hides a column that was spelt anew or read as another type.
This one rule serves `run`, `score` and the Python API.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.errors import DataError
from inference_assets.models.inputs.batch import ALL_ROWS, Batch, Rows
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
    # One such label as Python writes it, with the position of its input in the bundle.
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
        self.examples = other.examples | self.examples

    def mostly_unseen(self) -> list[str]:
        """The inputs of which over half the rows hold such labels."""
        return [
            name
            for name, count in self.counts.items()
            if count >= _FEWEST_TO_STOP and 2 * count > self.rows[name] > 0
        ]

    def describe(self, name: str, inputs: Sequence[Input] = ()) -> str:
        """Give the count and, with the bundle's `inputs`, one label from each side."""
        count, rows, sides = self.counts[name], self.rows[name], ""
        if inputs and name in self.examples:
            label, position = self.examples[name]
            sides = f", such as {label} where it knows {_nearest(label, inputs[position])}"
        share = f"{count:,} of {rows:,} rows" if rows else f"{count:,} rows"
        verb = "has" if count == 1 else "have"
        return f"{share} {verb} a value of {name!r} that a member was not trained on{sides}."

    def describe_failure(self, name: str, inputs: Sequence[Input] = ()) -> str:
        return (
            f"{self.describe(name, inputs)} Spell and type the labels as in training, or train "
            "the model on the new ones."
        )

    def warnings(self, inputs: Sequence[Input] = ()) -> list[str]:
        return [self.describe(name, inputs) for name in self.counts]

    def reject_if_most(self, inputs: Sequence[Input], accepted: Collection[str]) -> None:
        """Stop a scoring that has no checks to record the failure: `score`, or the Python API."""
        if INPUTS_STABLE not in accepted and (names := self.mostly_unseen()):
            raise DataError(
                f"{' '.join(self.describe_failure(name, inputs) for name in names)} If that is "
                f"meant, accept {INPUTS_STABLE}: with --accept on the command line, or `accept` in "
                "load_ensemble."
            )


def count_unseen(
    batch: Batch,
    applied: Iterable[tuple[Route, Rows]],
    inputs: Sequence[Input],
    weights: np.ndarray | None = None,
) -> UnseenLabels:
    """A row counts once for each input. `weights` says how many rows each stands for."""
    found, masks = UnseenLabels(), dict[str, np.ndarray]()
    for route, rows in applied:
        for position in route.labelled:
            if (wanted := inputs[position]) not in batch.binding:
                continue
            if wanted.name not in masks:
                masks[wanted.name] = np.zeros((2, len(batch)), bool)
            given, unseen = masks[wanted.name]
            given[rows] = True
            if len(own := _unseen_rows(batch, wanted, rows)):
                unseen[own] = True
                if wanted.name not in found.examples:
                    found.examples[wanted.name] = _commonest(batch, wanted, own), position
    for name, both in masks.items():
        given, unseen = np.count_nonzero(both, axis=1) if weights is None else both @ weights
        found.rows[name] = int(given)
        if unseen:
            found.counts[name] = int(unseen)
    return found


def _unseen_rows(batch: Batch, wanted: Input, rows: Rows) -> np.ndarray:
    """The positions in the batch, among `rows`, of the values that the model does not know."""
    try:
        typed = batch.typed([wanted], rows)[wanted]
        # A category of LightGBM or XGBoost comes as its code, which is null for a new label.
        is_known = is_among(typed, wanted.encoded.array) if wanted.encoded else typed.is_valid()
    except (DataError, pa.ArrowException):  # Scoring rejects such a value, and says why.
        return np.zeros(0, int)
    if not is_known.false_count:
        return np.zeros(0, int)
    column = batch.column(wanted)
    column = column if rows is ALL_ROWS else column.take(rows)
    is_missing = pc.or_(column.is_null(nan_is_null=True), _is_null(typed, wanted))
    return batch.positions(rows)[~pc.or_(is_known, is_missing).to_numpy(zero_copy_only=False)]


def _is_null(typed: pa.Array, wanted: Input) -> pa.Array | bool:
    return typed.is_null() if wanted.encoded else False


def _commonest(batch: Batch, wanted: Input, rows: np.ndarray) -> str:
    values = (
        batch.typed([wanted], rows)[wanted] if wanted.encoded else batch.column(wanted).take(rows)
    )
    labels, counts = values.value_counts().flatten()
    return _shown(labels[int(counts.to_numpy().argmax())].as_py())


def _nearest(label: str, wanted: Input) -> str:
    known = wanted.known_labels
    shown = map(_shown, known[:_LABELS_COMPARED].to_pylist() if known is not None else ())
    by_folded = {each.casefold(): each for each in shown}
    return by_folded[get_close_matches(label.casefold(), by_folded, n=1, cutoff=0)[0]]


def _shown(label: object) -> str:
    """Text keeps its quotes, so that '3' can be told from 3."""
    return repr(label[:_LONGEST_SHOWN]) if isinstance(label, str) else str(label)
