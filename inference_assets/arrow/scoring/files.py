"""Score files or a Delta table once, into one file, in the order of their rows."""

import datetime as dt
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.arrow.frame import arrow_frame
from inference_assets.arrow.scoring.output_file import Guarded, is_csv, writing
from inference_assets.arrow.scoring.tasks import scored_in_order
from inference_assets.arrow.sources.format import ArrowFormat
from inference_assets.config.column_names import ColumnNames
from inference_assets.config.features import PREDICTION, REASON
from inference_assets.cores import usable_cores
from inference_assets.errors import DataError, ModelError, did_you_mean, some_of
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.inputs.names import spelling
from inference_assets.models.inputs.readings import Use, is_reading
from inference_assets.models.pyfunc.probe import reject_batch_dependence
from inference_assets.models.unseen import UnseenLabels
from inference_assets.scoring.curves import check_what_if
from inference_assets.scoring.details import Details
from inference_assets.scoring.probing import output_type
from inference_assets.scoring.task import ScoringTask, record_in

_REASONS_COUNTED = 1000
_REASONS_SHOWN = 5


@dataclass
class Outcome:
    rows: int = 0
    rejected: int = 0
    # For each reason, its rows, and the number of the first.
    reasons: Counter[str] = field(default_factory=Counter)
    first_rows: dict[str, int] = field(default_factory=dict)
    unseen: UnseenLabels = field(default_factory=UnseenLabels)
    absent_inputs: list[str] = field(default_factory=list)
    row_dependent: set[str] = field(default_factory=set)
    guarded: Guarded = field(default_factory=Guarded)

    @property
    def commonest_reasons(self) -> list[str]:
        return [
            f"{count:,} (such as row {self.first_rows[reason]:,}): {reason.rstrip('.')}."
            for reason, count in self.reasons.most_common(_REASONS_SHOWN)
        ]

    def add_rows(self, reasons: pa.Array) -> None:
        for reason, count in map(dict.values, reasons.drop_null().value_counts().to_pylist()):
            self.rejected += count
            if reason not in self.reasons and len(self.reasons) < _REASONS_COUNTED:
                self.first_rows[reason] = self.rows + pc.index(reasons, reason).as_py() + 1
            if reason in self.first_rows:
                self.reasons[reason] += count
        self.rows += len(reasons)


def score_to_file(
    reader: ArrowFormat,
    ensemble: Ensemble,
    output: Path,
    keep: Sequence[str],
    details: Details,
    on_progress: Callable[[int, int], None],
) -> Outcome:
    """A row that cannot be scored stays, with a null prediction."""
    reader.uses, reader.wholes = _uses(ensemble), _wholes(ensemble)
    version = reader.version(today := dt.date.today())
    rows = arrow_frame(reader.open_for_models(today))
    names = [name for name in rows.types if not is_reading(name)]
    binding = ensemble.bind(list(rows.types))
    carried = _carried(names, keep, [PREDICTION, *details.names])
    if lacking := {*reader.lacking()} & {name for each, name in binding.items() if each.required}:
        raise DataError(
            f"Some of the files lack {some_of(sorted(lacking))}, which the models need. Add what "
            "is missing to them, or score only the other files."
        )
    may_be_numbers = [name for name in names if reader.use_of(name) in ("number", "any")]
    if warning := reader.type_warning(rows.select(may_be_numbers), {}):
        raise DataError(warning)
    count = sum(map(len, rows.batches([])))
    dtype = output_type(rows, ensemble, row_count=count)
    if details.std:
        ensemble.check_std(dtype)
    if details.what_if:
        check_what_if(ensemble, details.what_if, binding, names, dtype)
    rows, texts = reader.as_written(rows) if is_csv(output) else (rows, {})
    copied = [texts.get(name, name) for name in carried]
    rows = rows.select([*copied, *binding.values()])
    about = list(rows.types), len(copied), count - 1, ensemble.scoring, dtype
    task, outcome = ScoringTask(ensemble.folder, binding, *about, details=details), Outcome()
    types = dict(zip(carried, rows.types.values(), strict=False))
    schema = pa.schema(types | {PREDICTION: dtype} | details.types_for(dtype))
    tasks = scored_in_order(rows, count, task, ensemble, usable_cores())
    with closing(tasks), writing(output, schema, outcome.guarded) as write:
        on_progress(0, count)
        for *batches, last in tasks:
            *columns, _ = pa.concat_batches(batches).columns
            reasons = columns.pop(len(copied) + list(task.added).index(REASON))
            write(pa.record_batch(columns, names=schema.names))
            outcome.add_rows(reasons)
            record = record_in(last)
            outcome.unseen.add(record.unseen_labels)
            reject_batch_dependence(record.row_dependent, ensemble.accepted)
            outcome.row_dependent.update(record.row_dependent)
            on_progress(outcome.rows, count)
        if outcome.rows != count or replace(reader).version(today) != version:
            raise DataError("The input changed while it was read. Score it again.")
        outcome.unseen.reject_if_most(ensemble.accepted)
        outcome.absent_inputs = ensemble.absent_inputs(binding)
        if outcome.rejected == count > 0:
            raise ModelError(" ".join(["No row could be scored.", *outcome.commonest_reasons]))
    return outcome


def _uses(ensemble: Ensemble) -> dict[str, Use]:
    """Where the models differ about a column, the one that takes it as numbers counts."""
    conditions = (name for route in ensemble.routes for name in route.when)
    taken = [(each.name, each.use) for each in ensemble.bundle.inputs]
    taken.sort(key=lambda pair: (pair[1] == "number", pair[1] != "text"))
    uses: dict[str, Use] = {spelling(name): "text" for name in conditions}
    return uses | {spelling(name): use for name, use in taken}


def _wholes(ensemble: Ensemble) -> frozenset[str]:
    numbers = [each for each in ensemble.bundle.inputs if each.use != "text"]
    others = {spelling(each.name) for each in numbers if each.dtype not in ("integer", "long")}
    return frozenset(spelling(each.name) for each in numbers) - others


def _carried(names: Sequence[str], keep: Sequence[str], added: Sequence[str]) -> list[str]:
    carried = dict.fromkeys(map(ColumnNames(names).resolve, keep or names))
    for name in carried:
        if name not in names:
            remedy = did_you_mean(name, names) or f" Its columns are {some_of(names, 20)}."
            raise DataError(f"--keep: the input has no column {name!r}.{remedy}")
    for name in filter(ColumnNames(carried).__contains__, added):
        raise DataError(f"The input has a column {name!r} already. Name others with --keep.")
    return list(carried)
