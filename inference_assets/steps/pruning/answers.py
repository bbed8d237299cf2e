"""Drop the stored answers that no recent date used, and those of the people who are erased.

Only its uses say whose an answer is. So answers always go before the uses that name them, and an
answer that has no use is never kept. After a kill, the same command finds all that is left.
"""

import datetime as dt
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from inference_assets.config.features import Features
from inference_assets.engine.frame import Frame
from inference_assets.engine.sql import quote
from inference_assets.engine.table import Table
from inference_assets.lake.answers import ASKED_AT, FAILED, INPUT_HASH, QUESTION
from inference_assets.steps.keys import Keys, TypedKeys
from inference_assets.steps.pruning.erasing import Matches, find_matches, find_typed_matches


@dataclass
class AnswersPruning:
    """The caller holds the lock of `answers`, as a run does while it asks."""

    # Each is None if nothing was ever written to it.
    answers: Table | None
    uses: Table | None
    features: Features
    # The dates whose uses go, with their numbers of uses.
    old_dates: Counter[dt.date] = field(default_factory=Counter)
    # The uses of the erased keys, and every use of the same inputs, whoever made it.
    own_uses: Matches | None = None
    erased_uses: Matches | None = None

    def find_keys(self, keys: Keys) -> None:
        """An equal row of another person shares the hash, which must not stay there either."""
        if self.uses is None:
            return
        self.own_uses = own = find_matches(self.uses, keys, self.features)
        if own.matched_by_date:
            used = self.uses.read().where_key_in(own.keys).select([INPUT_HASH]).group_counts()
            hashes = used.group_by(INPUT_HASH).aggregate([])
            typed = TypedKeys(hashes, list(range(len(hashes))))
            self.erased_uses = find_typed_matches(self.uses, typed, own.date_column)

    def drop_answers(self, deletes: bool) -> tuple[int, int]:
        """Return how many answers go because of the keys, and how many for any other reason."""
        if (table := self.answers) is None:
            return 0, 0
        stored, wanted = table.read(), self._wanted_questions(table)
        given = stored.where_text_equals(FAILED, "false")
        kept = given.select([*QUESTION, ASKED_AT]).newest_matches(wanted, QUESTION, ASKED_AT)
        dropped = _count(stored) - _count(kept)
        erased = _count(stored.where_key_in(self.erased_uses.keys)) if self.erased_uses else 0
        if deletes and dropped:
            table.overwrite(given.newest_matches(wanted, QUESTION, ASKED_AT))
        return erased, dropped - erased

    def drop_uses(self) -> None:
        if self.erased_uses:
            self.erased_uses.delete()
        if self.uses and self.old_dates:
            self.uses.delete(self._is_on(self.old_dates))

    def _wanted_questions(self, answers: Table) -> Frame:
        """Give the member and the hash of each use that stays."""
        if self.uses is None:
            return answers.where("false").select(QUESTION)
        uses = self.uses.read()
        recent = self.uses.where(f"NOT ({self._is_on(self.old_dates)})") if self.old_dates else uses
        if self.erased_uses is None:
            return recent.select(QUESTION)
        erased = uses.where_key_in(self.erased_uses.keys).select(QUESTION)
        return recent.select(QUESTION).unmatched(erased, QUESTION)

    def _is_on(self, dates: Collection[dt.date]) -> str:
        literals = ", ".join(f"DATE '{date}'" for date in sorted(dates))
        return f"{quote(self.features.date)} IN ({literals})"


def _count(rows: Frame) -> int:
    return rows.select([INPUT_HASH]).aggregate(["count(*)"])[0][0]
