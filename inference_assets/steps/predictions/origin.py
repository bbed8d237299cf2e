"""What a commit's note says of the predictions that it published."""

from typing import Self

from pydantic import BaseModel

from inference_assets.engine.notes import Note
from inference_assets.models.bundle.contents import OutputPlan

ORIGIN = "origin"


class Origin(BaseModel):
    # Of the product's features.
    fingerprint: str
    outputs: tuple[OutputPlan, ...]

    @classmethod
    def of(cls, note: Note | None) -> Self | None:
        """None once Delta has dropped the commit, or if an earlier release wrote it."""
        return cls(**note.facts[ORIGIN]) if note and ORIGIN in note.facts else None
