"""A scratch table that holds the finished chunks of one attempt."""

import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from inference_assets.engine.frame import Frame
from inference_assets.engine.notes import Note
from inference_assets.engine.table import Table
from inference_assets.errors import DataError
from inference_assets.scoring.chunks import Cut
from inference_assets.steps.predictions.audit import Audit


@dataclass(frozen=True)
class Kept:
    """What an earlier run staged."""

    cut: Cut | None = None
    chunks: frozenset[int] = frozenset()
    audit: Audit = field(default_factory=Audit)


@dataclass(frozen=True)
class Staging:
    table: Table
    date: dt.date
    # Stands for the rows, the ensemble, the settings and the buckets.
    work_id: str
    # The same for each challenger that is scored beside it.
    riders: Sequence[str] = ()

    def kept(self, audit: Callable[[Frame], Audit]) -> Kept:
        notes = self.table.notes
        if {note.attempt_id for note in notes} != {self.work_id}:
            return Kept()
        chunks = frozenset(note.facts["chunk"] for note in notes)
        return Kept(Cut(**notes[0].facts["cut"]), chunks, audit(self.read()))

    def adding(self, cut: Cut, chunk: int, scored: Frame) -> Callable[[], None]:
        """The write of a chunk, for a caller that holds the table's lock."""
        facts = {"chunk": chunk, "cut": cut, "riders": list(self.riders)}
        note = Note(date=self.date, attempt_id=self.work_id, facts=facts)
        write = self.table.append if self.table.exists else self.table.create_scratch
        return partial(write, scored, note)

    def read(self) -> Frame:
        """At one version, so that the rows which are audited are those which are published."""
        if any(note.attempt_id != self.work_id for note in self.table.notes):
            raise DataError(
                f"Another run is staging other work in {self.table.location}, so nothing was "
                f"published. Let it end, then run {self.date} again."
            )
        return self.table.read_scratch()
