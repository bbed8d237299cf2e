"""Count rows together with a checksum of their keys or values."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

from pydantic import PlainSerializer

from inference_assets.digest import digest
from inference_assets.engine.dialect import CHECKSUM_BITS
from inference_assets.engine.frame import Frame


@dataclass(frozen=True)
class Tally:
    """Equal counts alone would miss one row lost and another doubled."""

    rows: int = 0
    # The sum of the rows' hashes. As JSON it is text, since it outgrows 64 bits.
    checksum: Annotated[int, PlainSerializer(str)] = 0

    @classmethod
    def of(cls, rows: int, parts: Iterable[int | str | None]) -> "Tally":
        """Join a count and the result of `Dialect.checksum`."""
        return cls(rows, sum(int(part or 0) << CHECKSUM_BITS * n for n, part in enumerate(parts)))

    @property
    def id(self) -> str:
        return digest(self.rows, self.checksum)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.rows + other.rows, self.checksum + other.checksum)

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally(self.rows - other.rows, self.checksum - other.checksum)


def tally(rows: Frame) -> Tally:
    """Count the rows, and checksum all their columns."""
    totals = ["count(*)", rows.dialect.checksum("of_row")]
    return Tally.of(*rows.aggregate(totals, columns=[f"{rows.row_hash()} AS of_row"])[0])


def total(tallies: Iterable[Tally]) -> Tally:
    return sum(tallies, Tally())
