"""What a Delta table's log says: its commits, and the notes that runs leave in them."""

import datetime as dt
import shutil
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from inference_assets.config.features import CHALLENGER
from inference_assets.digest import digest
from inference_assets.engine.notes import CarriedNotes, Note

# Earlier releases erased with a MERGE on Spark, and on Arrow with a DELETE that had this note.
_EARLIER_ERASURE = "erasure"


class Commit(NamedTuple):
    version: int
    milliseconds: int
    operation: str
    note: Note | None


class TableHistory(ABC):
    """The part of a `Table` that reads only its log."""

    def __init__(self, location: str, is_local: bool) -> None:
        self.location = location
        # Whether it is in a folder of this machine.
        self.is_local = is_local

    @property
    def exists(self) -> bool:
        return bool(self._history)

    @property
    def has_local_commits(self) -> bool:
        """A writer that is killed can leave its draft of a commit, which does not count."""
        return any("#" not in f.name for f in Path(self.location, "_delta_log").glob("[0-9]*"))

    @property
    def is_blank(self) -> bool:
        """Whether nothing was ever written to it, which takes no query to tell."""
        if not self.exists:
            return True
        version, _, operation, note = self._history[0]
        return (version, operation, note) == (0, "CREATE TABLE", None)

    @property
    def deltalake_reads_it(self) -> bool:
        """Whether this process has `deltalake`, and the credentials with which that reads it."""
        return False

    @property
    def version(self) -> int:
        return self._history[0].version

    @property
    def notes(self) -> list[Note]:
        """Newest first, for as long as Delta keeps the commits."""
        # A RESTORE keeps the history, whose older notes may describe rows that are gone.
        since = takewhile(lambda commit: commit.operation != "RESTORE", self._history)
        return [commit.note for commit in since if commit.note]

    def newest_attempt_ids(self, commits: int) -> list[str]:
        """Return the ids in the notes of at least so many of the last commits."""
        return [note.attempt_id for note in self.notes]

    def last_note(self, date: dt.date, **facts: object) -> Note | None:
        own = (note for note in self.notes if facts.items() <= note.facts.items())
        return next((note for note in own if note.date == date), None)

    def written_at(self, date: dt.date | None = None) -> int:
        """The time of the last commit, or of the date's, in milliseconds. 0 if there is none."""
        own = (c for c in self._history if date in (None, c.note and c.note.date))
        return next((commit.milliseconds for commit in own), 0)

    @property
    def restored_at(self) -> int:
        """When the last RESTORE was, in milliseconds. 0 if the log has none."""
        return next((c.milliseconds for c in self._history if c.operation == "RESTORE"), 0)

    @property
    def deleted_at(self) -> int:
        """When `delete` or `erase` last took rows, in milliseconds. 0 if neither has."""
        own = (commit for commit in self._history if commit.operation in ("DELETE", "MERGE", "CUT"))
        return next((commit.milliseconds for commit in own), 0)

    @property
    def was_erased_by_an_earlier_release(self) -> bool:
        """Such an erasure is recorded only in the log, until Delta cleans that."""
        return any(commit.operation == "MERGE" for commit in self._history)

    def may_have_lost_files(self, version: int) -> bool:
        """Whether anything but a run's own writes, such as a VACUUM, has followed that version."""
        return any(commit.version > version and not commit.note for commit in self._history)

    def stamp(self, date: dt.date) -> str:
        """Changes whenever the date's files may have. Our writes of other dates leave it alone."""
        history = [commit for commit in self._history if "VACUUM" not in str(commit.operation)]
        ours = takewhile(lambda commit: commit.note, history)
        own = [commit for commit in ours if commit.note and commit.note.date == date]
        # With its time, since a table that is made again counts its versions from 0.
        return digest(self.location, (own or history or self._history)[:1])

    def remove_unfinished_log(self) -> None:
        """Delta refuses a folder that holds a log without a commit, as a kill can leave it."""
        log = Path(self.location, "_delta_log")
        if log.is_absolute() and log.is_dir() and not self.has_local_commits:
            shutil.rmtree(log)

    @abstractmethod
    def _commits(self) -> Iterable[Sequence[Any]]:
        """Each one's version, time, operation and `userMetadata`, newest first."""

    @cached_property
    def _history(self) -> list[Commit]:
        if self.is_local and not self.has_local_commits:
            return []
        history = []
        for version, at, operation, text in self._commits():
            if carried := CarriedNotes.parse(text):
                history.append(Commit(version, at, "CUT", None))
                history += [Commit(version, t, "WRITE", note) for t, note in carried.carried_notes]
            else:
                operation = "MERGE" if text == _EARLIER_ERASURE else operation
                history.append(Commit(version, at, operation, Note.parse(text)))
        return history

    def _last_notes(self, without_facts: Collection[str]) -> Iterator[tuple[int, Note]]:
        seen = set()
        for commit in takewhile(lambda commit: commit.operation != "RESTORE", self._history):
            note = commit.note
            if note and (owner := (note.date, note.facts.get(CHALLENGER))) not in seen:
                seen.add(owner)
                facts = {name: note.facts[name] for name in note.facts if name not in without_facts}
                yield commit.milliseconds, note.model_copy(update={"facts": facts})
