"""From the values of the members that apply to a row, the row's one value."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.errors import ModelError
from inference_assets.models.inputs.batch import ALL_ROWS, RowIndex
from inference_assets.models.members import Members
from inference_assets.models.pyfunc.output_types import common_type, conform, nan_as_null
from inference_assets.models.routes import Route

Applied = list[tuple[Route, RowIndex]]
Shape = tuple[int, ...]

_TALLIES_A_BLOCK = 1_000_000
# Weights are counted in billionths, so that 0.1 and 0.2 tie with 0.3 in any order.
_UNITS_A_VOTE = 1e9


def weighted(members: Members, applied: Applied, shape: Shape, exact: bool) -> np.ndarray:
    total, weight = np.zeros((count := len(members.batch), *shape)), np.zeros(count)
    for route, rows in applied:
        total[rows] += members.weighted_sum(route, rows, shape, exact)
        weight[rows] += route.total_weight
    return total if members.bundle.manifest.combine == "sum" else (total.T / weight).T


def median(members: Members, applied: Applied, shape: Shape, exact: bool) -> np.ndarray:
    counts = np.zeros(len(members.batch), np.int64)
    for route, rows in applied:
        counts[rows] += len(route.packed) + len(route.native)
    # A row's results fill its line from the left; the padding sorts after every number.
    lines = np.full((len(counts), max(counts.max(), 1), *shape), np.inf)
    filled, every_row = np.zeros_like(counts), np.arange(len(counts))
    for route, rows in applied:
        for _, result in members.numbers(route, rows, shape, exact):
            lines[every_row[rows], filled[rows]] = result
            filled[rows] += 1
    lines.sort(axis=1)
    middle = (lines[every_row, (counts - 1) // 2] + lines[every_row, counts // 2]) / 2
    return np.where(np.isnan(lines[:, -1]), np.nan, middle)


def kept(members: Members, applied: Applied, dtype: pa.DataType | None) -> pa.Array:
    """Each row has one member, whose output is the value."""
    given = (own for route, rows in applied for _, own in members.columns(route, rows, dtype))
    return joined([part for own in given for part in own], len(members.batch), dtype)


def joined(
    parts: list[tuple[RowIndex, pa.Array]], count: int, dtype: pa.DataType | None
) -> pa.Array:
    """Put each part's values at its rows, in a column that is null at all the others."""
    dtype = dtype or common_type([column for _, column in parts], [])
    if len(parts) == 1 and parts[0][0] is ALL_ROWS:
        return conform(parts[0][1], dtype)
    every_row = np.arange(count)
    places, taken = np.full(len(every_row), -1), 0
    for rows, column in parts:
        places[rows], taken = taken + every_row[: len(column)], taken + len(column)
    columns = [pa.nulls(0, dtype), *(conform(column, dtype) for _, column in parts)]
    return pa.concat_arrays(columns).take(pa.array(places, mask=places < 0))


def voted(members: Members, applied: Applied, dtype: pa.DataType | None) -> pa.Array:
    """The label with most weight, and of equals the first in sorted order. A null abstains."""
    ballots = [each for route, rows in applied for each in members.columns(route, rows, dtype)]
    columns = [column for _, parts in ballots for _, column in parts]
    others = [each for each in columns if each.type != pa.bool_()]  # beside them, True is 1
    if pa.types.is_nested(dtype := dtype or common_type(others or columns, [])):
        raise ModelError(f"A vote takes one label a member, but they return {dtype}.")
    every = pa.chunked_array([conform(column, dtype) for column in columns], dtype)
    if every.null_count == len(every):
        return pa.nulls(len(members.batch), dtype)
    labels = nan_as_null(pc.unique(every)).drop_null().sort()
    codes, abstains = iter(every.chunks), len(labels)
    lines = np.full((len(ballots), len(members.batch)), abstains, np.int32)
    for line, (_, parts) in zip(lines, ballots, strict=True):
        for rows, _ in parts:
            line[rows] = pc.index_in(next(codes), labels).fill_null(abstains).to_numpy()
    weights = np.array([members.bundle.manifest.models[member].weight for member, _ in ballots])
    winners = _winners(lines, np.round(weights * _UNITS_A_VOTE).clip(1), abstains)
    return labels.take(pa.array(winners, mask=winners == abstains))


def _winners(lines: np.ndarray, weights: np.ndarray, abstains: int) -> np.ndarray:
    size, found = max(1, _TALLIES_A_BLOCK // (abstains + 1)), []
    for first in range(0, lines.shape[1], size):
        block = lines[:, first : first + size]
        tallies, rows = np.zeros((block.shape[1], abstains + 1)), np.arange(block.shape[1])
        for weight, codes in zip(weights, block, strict=True):
            tallies[rows, codes] += weight
        tallies[:, abstains] = 0.5  # less than any vote
        found.append(tallies.argmax(axis=1))
    return np.concatenate(found)
