"""CSV files, read as text by Arrow. `sources.csv` gives the columns their types."""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.arrow.frame import ArrowFrame, arrow_frame
from inference_assets.arrow.sources.csv_file import CsvFile, empty_rows, trimmed, untrimmed_cells
from inference_assets.arrow.sources.format import Files
from inference_assets.arrow.sources.listing import File
from inference_assets.arrow.stream import Batches, Derived, Scan
from inference_assets.config.arrow import declared_types
from inference_assets.engine.changes import Change
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import Types, type_name
from inference_assets.models.inputs.readings import untrimmed
from inference_assets.sources.csv import CsvFormat
from inference_assets.sources.csv_dialect import TRAILING, Dialect
from inference_assets.sources.csv_totals import Cells
from inference_assets.sources.files import reading

_EMPTY_ROWS_KEPT = "{} has rows without any value. They are kept, and scored as missing values."
_EMPTY_ROWS_LEFT = "{} ends in rows without any value. They are left out."


class Csv(CsvFormat, Files):
    def as_written(self, rows: ArrowFrame) -> tuple[ArrowFrame, dict[str, str]]:
        return self._with_copies, {name: _copy_of(name) for name in self._names}

    def _read_text(self) -> dict[str, Frame]:
        groups = dict[str, Frame]()
        files = [file for file in self.listing.files if file.path in self._headers]
        for names, alike in groupby(files, lambda file: self._headers[file.path]):
            own, types = list(alike), dict.fromkeys(names, pa.string())
            groups[own[0].path] = self.listing.stream(own, types, partial(self._read, names))
        return groups

    def _trimmed(self, text: Frame) -> Frame:
        padded = partial(untrimmed_cells, null=self.options.get("nullvalue"))
        columns = {name: Derived(pa.string(), name, self._cleaned) for name in self._names}
        columns |= {_copy_of(n): Derived(pa.string(), n, lambda cells: cells) for n in self._names}
        columns |= {untrimmed(name): Derived(pa.string(), name, padded) for name in self._names}
        return arrow_frame(text).derive(columns)

    def _typed(self, text: Frame, changes: dict[str, Change]) -> ArrowFrame:
        self._with_copies = rows = arrow_frame(text).with_columns(changes, on_every_core=True)
        return rows.drop(*map(_copy_of, self._names))

    def _last_rows(self) -> Iterator[Cells]:
        for path, names in self._headers.items():
            last = None
            with reading(path):
                for batch in self._files[path].batches(names):
                    filled = batch.filter(pc.invert(empty_rows(batch)))
                    last = filled[-1:] if len(filled) else last
            if last is not None:
                yield {n: self._cleaned(last[n])[0].as_py() for n in self._without_folders(names)}

    @cached_property
    def _declared(self) -> Types:
        types = declared_types(self.source.ddl or "")
        zoned = pa.timestamp("us", self.zone)
        return {
            n: zoned if type_name(dtype) == "timestamp" else dtype for n, dtype in types.items()
        }

    @property
    def _folders(self) -> Iterable[str]:
        return self.listing.folder_types

    @cached_property
    def _dialects(self) -> dict[str, Dialect]:
        return {path: file.dialect for path, file in self._files.items() if file.dialect.names}

    @cached_property
    def _files(self) -> dict[str, CsvFile]:
        shared = self.features, self.options, self._dialect
        paths = (file.path for file in self.listing.files)
        return {path: CsvFile(self.listing.system, path, *shared) for path in paths}

    def _read(self, names: list[str], file: File, scan: Scan) -> Batches:
        batches = self._files[file.path].batches(names)
        if all(self.use_of(name) or name == TRAILING for name in names):
            batches = self._without_closing_empty_rows(batches, file.path)
            yield from (batch.select(scan.names) for batch in batches)
            return
        for batch in batches:
            is_empty, chosen = empty_rows(batch), batch.select(scan.names)
            chosen = chosen.filter(pc.invert(is_empty)) if is_empty.true_count else chosen
            yield from [chosen] if len(chosen) else []

    def _without_closing_empty_rows(self, batches: Batches, path: str) -> Batches:
        """In a file of nothing but the models' inputs, an empty row among others has its place.

        That is how pandas saves a row of missing values, and no key would show the gap.
        """
        held: list[pa.RecordBatch] = []
        for batch in batches:
            is_empty = empty_rows(batch)
            filled = pc.indices_nonzero(pc.invert(is_empty))
            end = filled[-1].as_py() + 1 if len(filled) else 0
            if end:
                if held or len(filled) < end:
                    self.warn(_EMPTY_ROWS_KEPT.format(path))
                yield from (*held, batch[:end])
                held = []
            held += [batch[end:]] if end < len(batch) else []
        if held:
            self.warn(_EMPTY_ROWS_LEFT.format(path))

    def _cleaned(self, text: pa.Array) -> pa.Array:
        text, null = trimmed(text), self.options.get("nullvalue")
        return pc.if_else(pc.equal(text, null), None, text) if null else text


def _copy_of(name: str) -> str:
    """Name the column that holds the text as it was written, spaces and all."""
    return f"\0{name}"
