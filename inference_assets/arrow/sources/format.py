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
from inference_assets.sources.folders import with_text_rules
from inference_assets.sources.format import SourceFormat, no_table


@dataclass
class ArrowFormat(SourceFormat):
    # The zone that timestamps are read in. With None, they stay as they were saved.
    zone: str | None

    def as_written(self, rows: ArrowFrame) -> tuple[ArrowFrame, dict[str, str]]:
        """If the files are text, add each column as it was written, and return those names."""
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
        """Return each file's name, size and time. Where folders are dates, only that date's."""
        listing, name = self.listing, self.features.date_column or ""
        dtype = listing.folder_types.get(name, pa.null())
        may_be_dates = dtype == pa.string() or pa.types.is_temporal(dtype)
        hints = [within_or_undated(name, dtype, date)] if may_be_dates else []
        files = [file for file in listing.files if file.may_hold(hints)]
        version = [(file.path, file.size, file.modified) for file in files], self.options
        return with_text_rules(version, self.features, listing.folder_texts)

    @cached_property
    def listing(self) -> Listing:
        return list_files(self, self.zone)
