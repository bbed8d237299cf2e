"""Before a job is scored, ask its members that have `reuse` about the inputs they have not seen."""

import time
from collections import defaultdict
from dataclasses import replace
from itertools import chain
from uuid import uuid4

import pyarrow as pa

from inference_assets.engine.frame import Frame
from inference_assets.engine.sql import is_date
from inference_assets.engine.table import Table
from inference_assets.lake.answers import (
    ANSWER,
    ANSWER_PARTITIONS,
    ASKED_AT,
    FAILED,
    FORCED_RUN,
    INPUT_HASH,
    MEMBER,
    PROPERTIES,
    QUESTION,
    USED_AT,
)
from inference_assets.models.answers.hashing import InputColumns, columns_of, curve_id, member_id
from inference_assets.models.inputs.crossed import Crossing
from inference_assets.scoring.asking import ANSWERS_TYPES, QUESTION_TYPES, AskingTask, Questions
from inference_assets.scoring.lookups import Lookup, StoredAnswers
from inference_assets.steps.engine import Engine
from inference_assets.steps.predictions.job import AskingJob, ReusedRows, ScoringJob

_IS_FAILURE = f"{FAILED} = true"


def with_stored_answers(engine: Engine, job: ScoringJob) -> ScoringJob:
    """Return the job with an answer in `answers` for each row of each member that has `reuse`."""
    if not job.models.ensemble.reusing_members or not job.rows_left:
        return job
    return _Reuse(engine, job).answered_job()


class _Reuse:
    def __init__(self, engine: Engine, job: ScoringJob) -> None:
        self._engine, self._job, self._config = engine, job, job.request.config
        self._rows, self._ensemble = job.input.rows, job.models.ensemble
        self._storage, self._now = engine.storage(self._config), time.time_ns() // 1000
        self._binding = self._ensemble.bind(self._rows.columns)
        # A forced run trusts only the answers that it got itself, for whichever product.
        self._forced_run = (job.request.forced_run or uuid4().hex) if job.request.force else None
        bundle, grouped = self._ensemble.bundle, defaultdict[InputColumns, dict[int, str]](dict)
        for member in self._ensemble.reusing_members:
            grouped[columns_of(bundle, member, self._binding)][member] = member_id(bundle, member)
        self._lookups = [self._lookup(columns, members) for columns, members in grouped.items()]
        read = {name for names in chain.from_iterable(grouped) for name in names}
        self._inputs = [name for name in self._rows.columns if name in read]

    def answered_job(self) -> ScoringJob:
        # The uses come first, so that an erasure can find the owner of every answer.
        needed, answers = self._record_uses(), self._storage.answers
        # With the lock, products and dates that run side by side do not pay for the same answer.
        with answers.lock():
            answers.refresh()
            no_rows = answers.rows_of(pa.schema(ANSWERS_TYPES).empty_table())
            answers.prepare(no_rows, ANSWER_PARTITIONS, properties=PROPERTIES)
            _forget_failures(answers)  # A killed run may have left some.
            asked = self._ask(answers) if needed else 0
            answers.refresh()
            # These frames stay at this version of the table, which still has the failures.
            frames = [(each, self._stored(answers, [each])) for each in self._lookups]
            _forget_failures(answers)
        stored = StoredAnswers([*self._job.answers.frames, *frames])
        return replace(self._job, answers=stored, reused=ReusedRows(needed - asked, asked))

    def _lookup(self, columns: InputColumns, members: dict[int, str]) -> Lookup:
        if what_if := self._job.models.details.what_if:
            names = Crossing(what_if, self._rows.columns).varied
            if any(varied := [name in names for name, *_ in columns]):
                curves = {at: curve_id(own, varied, what_if) for at, own in members.items()}
                return Lookup(columns, members, curves)
        return Lookup(columns, members)

    def _record_uses(self) -> int:
        """Store whose rows ask which questions on this date, and return their count."""
        features, table = self._config.features, self._storage.answer_uses
        owners = list(dict.fromkeys([features.date, *features.identity]))
        uses = self._questions(owners).select([*owners, *QUESTION])
        uses = uses.with_columns({USED_AT: pa.scalar(self._now)})
        with table.lock():
            table.refresh()
            table.append(
                table.prepare(uses, [features.date], properties=PROPERTIES, on_conflict="text")
            )
        on_date = is_date(features.date, self._job.request.date)
        return _count(table.where(f"{on_date} AND {USED_AT} = {self._now}"))

    def _ask(self, answers: Table) -> int:
        """Get the answers that the table lacks, and return their count."""
        known = self._stored(answers, self._lookups).select(QUESTION)
        with self._storage.temporary("questions") as scratch:
            scratch.create_scratch(self._questions(self._inputs).unmatched(known, QUESTION))
            missing = scratch.read()
            counts = dict(missing.select([MEMBER]).aggregate(["count(*)"], [MEMBER]))
            if count := sum(counts.values()):
                task = self._task(counts)
                self._engine.ask(AskingJob(self._ensemble, missing, count, task, answers))
        return count

    def _task(self, counts: dict[str, int]) -> AskingTask:
        binding = {wanted: name for wanted, name in self._binding.items() if name in self._inputs}
        return AskingTask(
            folder=self._ensemble.folder,
            binding=binding,
            scoring=self._ensemble.scoring,
            output=self._job.output,
            tolerated=self._config.quality.most_rejected(self._job.row_count),
            counts=counts,
            asked_at=time.time_ns() // 1000,
            forced_run=self._forced_run,
            what_if=self._job.models.details.what_if,
        )

    def _questions(self, copied: list[str]) -> Frame:
        ensemble, types = self._ensemble, self._rows.types
        about = ensemble.bundle.manifest, ensemble.routes, self._binding, self._lookups
        read = [*copied, *self._inputs, *ensemble.routing(self._binding).values()]
        own_types = {name: types[name] for name in copied} | QUESTION_TYPES
        rows = self._rows.select(dict.fromkeys(read))
        return rows.map_batches(Questions(*about, copied).of, own_types)

    def _stored(self, answers: Table, lookups: list[Lookup]) -> Frame:
        ids = sorted(
            {i for each in lookups for i in (*each.members.values(), *each.curves.values())}
        )
        predicate = f"{MEMBER} IN ({', '.join(map(answers.literal, ids))})"
        rows = answers.where(predicate)
        if self._forced_run:
            rows = rows.where_text_equals(FORCED_RUN, self._forced_run)
        return rows.select([MEMBER, INPUT_HASH, ASKED_AT, ANSWER])


def _count(questions: Frame) -> int:
    return int(questions.select([MEMBER]).aggregate(["count(*)"])[0][0])


def _forget_failures(answers: Table) -> None:
    if answers.has_rows(_IS_FAILURE):
        answers.delete(_IS_FAILURE)
