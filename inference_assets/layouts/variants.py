"""What each `scenario` and `salt` makes of a date's rows, as arithmetic that needs no Spark."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from inference_assets.config.schema import SCENARIOS, LayoutSettings, Salt
from inference_assets.lake.slices import DataFile, Slice
from inference_assets.layouts.files import files_of, hashed_partitions, spanned_partitions
from inference_assets.layouts.salt import Span, balanced_spans, unsalted_spans


@dataclass(frozen=True)
class Shape:
    """What a layout is sized from."""

    rows: Mapping[Slice, int]
    slots: Mapping[Slice, int]
    bytes_per_row: float
    # Only for a forecast: the partition that each bucket of the proportional salt is hashed to.
    hashed_to: Mapping[Slice, list[int]] = field(default_factory=dict)


@dataclass(frozen=True)
class Variant:
    """A scenario with its salt. Spark's `Layout` adds how to write it."""

    settings: LayoutSettings

    @property
    def name(self) -> str:
        return self.settings.scenario

    @property
    def salt(self) -> Salt | None:
        return self.settings.salt if self.settings.is_salted else None

    @property
    def has_table(self) -> bool:
        """This is false where the feature table itself is scored."""
        return self.name != "none"

    @property
    def has_buckets(self) -> bool:
        """Whether each file is one bucket, sized for the task slots."""
        return self.salt == "balanced"

    @property
    def is_clustered(self) -> bool:
        return self.settings.is_clustered

    @property
    def cap_blocks(self) -> bool:
        """Whether files are cut at the cap and scored a task each, so a larger one stops a run."""
        return self.salt is not None

    def spans(self, shape: Shape) -> dict[Slice, Span]:
        """Place each slice among the partitions. The proportional salt hashes its rows instead."""
        if self.has_buckets:
            return balanced_spans(shape.rows, shape.slots, self.settings.max_rows_per_file)
        return unsalted_spans(shape.rows, shape.bytes_per_row, self.is_clustered)

    def forecast_files(self, shape: Shape) -> list[list[DataFile]]:
        """List the files that each task of the write would make."""
        if self.salt == "proportional":
            tasks = hashed_partitions(shape.rows, shape.hashed_to)
        else:
            tasks = spanned_partitions(shape.rows, self.spans(shape))
        cap = self.settings.max_rows_per_file if self.cap_blocks else None
        return [files_of(each, self.is_clustered, cap, shape.bytes_per_row) for each in tasks]


def every_variant(settings: LayoutSettings) -> list[Variant]:
    """List `none`, and then the six that have a table."""
    variants = (
        Variant(settings.model_copy(update={"scenario": scenario, "salt": salt}))
        for scenario in ("none", *SCENARIOS)
        for salt in ("proportional", "balanced")
    )
    return list({(each.name, each.salt): each for each in variants}.values())
