"""CSV files, read as text by Arrow. `sources.csv` gives the columns their types."""

from collections.abc import Iterator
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
from inference_assets.sources.csv_dialect import TRAILING
from inference_assets.sources.csv_totals import Cells
from inference_assets.sources.file_groups import LACKING, joined_by_name, lacking_columns
from inference_assets.sources.files import reading

_EMPTY_ROWS_KEPT = "{} has rows without any value. They are kept, and scored as missing values."
_EMPTY_ROWS_LEFT = "{} ends in rows without any value. They are left out."


class Csv(CsvFormat, Files):
    def as_written(self, rows: ArrowFrame) -> tuple[ArrowFrame, dict[str, str]]:
        return self._with_copies, {name: _copy_of(name) for name in self._names}

    def _text(self) -> tuple[ArrowFrame, list[str]]:
        cleaned = {name: Derived(pa.string(), name, self._cleaned) for name in self._names}
        copies = {
            _copy_of(name): Derived(pa.string(), name, lambda text: text) for name in self._names
        }
        cells = partial(untrimmed_cells, null=self.options.get("nullvalue"))
        padded = {untrimmed(name): Derived(pa.string(), name, cells) for name in self._names}
        return self._written.derive(cleaned | copies | padded), self._names

    def _typed(self, text: Frame, changes: dict[str, Change]) -> ArrowFrame:
        self._with_copies = rows = arrow_frame(text).with_columns(changes, on_every_core=True)
        copies = set(map(_copy_of, self._names))
        return rows.select(name for name in rows.types if name not in copies)

    def _last_rows(self) -> Iterator[Cells]:
        for path, file in self._files.items():
            names, last = self._header_of(file), None
            with reading(path):
                for batch in file.batches(names):
                    filled = batch.filter(pc.invert(empty_rows(batch)))
                    last = filled[-1:] if len(filled) else last
            if last is not None:
                yield {self._spelt(name): self._cleaned(last[name])[0].as_py() for name in names}

    def _declared(self) -> Types:
        types = declared_types(self.source.ddl or "")
        zoned = pa.timestamp("us", self.zone)
        return {
            n: zoned if type_name(dtype) == "timestamp" else dtype for n, dtype in types.items()
        }

    @property
    def _separators(self) -> set[str]:
        return {file.dialect.separator for file in self._files.values()}

    @cached_property
    def _files(self) -> dict[str, CsvFile]:
        """Those that are not empty, each with its own dialect."""
        files: dict[str, CsvFile] = {}
        for path in (file.path for file in self.listing.files):
            with reading(path):
                file = CsvFile(
                    self.listing.system, path, self.features, self.options, self._dialect
                )
                files |= {path: file} if file.dialect.names else {}
        return files

    @cached_property
    def _written(self) -> ArrowFrame:
        groups, files = {}, [file for file in self.listing.files if file.path in self._files]
        for names, alike in groupby(files, lambda file: self._header_of(self._files[file.path])):
            own, types = list(alike), dict.fromkeys(names, pa.string())
            groups[own[0].path] = self.listing.stream(own, types, partial(self._read, names))
        headers = {file: rows.types for file, rows in groups.items()}
        self.notes = self.listing.notes + lacking_columns(headers, self.features)
        if not groups:
            return ArrowFrame.of(pa.table({}))
        return arrow_frame(joined_by_name(groups.values()))

    @cached_property
    def _names(self) -> list[str]:
        others = {*self.listing.folder_types, LACKING}
        return [name for name in self._written.types if name not in others]

    def _spelt(self, name: str) -> str:
        """Files may spell a column in different cases, and the first spelling counts."""
        return next(each for each in self._written.types if each.casefold() == name.casefold())

    def _header_of(self, file: CsvFile) -> list[str]:
        return self._header(file.path, file.dialect, list(self.listing.folder_types))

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
                    self._note(_EMPTY_ROWS_KEPT.format(path))
                yield from (*held, batch[:end])
                held = []
            held += [batch[end:]] if end < len(batch) else []
        if held:
            self._note(_EMPTY_ROWS_LEFT.format(path))

    def _note(self, note: str) -> None:
        """The files are read several times."""
        if note not in self.notes:
            self.notes.append(note)

    def _cleaned(self, text: pa.Array) -> pa.Array:
        text, null = trimmed(text), self.options.get("nullvalue")
        return pc.if_else(pc.equal(text, null), None, text) if null else text


def _copy_of(name: str) -> str:
    """The column that holds the text as it was written, spaces and all."""
    return f"\0{name}"
