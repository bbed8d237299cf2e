"""A scratch table that holds the finished chunks of one attempt."""

import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from pydantic import BaseModel

from inference_assets.config.features import ENSEMBLE_ID
from inference_assets.engine.frame import Frame
from inference_assets.engine.notes import Note
from inference_assets.engine.table import FILE_PREFIX, Table
from inference_assets.errors import DataError
from inference_assets.scoring.challengers import challenger_columns
from inference_assets.scoring.chunks import Cut
from inference_assets.scoring.lookups import Lookup
from inference_assets.scoring.sharing import SHARED_ANSWERS
from inference_assets.steps.predictions.audit import Audit

# In a chunk's note, this is the key of the challengers that were scored with it. It is stored.
CHALLENGER_WORK_IDS = "riders"
# And this is the key of its `Sharing`, if it holds answers for challengers.
SHARING = "sharing"
# The path of a file starts with this if the file holds only scored rows.
SCORED = "scored"


class Sharing(BaseModel):
    """Which answers a champion has staged for its challengers."""

    member_ids: list[str]
    # The columns whose hash finds a row's answers.
    hashed: list[str]
    # The id of the run that staged them, if it had --force.
    forced_run: str | None


@dataclass(frozen=True)
class Kept:
    """What an earlier run staged."""

    cut: Cut | None = None
    chunks: frozenset[int] = frozenset()
    audit: Audit = field(default_factory=Audit)
    # On Arrow, these say which rows the chunks hold, each as a segment, a start and a stop.
    ranges: Sequence[tuple[str, int, int]] = ()


@dataclass(frozen=True)
class Staging:
    table: Table
    date: dt.date
    # This stands for the rows, the ensemble, the settings and the buckets.
    work_id: str
    challenger_work_ids: Sequence[str] = ()
    # The members whose answers are staged too, and the run's id if it has --force.
    shared: Lookup | None = None
    forced_run: str | None = None

    @property
    def serves_challengers(self) -> bool:
        return bool(self.challenger_work_ids or self.shared)

    def kept(self, audit: Callable[[Frame], Audit]) -> Kept:
        notes = self.table.notes
        if {note.attempt_id for note in notes} != {self.work_id}:
            return Kept()
        chunks = frozenset(note.facts["chunk"] for note in notes)
        ranges = [each for note in notes for each in note.facts.get("ranges", ())]
        return Kept(Cut(**notes[0].facts["cut"]), chunks, audit(self.read()), ranges)

    def note(self, cut: Cut, chunk: int, ranges: Sequence[tuple[str, int, int]] = ()) -> Note:
        facts = {"chunk": chunk, "cut": cut, CHALLENGER_WORK_IDS: list(self.challenger_work_ids)}
        facts["ranges"] = list(map(list, ranges))
        if self.shared:
            ids, hashed = [*self.shared.members.values()], [str(n) for (n,) in self.shared.columns]
            facts[SHARING] = Sharing(member_ids=ids, hashed=hashed, forced_run=self.forced_run)
        return Note(date=self.date, attempt_id=self.work_id, facts=facts)

    def adding(self, cut: Cut, chunk: int, scored: Frame) -> Callable[[], None]:
        """Return the write of a chunk, for a caller that holds the table's lock."""
        write = self.table.append if self.table.exists else self.table.create_scratch
        return partial(write, scored, self.note(cut, chunk))

    def read(self) -> Frame:
        """Read one version, so that the rows which are audited are those which are published."""
        if any(note.attempt_id != self.work_id for note in self.table.notes):
            raise DataError(
                f"Another run is staging other work in {self.table.location}, so nothing was "
                f"published. Let it end, then run {self.date} again."
            )
        places = range(len(self.challenger_work_ids))
        of_challengers = (name for place in places for name in challenger_columns(place))
        return self.table.read().drop(ENSEMBLE_ID, FILE_PREFIX, SHARED_ANSWERS, *of_challengers)
