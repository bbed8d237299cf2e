"""Score each row at every value of a grid, which gives a curve a row.

The crossed rows go through `BatchScorer.score` a block at a time, so every rule of routing and
combining holds for them. They only hold the columns that something other than the kernel reads.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from inference_assets.errors import ConfigError, DataError, did_you_mean, first_line
from inference_assets.models.answers.curves import StoredCurves
from inference_assets.models.batch_scorer import BatchScorer
from inference_assets.models.faults import NO_MEMBER, Faults
from inference_assets.models.inputs.batch import ALL_ROWS, Batch
from inference_assets.models.inputs.binding import Input, input_columns
from inference_assets.models.inputs.crossed import CrossedBatch, Crossing
from inference_assets.models.output import covered_by
from inference_assets.models.parallel import ROWS_A_BATCH
from inference_assets.models.pyfunc.finite import NOT_FINITE
from inference_assets.models.pyfunc.output_types import NUMBER, conform, is_number
from inference_assets.models.unseen import UnseenLabels, count_unseen
from inference_assets.trees.layout import MOST_CURVE_VALUES

# A block's crossed rows, where each costs only the few numbers of a running sum.
_SUMS_A_BLOCK = 2**19
_BYTES_A_BLOCK = 2**25


@dataclass
class Curves:
    # Rows by values, in the grid's own order. NaN where no member applies.
    values: np.ndarray
    unseen_labels: UnseenLabels = field(default_factory=UnseenLabels)
    row_dependent: list[str] = field(default_factory=list)


def check_columns_and_type(
    crossing: Crossing, columns: Sequence[str], prediction_type: pa.DataType | None
) -> None:
    for name in (name for name in crossing.varied if name not in columns):
        raise DataError(
            f"what_if varies the column {name!r}, which the features lack."
            f"{did_you_mean(name, columns)} Name one of their columns."
        )
    _check_is_one_number(prediction_type)


def check_grid(crossing: Crossing, binding: dict[Input, str]) -> None:
    """Refuse what a model's input cannot hold, for which scoring would blame the source."""
    grid = crossing.sorted_grid
    for name in crossing.varied:
        readers = {each: own for each, own in binding.items() if own == name}
        if crossing.is_scaled:
            takes_integers = any(each.dtype in ("integer", "long") for each in readers)
            if takes_integers and (grid.to_numpy() % 1).any():
                raise ConfigError(
                    f"A model's signature takes {name!r} as whole numbers, and `times` would make "
                    "fractions of them. List its `values` instead, or log the model with that "
                    "column as doubles."
                )
            continue
        try:
            Batch(pa.record_batch([grid], [name]), readers).typed(list(readers), ALL_ROWS)
        except DataError as error:
            raise ConfigError(
                f"A model cannot take one of the values that what_if gives {name!r}: "
                f"{first_line(error.__cause__ or error)}. Correct the grid."
            ) from error


def draw_curves(
    ensemble: BatchScorer,
    crossing: Crossing,
    batch: Batch,
    faults: Faults | None = None,
    dtype: pa.DataType | None = None,
) -> Curves:
    """Return the rows' curves. Without `faults`, this raises if a member fails on any row.

    `faults` are those of the batch, which was just scored. Only the rows that got a prediction are
    crossed, and those whose curve fails are rejected there.
    """
    values = len(crossing.order)
    curves = Curves(np.full((len(batch), values), np.nan))
    sound, crossed_faults = np.arange(len(batch)), None
    if faults is not None:
        applied = ensemble.outputs[0].applied(ensemble.router(batch))
        sound = np.flatnonzero(covered_by(applied, len(batch)) & ~faults.failed)
        crossed_faults = faults.for_curves(values)
    items = batch if len(sound) == len(batch) else Batch(batch.rows.take(sound), batch.binding)
    answers = _answers_at_any_value(ensemble, crossing, batch)
    stored = {member: StoredCurves(own, values) for member, own in batch.curve_answers.items()}
    for rows, grid, crossed in _crossed_blocks(ensemble, crossing, items):
        crossed.answers = {
            **{member: own.take(np.tile(sound[rows], len(grid))) for member, own in answers},
            **{member: own.at(sound[rows], grid) for member, own in stored.items()},
        }
        scores = ensemble.score(crossed, crossed_faults, dtype)
        lines = _as_lines(scores.values, len(grid))
        curves.values[rows if items is batch else sound[rows, np.newaxis], grid] = lines.T
        curves.unseen_labels.add(scores.unseen_labels)
        curves.row_dependent = scores.row_dependent
        if faults is not None and crossed_faults is not None:
            for failed, reason in _failed_points(crossed_faults, scores.covered, lines):
                is_failed = failed.reshape(lines.shape).any(axis=0)
                faults.reject(sound[rows][is_failed], f"at a value of what_if, {reason}")
        elif isinstance(crossed, CrossedBatch):
            curves.unseen_labels.add(_unseen_among_items(ensemble, crossed))
    return curves


