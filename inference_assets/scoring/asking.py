"""The work of asking members that have `reuse`: to make the questions, and to get the answers.

A question is one row for one member, and is identified by the member's id and the inputs' hash.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.config.scoring import Scoring
from inference_assets.lake.answers import ANSWER, ASKED_AT, FAILED, FORCED_RUN, INPUT_HASH, MEMBER
from inference_assets.models.answers.asking import ask, failures_among
from inference_assets.models.answers.encoding import ANSWER_TYPE
from inference_assets.models.answers.hashing import input_hashes
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import ALL_ROWS, Batch
from inference_assets.models.inputs.binding import Input
from inference_assets.models.registry.manifest import Manifest
from inference_assets.models.routes import Route, Router
from inference_assets.scoring.lookups import Lookup
from inference_assets.scoring.worker import task_ensemble, watched_on_spark

# This column of a question holds its member's position in the manifest.
POSITION = "_position_of_member"
QUESTION_TYPES = {MEMBER: pa.string(), INPUT_HASH: pa.binary(), POSITION: pa.int32()}
ANSWERS_TYPES = {
    MEMBER: pa.string(),
    FAILED: pa.bool_(),
    INPUT_HASH: pa.binary(),
    ASKED_AT: pa.int64(),
    FORCED_RUN: pa.string(),
    ANSWER: ANSWER_TYPE,
}


@dataclass(frozen=True)
class Questions:
    """Turns rows into questions, without loading a model."""

    manifest: Manifest
    routes: Sequence[Route]
    binding: dict[Input, str]
    lookups: Sequence[Lookup]
    # The rows' columns that each question keeps, before those of QUESTION_TYPES.
    copied: list[str]

    def of(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        router, copied = Router(Batch(rows, self.binding), self.manifest), rows.select(self.copied)
        parts = [self._with_ids(copied[:0], "", pa.nulls(0, pa.binary()), 0)]
        for lookup in self.lookups:
            hashes = input_hashes(rows, lookup.columns)
            for route in self.routes:
                if members := [each for each in route.members if each in lookup.members]:
                    applies = pa.array(router.mask(route.when, route.unless))
                    own, own_hashes = copied.filter(applies), hashes.filter(applies)
                    parts += [
                        self._with_ids(own, lookup.members[m], own_hashes, m) for m in members
                    ]
        return pa.concat_batches(parts)

    @staticmethod
    def _with_ids(
        rows: pa.RecordBatch, member_id: str, hashes: pa.Array, member: int
    ) -> pa.RecordBatch:
        position = pa.scalar(member, QUESTION_TYPES[POSITION])
        added = [pa.repeat(member_id, len(rows)), hashes, pa.repeat(position, len(rows))]
        return pa.record_batch([*rows.columns, *added], [*rows.schema.names, *QUESTION_TYPES])


@dataclass(frozen=True)
class AskingTask:
    """Turns questions into rows of `answers`, which have ANSWERS_TYPES."""

    folder: Path
    # Only the inputs of the members that are asked are bound.
    binding: dict[Input, str]
    scoring: Scoring
    # The predictions' type, which an answer must fit.
    output: pa.DataType
    # The most bad rows that the run could publish with.
    tolerated: int
    asked_at: int
    forced_run: str | None
    # Finds the bundle, where the worker cannot see the folder.
    shipped: Callable[[], Path] | None = None

    def answered(self, questions: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Run in a worker of Spark's, which keeps its models for the next task."""
        with watched_on_spark(self.scoring):
            folder = self.shipped() if self.shipped else self.folder
            yield from self.run(task_ensemble(folder, self.scoring, None), questions)

    def run(
        self, ensemble: Ensemble, questions: Iterable[pa.RecordBatch]
    ) -> Iterator[pa.RecordBatch]:
        faults = Faults(self.tolerated)
        for rows in questions:
            for member in np.unique(rows[POSITION]).tolist():
                own = rows.filter(pc.equal(rows[POSITION], member))
                for batch in ensemble.batches([own], self.binding, [member]):
                    answers = ask(ensemble, member, batch, ALL_ROWS, faults)
                    failed = failures_among(ensemble, member, batch, answers, faults, self.output)
                    yield self._as_stored(batch.rows, answers, failed)

    def _as_stored(
        self, questions: pa.RecordBatch, answers: pa.StructArray, failed: np.ndarray
    ) -> pa.RecordBatch:
        columns = {
            MEMBER: questions[MEMBER],
            FAILED: failed,
            INPUT_HASH: questions[INPUT_HASH],
            ASKED_AT: pa.repeat(self.asked_at, len(answers)),
            FORCED_RUN: pa.repeat(pa.scalar(self.forced_run, pa.string()), len(answers)),
            ANSWER: answers,
        }
        return pa.record_batch(columns, pa.schema(ANSWERS_TYPES))
