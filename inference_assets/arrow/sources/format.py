"""A source that is read without Spark."""

import datetime as dt
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from inference_assets.arrow.dates import within_or_undated
from inference_assets.arrow.frame import ArrowFrame
from inference_assets.arrow.sources.listing import Listing, list_files
from inference_assets.arrow.table import ArrowTable
from inference_assets.engine.frame import Frame
from inference_assets.sources.folders import folder_values, with_text_rules
from inference_assets.sources.format import SourceFormat, no_table


@dataclass
class ArrowFormat(SourceFormat):
    # The zone that timestamps are read in. With None, they stay as they were saved.
    zone: str | None

    def count(self, rows: ArrowFrame) -> int:
        """Of what `open` gave."""
        return sum(map(len, rows.batches([])))

    def as_written(self, rows: ArrowFrame) -> tuple[ArrowFrame, dict[str, str]]:
        """With more columns, and which of them holds each one's text, if the files are text."""
        return rows, {}


class DeltaPath(ArrowFormat):
    @cached_property
    def delta_table(self) -> ArrowTable:
        if not (table := ArrowTable(str(self.source.path), zone=self.zone or "UTC")).exists:
            raise no_table(table)
        return table

    def _open(self, date: dt.date) -> Frame:
        return self.delta_table.read()


class Files(ArrowFormat):
    def version(self, date: dt.date) -> object:
        """Each file's name, size and time. Where folders are dates, only that date's."""
        listing, wanted = self.listing, (self.features.date_column or "").casefold()
        hints = [
            within_or_undated(name, dtype, date)
            for name, dtype in listing.folder_types.items()
            if name.casefold() == wanted and (dtype == pa.string() or pa.types.is_temporal(dtype))
        ]
        files = [file for file in listing.files if file.may_hold(hints)]
        version = [(file.path, file.size, file.modified) for file in files], self.options
        folders = folder_values([file.path for file in listing.files], listing.folder_types)
        return with_text_rules(version, self.features, folders)

    @cached_property
    def listing(self) -> Listing:
        return list_files(self, self.zone)
