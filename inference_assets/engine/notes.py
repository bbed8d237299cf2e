"""Metadata stored atomically in a Delta commit's `userMetadata`."""

import datetime as dt
import json
import re
from functools import lru_cache
from typing import Any, Self

from pydantic import BaseModel

_OURS = re.compile(r'\{"date": "[\d-]{10}", "attempt_id": "([^"]*)')
# Each date of a backfill reads the notes of all the dates before it.
_NOTES_KEPT = 512


class Note(BaseModel):
    date: dt.date
    attempt_id: str
    facts: dict[str, Any] = {}

    @property
    def text(self) -> str:
        return json.dumps(self.model_dump(mode="json"))

    @classmethod
    @lru_cache(_NOTES_KEPT)
    def parse(cls, text: str | None) -> Self | None:
        """None for another writer's metadata. Callers share the note, and must not change it."""
        return cls.model_validate_json(text) if text and _OURS.match(text) else None

    @staticmethod
    def attempt_id_in(text: str | None) -> str | None:
        """Find the id without parsing the facts, which hold a long profile."""
        return found[1] if (found := _OURS.match(text or "")) else None


class CarriedNotes(BaseModel):
    """The notes of the commits that an erasure removed from the log, in one commit of its own."""

    # Each has the time of its own commit, in milliseconds. The newest is first.
    carried_notes: list[tuple[int, Note]]

    @property
    def text(self) -> str:
        return json.dumps(self.model_dump(mode="json"))

    @classmethod
    def parse(cls, text: str | None) -> Self | None:
        is_ours = text and text.startswith('{"carried_notes": ')
        return cls.model_validate_json(text) if text and is_ours else None
