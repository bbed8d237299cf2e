"""What is known about a date before it is scored."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from inference_assets.lake.slices import DataFile, Slice
from inference_assets.layouts.salt import TARGET_FILE_BYTES


@dataclass(frozen=True)
class Workload:
    # The feature table's files for the date.
    files: list[DataFile]
    # Not from those files, which may hold other dates too.
    bytes_per_row: float
    columns: int
    # For each product, the columns that it reads, and its members' seconds a row in each slice.
    input_columns: dict[str, int]
    model_seconds: dict[str, dict[Slice, float]]

    @cached_property
    def rows(self) -> dict[Slice, int]:
        counts = Counter[Slice]()
        for file in self.files:
            counts.update(file.rows)
        return {each: max(1, round(count)) for each, count in counts.items()}

    def rows_of(self, product: str) -> int:
        return sum(map(self.rows.__getitem__, self.model_seconds[product]))

    def scaled(self, rows: int | None, bytes_per_row: float | None) -> "Workload":
        """The same shares at another size, in compacted files that mix the slices evenly."""
        if rows is None and bytes_per_row is None:
            return self
        measured = self.rows
        wanted = rows or sum(measured.values())
        size = wanted * (bytes_per_row or self.bytes_per_row)
        count = math.ceil(size / TARGET_FILE_BYTES)
        factor = wanted / sum(measured.values()) / count
        file = DataFile(math.ceil(size / count), {s: n * factor for s, n in measured.items()})
        return replace(self, files=[file] * count, bytes_per_row=size / wanted)
