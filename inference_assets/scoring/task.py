"""The body of a scoring task. It runs in a worker of Spark's or of ours, or on a thread."""

import json
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from inference_assets.config.ensemble import Member
from inference_assets.config.features import PREDICTION, REASON
from inference_assets.config.scoring import Scoring
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.binding import Input, input_columns
from inference_assets.models.kept_sums import KeptSums
from inference_assets.models.pyfunc.probe import reject_batch_dependence
from inference_assets.scoring.challengers import InlineChallenger, challenger_columns
from inference_assets.scoring.details import Details
from inference_assets.scoring.gpu_use import gpu_readings
from inference_assets.scoring.input_sample import INPUT_SAMPLE, InputSampler
from inference_assets.scoring.lookups import Lookup, attached_answers, attached_curves
from inference_assets.scoring.records import Meter, TaskRecord
from inference_assets.scoring.sharing import SHARED_ANSWERS, SHARED_TYPE, shared_answers
from inference_assets.scoring.verdicts import verdicts
from inference_assets.scoring.worker import freeze_heap, task_ensemble, task_gpu, watched_on_spark

TASK_RECORD = "_task_record"
# The columns that every audited task adds to those it copies.
ADDED = (PREDICTION, REASON, TASK_RECORD)


@dataclass(frozen=True)
class Overrides:
    """What `diagnose` changes in a task."""

    # Everything but the members is done, and every prediction is null.
    is_trivial: bool = False
    threads: int | None = None
    batch_size: int | None = None
    watches_gpu: bool = False