def curves_of_piece(
    crossing: Crossing, binding: dict[Input, str], ensemble: BatchScorer, table: pa.Table
) -> list[Curves]:
    batches = table.to_batches(ROWS_A_BATCH)
    return [draw_curves(ensemble, crossing, Batch(rows, binding)) for rows in batches]


def _answers_at_any_value(
    ensemble: BatchScorer, crossing: Crossing, batch: Batch
) -> list[tuple[int, pa.StructArray]]:
    """Return the rows' stored answers of the members that read no varied column."""
    bundle = ensemble.bundle
    varied = {wanted for wanted, name in batch.binding.items() if name in crossing.varied}
    return [
        (member, answers)
        for member, answers in batch.answers.items()
        if varied.isdisjoint(bundle.inputs[at] for at in bundle.runners[member].inputs)
    ]


def _crossed_blocks(
    ensemble: BatchScorer, crossing: Crossing, items: Batch
) -> Iterator[tuple[slice, np.ndarray, Batch]]:
    """Yield some items, the places of some values in the grid, and the rows that they make."""
    routing = ensemble.routing(items.binding)
    # If a varied column chooses the members, an item's values may go to different ones. The kernel
    # then cannot share work among them, so they are scored as ordinary rows.
    changes_members = not set(crossing.varied).isdisjoint(input_columns(routing))
    # The kernel reads the other inputs from the items, so narrow crossed rows leave them out.
    is_narrow = ensemble.is_on_kernel and not changes_members
    columns = set(routing.values() if is_narrow else items.rows.schema.names)
    size = _rows_a_block(ensemble, items.rows.select(list(columns)), is_narrow)
    # A long grid is cut into equal parts, so that the last one is not left with a value or two.
    parts = [
        part
        for group in crossing.groups(items.rows.schema)
        for part in np.array_split(group, math.ceil(len(group) / min(size, MOST_CURVE_VALUES)))
    ]
    items_a_block = size // max(map(len, parts))
    for first in range(0, len(items), items_a_block):
        rows = slice(first, first + items_a_block)
        some = Batch(items.rows[rows], items.binding)
        for part in parts:
            crossed = crossing.cross(some, part, columns)
            if not changes_members:
                crossed = CrossedBatch(crossed, some, crossing.varied, len(part))
            yield rows, crossing.order[part], crossed


def _rows_a_block(ensemble: BatchScorer, copied: pa.RecordBatch, is_narrow: bool) -> int:
    bundle = ensemble.bundle
    is_a_sum = bundle.manifest.combine != "median" and all(r.is_plain for r in bundle.runners)
    most = _SUMS_A_BLOCK if is_narrow and is_a_sum else ensemble.batch_size or ROWS_A_BATCH
    return max(1, min(most, _BYTES_A_BLOCK * len(copied) // max(1, copied.nbytes)))


def _as_lines(predictions: pa.Array, values: int) -> np.ndarray:
    """Return a block's predictions as values by items."""
    if pa.types.is_list(predictions.type):
        with suppress(TypeError):  # `predict` too takes a list of one number for that number.
            predictions = conform(predictions, NUMBER)
    _check_is_one_number(predictions.type)
    numbers: np.ndarray = predictions.cast(NUMBER, safe=False).to_numpy(zero_copy_only=False)
    return numbers.reshape(values, -1)


def _failed_points(
    faults: Faults, covered: np.ndarray, predictions: np.ndarray
) -> Iterator[tuple[np.ndarray, str]]:
    """Yield masks of a block's crossed rows that have no sound prediction, each with its reason."""
    for code, reason in enumerate(faults.reasons):
        yield faults.failed & (faults.codes == code), reason
    yield ~covered, NO_MEMBER
    yield ~np.isfinite(predictions), NOT_FINITE


def _unseen_among_items(ensemble: BatchScorer, crossed: CrossedBatch) -> UnseenLabels:
    """Count the unseen labels of the columns that the crossed rows left out."""
    items = crossed.items
    applied = ensemble.outputs[0].applied(ensemble.router(items))
    counted = set(input_columns(crossed.binding))
    left_out = {each: name for each, name in items.binding.items() if name not in counted}
    weights = np.full(len(items), crossed.values)
    return count_unseen(Batch(items.rows, left_out), applied, ensemble.bundle.inputs, weights)


def _check_is_one_number(dtype: pa.DataType | None) -> None:
    if dtype is not None and not (is_number(dtype) or pa.types.is_null(dtype)):
        gives = "several values a row" if pa.types.is_nested(dtype) else dtype
        raise ConfigError(
            f"what_if needs a prediction that is one number, and this ensemble gives {gives}. "
            "Give the output that you want curves of an ensemble of its own."
        )
