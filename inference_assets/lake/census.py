"""Count a date's rows once, for every step that has to check against them."""

from typing import NamedTuple

from pydantic import BaseModel, Field

from inference_assets.lake.slices import Slice
from inference_assets.lake.tally import Tally, total


class SliceCount(NamedTuple):
    slice: Slice
    keys: Tally
    # Of every column.
    values: Tally
    # The rows that have the key of an earlier one.
    repeated_rows: int = 0


class Census(BaseModel):
    """Stored in the metadata of `features`. A new field needs a default."""

    # The feature table's Delta version, which every later step reads.
    version: int
    # Identifies the commit, source files and settings that were counted.
    stamp: str = ""
    # The engine whose hashes the tallies add up. Another engine must count again.
    hashing: str = "spark"
    columns: list[tuple[str, str]]
    slices: list[SliceCount]
    # Examples of keys that repeat. They are never stored, since a key must be erasable.
    repeats: list[str] = Field(default=[], exclude=True)
    # The columns that the landed table has from other dates, and that the source lacked.
    absent_columns: list[str] = []
    # Source rows with a null date, and whether the date column had a time of day. None is unknown.
    undated: int = 0
    has_times: bool | None = None
    # When it was last found to hold, in milliseconds.
    checked_at: int = 0

    @property
    def rows(self) -> dict[Slice, int]:
        return {each.slice: each.keys.rows for each in self.slices}

    def keys(self, product: str | None = None) -> Tally:
        return total(each.keys for each in self.slices if product in (None, each.slice.product))

    def repeated_rows(self, product: str | None = None) -> int:
        own = (each for each in self.slices if product in (None, each.slice.product))
        return sum(each.repeated_rows for each in own)

    @property
    def is_complete(self) -> bool:
        """A stored census may have only examples of its repeats, and no count of them."""
        return not self.repeats or self.repeated_rows() > 0

    def counts_the_rows_of(self, other: "Census") -> bool:
        """Between engines, only the counts can be compared."""
        has_same_rows = self.hashing != other.hashing or self.fingerprint() == other.fingerprint()
        return has_same_rows and self.rows == other.rows

    def values(self, product: str | None = None) -> Tally:
        return total(each.values for each in self.slices if product in (None, each.slice.product))

    def fingerprint(self, product: str | None = None) -> str:
        return self.values(product).id
