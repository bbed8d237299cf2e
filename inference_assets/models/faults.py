"""Find the rows that a member cannot score, so that their batch-mates still are."""

import re
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

import numpy as np
import pyarrow as pa

from inference_assets.config.secrets import Secrets
from inference_assets.errors import DataError, ModelError, PredictError
from inference_assets.models.inputs.batch import RowIndex

T = TypeVar("T")

NO_MEMBER = "no member applies to this row"

_ROW_ERRORS = (PredictError, DataError)
_LONGEST_REASON = 500
# A shorter value, such as 1 or nan, is more likely to be a word of the message itself.
_SHORTEST_VALUE = 4
# Finding a bad row takes several calls. This many are always looked for, so that a small run can
# report them all; a member that has failed on that many, drawn at random, is taken to be broken.
_ALWAYS_SOUGHT = 100
# Unless it has been given only a few rows, which may be a bad corner of the table.
_BAD_CORNER_ROWS = 10_000


class Faults:
    """The bad rows of each batch of a task. A run with over `tolerated` cannot be published."""

    def __init__(self, tolerated: int, copies: int = 1, all_may_fail: bool = False) -> None:
        """A row that is crossed with a grid comes in several `copies`, which may all fail.

        With `all_may_fail`, a member is not taken to be broken because it works on no row.
        """
        self._tolerated, self._copies, self._all_may_fail = tolerated, copies, all_may_fail
        self._of_curves: Faults | None = None
        self._working: set[str] = set()
        self._given, self._raised = Counter[str](), Counter[str]()
        self.begin(0)

    def begin(self, rows: int, values: pa.RecordBatch | None = None) -> None:
        self._values = values
        self.failed = np.zeros(rows, bool)
        # Positions in `reasons`, where `failed`.
        self.codes = np.zeros(rows, np.int32)
        self.reasons: list[str] = []

    def for_curves(self, values: int) -> "Faults":
        """Return the faults of the task's crossed rows, which are numbered apart from its own."""
        self._of_curves = self._of_curves or Faults(self._tolerated, values, self._all_may_fail)
        return self._of_curves

    def reject(self, rows: np.ndarray, reason: str) -> None:
        """A row keeps its first reason. `rows` is a mask or positions."""
        positions = np.flatnonzero(rows) if rows.dtype == bool else rows
        if len(new := positions[~self.failed[positions]]):
            self.failed[new], self.codes[new] = True, len(self.reasons)
            # The reason is stored in a table, and a model's error may quote its service's key.
            self.reasons.append(self._secrets.mask(reason)[:_LONGEST_REASON])

    def isolate(
        self, name: str, call: Callable[[RowIndex], np.ndarray], rows: RowIndex
    ) -> np.ndarray:
        """What `call` gives for the rows, with NaN for those that fail now or failed before."""
        values = np.full(len(self.failed), np.nan)
        for part, result in self.results(name, lambda part: (part, call(part)), rows):
            values[part] = result
        return values[rows]

    def results(self, name: str, call: Callable[[RowIndex], T], rows: RowIndex) -> list[T]:
        """What `call` gives for parts that together hold every row on which it works."""
        positions = np.arange(len(self.failed))[rows]
        sound, found = positions[~self.failed[rows]], []
        if len(sound) == len(positions) > 1:
            with suppress(*_ROW_ERRORS):
                whole = call(rows)
                self._working.add(name)
                return [whole]
            pending = _halves(sound)
        else:
            pending = [sound] if len(sound) else []
        self._given[name] += len(sound)
        while pending:
            part = pending.pop()
            try:
                found.append(call(part))
                self._working.add(name)
            except _ROW_ERRORS as error:
                if len(part) > 1:
                    pending += _halves(part)
                else:
                    self.reject(part, str(error))
                    self._give_up_if_hopeless(name, error, int(part[0]))
        return found

    @cached_property
    def _secrets(self) -> Secrets:
        return Secrets.of()

    def _give_up_if_hopeless(self, name: str, error: Exception, row: int) -> None:
        self._raised[name] += 1
        many = not self._all_may_fail and self._given[name] > min(self._tolerated, _BAD_CORNER_ROWS)
        if name not in self._working and self._raised[name] >= _ALWAYS_SOUGHT and many:
            verdict = "Every row that was tried failed."
        elif self._raised.total() > max(self._tolerated * self._copies, _ALWAYS_SOUGHT):
            verdict = (
                f"More rows failed than the {self._tolerated:,} that quality.max_rejected_share "
                "allows, so nothing was published."
            )
        else:
            return
        # Dagster stores this error and its causes, and must not hold a person's values.
        values = self._values.slice(row, 1).to_pylist()[0] if self._values else {}
        causes = "".join(traceback.format_exception(error))
        cause = error if _with_names_for_values(causes, values) == causes else None
        raise ModelError(f"{verdict} {_with_names_for_values(str(error), values)}") from cause


def _halves(positions: np.ndarray) -> list[np.ndarray]:
    """Split rows at random, but in the same way on every run, and keep their order.

    The first rows to be tried alone decide whether a member is broken, so they must be a fair
    sample. Bad rows often lie side by side, or recur at a fixed step.
    """
    shuffled = np.random.default_rng(len(positions)).permutation(positions)
    return [np.sort(half) for half in np.array_split(shuffled, 2)]


def _with_names_for_values(text: str, row: dict[str, object]) -> str:
    """Put each column's name where the text quotes the row's value of it."""
    for column, value in sorted(row.items(), key=lambda item: -len(str(item[1]))):
        if value is not None and len(spelling := str(value)) >= _SHORTEST_VALUE:
            parts = re.split(rf"(?<!\w){re.escape(spelling)}(?!\w)", text)
            text = f"<{column}>".join(parts)
    return text
