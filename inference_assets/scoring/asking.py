"""The work of asking members that have `reuse`: to make the questions, and to get the answers.

A question is one row for one member, and is identified by the member's id and the inputs' hash.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.config.scoring import Scoring
from inference_assets.config.what_if import WhatIf
from inference_assets.lake.answers import ANSWER, ASKED_AT, FAILED, FORCED_RUN, INPUT_HASH, MEMBER
from inference_assets.models.answers.asking import ask, failures_among
from inference_assets.models.answers.curves import as_curves
from inference_assets.models.answers.encoding import ANSWER_TYPE
from inference_assets.models.answers.hashing import input_hashes
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import ALL_ROWS, Batch
from inference_assets.models.inputs.binding import Input
from inference_assets.models.inputs.crossed import Crossing
from inference_assets.models.registry.manifest import Manifest
from inference_assets.models.routes import Route, Router
from inference_assets.scoring.lookups import Lookup
from inference_assets.scoring.worker import task_ensemble, watched_on_spark

# These hold a question's member, by its position in the manifest, and whether it is for a curve.
POSITION, IS_CURVE = "_position_of_member", "_is_curve"
QUESTION_TYPES = {
    INPUT_HASH: pa.binary(),
    MEMBER: pa.string(),
    POSITION: pa.int32(),
    IS_CURVE: pa.bool_(),
}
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
        parts = [_questions(copied[:0], pa.nulls(0, pa.binary()), "", 0, False)]
        for lookup in self.lookups:
            hashes = input_hashes(rows, lookup.columns)
            for route in self.routes:
                if lookup.members.keys().isdisjoint(route.members):
                    continue
                applies = pa.array(router.mask(route.when, route.unless))
                own, own_hashes = copied.filter(applies), hashes.filter(applies)
                for ids, is_curve in (lookup.members, False), (lookup.curves, True):
                    for member in filter(ids.__contains__, route.members):
                        parts.append(_questions(own, own_hashes, ids[member], member, is_curve))
        return pa.concat_batches(parts)


def _questions(
    rows: pa.RecordBatch, hashes: pa.Array, member_id: str, member: int, is_curve: bool
) -> pa.RecordBatch:
    rows = rows.append_column(INPUT_HASH, hashes)
    for name, value in {MEMBER: member_id, POSITION: member, IS_CURVE: is_curve}.items():
        rows = rows.append_column(
            name, pa.repeat(pa.scalar(value, QUESTION_TYPES[name]), len(rows))
        )
    return rows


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
    # By member id, the number of questions in all the tasks.
    counts: Mapping[str, int]
    asked_at: int
    forced_run: str | None
    what_if: WhatIf | None = None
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
        # A bad row may fail with every member, and must still count as one row against the limit.
        # Since no failure is remembered, the few questions that are missing may be just such rows.
        own_faults = {
            member_id: Faults(self.tolerated, all_may_fail=count <= self.tolerated)
            for member_id, count in self.counts.items()
        }
        for rows in questions:
            for member_id in rows[MEMBER].unique().to_pylist():
                faults = own_faults[member_id]
                alike = rows.filter(pc.equal(rows[MEMBER], member_id))
                answer = self._curves if alike[IS_CURVE][0].as_py() else self._answers
                # A model that is listed twice has one id, but may read other columns each time.
                for member in alike[POSITION].unique().to_pylist():
                    own = alike.filter(pc.equal(alike[POSITION], member))
                    for batch in ensemble.batches([own], self.binding, [member]):
                        yield self._as_stored(batch.rows, *answer(ensemble, member, batch, faults))

    def _answers(
        self, ensemble: Ensemble, member: int, batch: Batch, faults: Faults
    ) -> tuple[pa.StructArray, np.ndarray]:
        """Return each row's answer, and whether it is a failure."""
        answers = ask(ensemble, member, batch, ALL_ROWS, faults)
        return answers, failures_among(ensemble, member, batch, answers, faults, self.output)

    def _curves(
        self, ensemble: Ensemble, member: int, batch: Batch, faults: Faults
    ) -> tuple[pa.StructArray, np.ndarray]:
        """Do the same at each value of the grid. A curve is a failure if any of its points is."""
        crossing = Crossing(cast(WhatIf, self.what_if), names := batch.rows.schema.names)
        faults, in_grid_order = faults.for_curves(len(crossing.order)), crossing.order.argsort()
        crossed = (crossing.cross(batch, value, names) for value in in_grid_order[:, np.newaxis])
        answered = (self._answers(ensemble, member, each, faults) for each in crossed)
        points, failed = zip(*answered, strict=True)
        return as_curves(points), np.any(failed, axis=0)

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