@dataclass(frozen=True)
class ScoringTask:
    folder: Path
    binding: dict[Input, str]
    # The names of a batch's columns, and how many of the first are copied to the output.
    columns: list[str]
    copied: int
    # The most bad rows that the run could publish with. With None, the first one raises.
    tolerated: int | None
    scoring: Scoring
    output: pa.DataType
    overrides: Overrides = Overrides()
    # Those of the config, whose coverage of the rows goes into the record.
    members: Sequence[Member] = ()
    # Finds the bundle, where the worker cannot see the folder.
    shipped: Callable[[], Path] | None = None
    details: Details = field(default_factory=Details)
    challengers: Sequence[InlineChallenger] = ()
    # These say how the last columns of a batch hold the answers of members that are not called.
    lookups: Sequence[Lookup] = ()
    # The members whose answers go into the output, for challengers that have their own pass.
    shared: Lookup | None = None
    # The product's rows in all its tasks, if the record is to have a sample of their inputs.
    product_rows: int = 0
    # The checks whose failure does not stop `predictions`.
    accepted: frozenset[str] = frozenset()
    # The inputs whose unseen labels were judged over all the rows, so that no task judges its own.
    judged_inputs: frozenset[str] = frozenset()

    @property
    def added(self) -> dict[str, pa.DataType]:
        """The columns of `run`, after the copied ones."""
        types = {PREDICTION: self.output, REASON: pa.string()} | self.details.types_for(self.output)
        for position, challenger in enumerate(self.challengers):
            types |= zip(
                challenger_columns(position), (challenger.output, pa.string()), strict=True
            )
        types |= {SHARED_ANSWERS: SHARED_TYPE} if self.shared else {}
        return types | {TASK_RECORD: pa.string()}

    def predictions(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Yield the copied columns, the prediction and its details."""
        added = enumerate(self.added, self.copied)
        wanted = [at for at, name in added if name not in (REASON, TASK_RECORD)]
        for output in self.audited(batches):
            if output.column(-1).null_count:
                yield _numbered([*map(output.column, [*range(self.copied), *wanted])])
            else:
                self._judge(record_in(output))

    def _judge(self, record: TaskRecord) -> None:
        reject_batch_dependence(record.row_dependent, self.accepted)
        unseen = record.unseen_labels
        for name in self.judged_inputs:
            del unseen.counts[name]
        unseen.reject_if_most(self.accepted)
        for warning in unseen.warnings():
            logging.getLogger(__name__).warning(warning)

    def audited(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """In a worker, which keeps its models for the next task."""
        with watched_on_spark(self.scoring):
            yield from self.run(self.open_ensemble(), batches)
        freeze_heap(len(sys.modules))

    def run(
        self, ensemble: Ensemble, batches: Iterable[pa.RecordBatch]
    ) -> Iterator[pa.RecordBatch]:
        """The copied columns, a prediction or a reason, and a last row with the task's record."""
        meter, output = Meter(ensemble, self.binding, self.members), None
        sampler = InputSampler(input_columns(self.binding), self.product_rows)
        faults = None if self.tolerated is None else Faults(self.tolerated)
        challengers = [(challenger, Faults(self.tolerated or 0)) for challenger in self.challengers]
        shared = {own for challenger in self.challengers for own in challenger.forest_ids}
        most_rows = self.details.most_rows
        named = (
            batch[first : first + most_rows].rename_columns(self.columns)
            for batch in batches
            for first in range(0, len(batch), most_rows)
        )
        with gpu_readings(task_gpu(), self.overrides.watches_gpu) as readings:
            for batch in ensemble.batches(named, self.binding, self._called(ensemble)):
                batch.answers = attached_answers(batch.rows, self.lookups)
                batch.kept_answers = {m: [] for m in self.shared.members} if self.shared else {}
                batch.curve_answers = attached_curves(batch.rows, self.lookups)
                batch.keep_in = KeptSums(shared) if shared else None
                nothing, began = pa.nulls(len(batch), pa.string()), time.perf_counter()
                if self.overrides.is_trivial:
                    scores, added = None, [pa.nulls(len(batch), self.output), nothing]
                else:
                    scores = ensemble.score(batch, faults, self.output, self.details.std)
                    details = self.details.columns(ensemble, batch, scores, faults, self.output)
                    added = [*verdicts(scores, faults), *details]
                seconds, taken = time.perf_counter() - began, batch.as_taken()
                meter.add(batch, taken, seconds, scores)
                sampler.add(taken)
                for challenger, own_faults in challengers:
                    added += challenger.score(batch, own_faults)
                added += [shared_answers(ensemble, batch, self.shared)] if self.shared else []
                batch.keep_in = None  # The batch itself is held while the next one is read.
                output = _numbered([*map(batch.rows.column, range(self.copied)), *added, nothing])
                yield output
        record = vars(meter.record(readings)) | {INPUT_SAMPLE: sampler.encoded()}
        if output is not None:
            blanks = [pa.nulls(1, dtype) for dtype in output.schema.types][:-1]
            yield _numbered([*blanks, pa.array([json.dumps(record)])])

    def _called(self, ensemble: Ensemble) -> list[int]:
        answered = {member for lookup in self.lookups for member in lookup.members}
        return [member for member in range(len(ensemble.bundle.runners)) if member not in answered]

    def open_ensemble(self) -> Ensemble:
        folder = self.shipped() if self.shipped else self.folder
        size = self.overrides.batch_size or self.scoring.batch_size
        scoring = self.scoring.model_copy(update={"batch_size": size})
        ensemble = task_ensemble(folder, scoring, self.overrides.threads)
        if self.overrides.threads:  # another count loads the models again, which is not to be timed
            ensemble.load_members()
        return ensemble


def record_in(last: pa.RecordBatch) -> TaskRecord:
    """Read the record from a task's last batch, without its sample of the inputs."""
    record = json.loads(last.column(-1)[0].as_py())
    del record[INPUT_SAMPLE]
    return TaskRecord(**record)


def numbered_names(count: int) -> list[str]:
    """Spark resolves the names that cross to Python, and would read `a.b` as a field of `a`."""
    return [f"c{position}" for position in range(count)]


def _numbered(columns: list[pa.Array]) -> pa.RecordBatch:
    return pa.record_batch(columns, names=numbered_names(len(columns)))
