"""Score a few rows again in another order and grouping, to see whether their answers change."""

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from inference_assets.errors import InferenceError, ModelError, some_of
from inference_assets.models.inputs.batch import Batch, RowIndex

Parts = Sequence[tuple[RowIndex, Any]]

ROWS_SCORED_ALIKE = "rows_scored_alike"

_ROWS = 8
_ROWS_ALONE = 2
_REPEATS = 4
# Chance cannot change this many of the rows, and then leave them all the same in every repeat.
_TOO_MANY_FOR_CHANCE = 6
# Of the largest number. A library may add up in another order for another size of batch.
_TOLERANCE = 1e-5
_NETWORK_TOLERANCE = 1e-2
_REQUEST_EVENTS = frozenset({"socket.connect", "http.client.send"})


class Requests:
    """Counts the connections and HTTP requests of this process, which Python announces."""

    def __init__(self) -> None:
        self.count = 0

        def hear(event: str, _: object) -> None:
            if event in _REQUEST_EVENTS:
                self.count += 1

        sys.addaudithook(hear)


@cache
def requests_made() -> Requests:
    return Requests()


def depends_on_batch(
    batch: Batch, first: Parts, call: Callable[[RowIndex], Parts], is_network: bool
) -> bool | None:
    """Tell whether a model repeats its answers, and yet changes them with the rows beside them.

    `first` is what `call` gave for the batch. The result is None if that is too few rows to tell.
    """
    scored = np.sort(np.concatenate([np.zeros(0, int), *(batch.positions(r) for r, _ in first)]))
    if len(scored) < 2:
        return None
    rows = scored[np.linspace(len(scored) - 1, 0, min(_ROWS, len(scored))).astype(int)]
    expected = dict(_answers(batch, first, rows))
    tolerance = _NETWORK_TOLERANCE if is_network else _TOLERANCE
    numbers = [abs(x) for x in _leaves(list(expected.values())).values() if isinstance(x, float)]
    margin = tolerance * max(filter(np.isfinite, numbers), default=0.0)

    def changes(before: Parts, after: Parts, compared: np.ndarray) -> int:
        old, new = (dict(_answers(batch, parts, compared)) for parts in (before, after))
        return sum(_differ(old[row], new[row], margin) for row in old.keys() & new.keys())

    def is_random(group: np.ndarray, regrouped: Parts) -> bool:
        """A model that draws labels can repeat a few by chance, so all rows may be tried too."""
        if any(changes(regrouped, call(group), group) for _ in range(_REPEATS)):
            return True
        if changes(first, regrouped, group) >= _TOO_MANY_FOR_CHANCE:
            return False
        calls = ((part, batch.positions(part[0])) for part in first)
        return any(changes([part], call(part[0]), positions) for part, positions in calls)

    for group in (rows, *rows[:_ROWS_ALONE, np.newaxis]):
        with suppress(InferenceError):  # A call that fails says nothing about the answers.
            if changes(first, regrouped := call(group), group):
                return not is_random(group, regrouped)
    return False


def describe_batch_dependence(members: Sequence[str]) -> str:
    return (
        f"The answers of {some_of(members)} change with the other rows of a batch, so its "
        "predictions would depend on how the rows are cut. Look for a sort or a join that loses "
        "the index, or a statistic of the batch, and log the model again."
    )


def reject_batch_dependence(members: Sequence[str], accepted: Collection[str]) -> None:
    """Stop a scoring that has no checks to record the failure: `score`, or the Python API."""
    if members and ROWS_SCORED_ALIKE not in accepted:
        raise ModelError(
            f"{describe_batch_dependence(members)} If that is meant, accept {ROWS_SCORED_ALIKE}: "
            "with --accept on the command line, or `accept` in load_ensemble."
        )


def _answers(batch: Batch, parts: Parts, wanted: np.ndarray) -> Iterator[tuple[int, Any]]:
    for rows, values in parts:
        positions = batch.positions(rows)
        places = np.flatnonzero(np.isin(positions, wanted))
        yield from zip(positions[places], pa.array(values).take(places).to_pylist(), strict=True)


def _leaves(value: Any, path: tuple[Any, ...] = ()) -> dict[tuple[Any, ...], Any]:
    if not isinstance(value, dict | list):
        return {} if value is None else {path: value}
    inner = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, each in inner for at, leaf in _leaves(each, (*path, key)).items()}


def _differ(one: Any, other: Any, margin: float) -> bool:
    def are_equal(a: Any, b: Any) -> bool:
        if isinstance(a, float) and isinstance(b, float):
            return bool(np.isclose(a, b, rtol=0, atol=margin, equal_nan=True))
        return bool(a == b)

    ones, others = _leaves(one), _leaves(other)
    return ones.keys() != others.keys() or not all(are_equal(ones[at], others[at]) for at in ones)
