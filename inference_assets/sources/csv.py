"""The rules for CSV files. An engine reads them as text, and all the rest is decided here."""

import datetime as dt
import re
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain

import pyarrow as pa

from inference_assets.config.column_names import ColumnNames
from inference_assets.config.features import Features
from inference_assets.engine.changes import Change, Parse, Replace
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import Types, is_numeric, type_name
from inference_assets.errors import DataError, some_of, source_option, timezone_setting
from inference_assets.models.inputs.names import spelling
from inference_assets.models.inputs.readings import (
    is_reading,
    numbers_in,
    offset_of,
    text_of,
    untrimmed,
    value_of,
)
from inference_assets.sources import text_kinds as kinds
from inference_assets.sources.columns import configured_columns, reject_duplicate_columns
from inference_assets.sources.csv_dialect import TRAILING, Dialect, find_dialect, has_header
from inference_assets.sources.csv_totals import (
    Cells,
    closing_totals,
    described,
    reject_footers,
    reject_subtotals,
)
from inference_assets.sources.csv_types import CsvTypes, unknown_mark
from inference_assets.sources.date_spellings import with_date_pattern
from inference_assets.sources.file_groups import check_headers, union_of_files
from inference_assets.sources.format import SourceFormat, no_columns
from inference_assets.sources.options import with_option
from inference_assets.sources.text_columns import TextColumn, merged, surveyed, with_marks

# What a decoder puts in place of bytes that the encoding does not have.
UNDECODED = "\ufffd"
# Any but UTC's own.
_OFFSET = r":\d\d(\.\d+)?[-+](0[1-9]|1\d|00:?[1-5])"
_A_VALUE = re.compile(r"\d{4}-\d\d-\d\d|-?\d+\.\d+")


class CsvFormat(SourceFormat):
    takes_date_patterns = True
    zone: str | None

    def type_warning(self, rows: Frame, landed: Types) -> str | None:
        """Says which options would make numbers of the text columns that have not landed yet."""
        texts = [name for name, dtype in rows.types.items() if dtype == pa.string()]
        new = [name for name in texts if name not in landed]
        return self._types.numbers_as_text(new)

    def casts(self, rows: Frame, landed: Types) -> dict[str, Change]:
        """A column is read as text if it is empty, or has a word on any date."""
        texts = [n for n, dtype in rows.types.items() if dtype == pa.string() and not is_reading(n)]
        names = [name for name in texts if landed.get(name, pa.string()) != pa.string()]
        if self.source.ddl or not names:
            return {}
        columns = map(self._with_mark, surveyed(rows, names))
        return merged(self._as_landed(rows, each, landed[each.name]) for each in columns)

    def reread(
        self, rows: Frame, name: str, was: pa.DataType, now: pa.DataType
    ) -> dict[str, Change]:
        if was != pa.string() or not is_numeric(now):
            return {}
        null = self.options.get("nullvalue")
        nulling = (Replace(f"^{re.escape(null)}$", None),) if null else ()
        rows = rows.with_columns({name: Parse(pa.string(), name, nulling)})
        column = self._with_mark(surveyed(rows, [name])[0])
        parse = column.parse(now)
        if column.mark is None or self._first_lost(rows, column, parse) is not None:
            return {}
        parse = replace(parse, steps=(*nulling, *parse.steps))
        return {name: parse, text_of(name): Parse(pa.string(), name, nulling)}

    def guess(self, today: dt.date) -> Features:
        """Writes out the separator and the decimal comma, so that a later file is read alike."""
        rows, features, reader = self.open(today), self.features, self
        if len(self._separators) == 1 and self._separators != {","}:
            features = with_option(features, "sep", min(self._separators))
        if self._types.marks_shown == {","}:
            features = with_option(features, "decimal", ",")
            rows = (reader := replace(self, features=features)).open(today)
        if warning := reader.type_warning(rows, {}):
            raise DataError(warning)
        if "header" not in self.options:
            _require_a_header(self._types.columns)
        return features

    def _open(self, date: dt.date) -> Frame:
        if not self._headers:
            raise no_columns()
        headers = {file: self._without_folders(names) for file, names in self._headers.items()}
        groups, names = self._read_text(), self._names
        self.warn(*check_headers({file: headers[file] for file in groups}, self.features))
        text = self._trimmed(union_of_files(groups, self.features)[0])
        text, surveys = self._first_pass(text, [*names, *map(untrimmed, names)])
        found, cells = surveys[: len(names)], surveys[len(names) :]
        unused = [
            own.name
            for each, own in zip(found, cells, strict=True)
            if not self._needs_untrimmed(each, own)
        ]
        text = text.drop(*unused) if unused else text
        text, found = self._without_totals(*_without_trailing(text, found))
        marked = with_marks(found, self.options.get("decimal"), self._separators)
        columns = [
            each.as_whole() if spelling(each.name) in self.wholes else each for each in marked
        ]
        declared = ColumnNames(names).rekey(self._declared)
        self._types = CsvTypes(self, text, columns, declared, self.zone, self._separators)
        offsets = self._offsets(columns)
        rows = self._typed(text, self._types.changes(self.options) | offsets)
        features = self.features
        times = [name for name in names if self.use_of(name) == "time"]
        for name in filter(None, [features.date_column, *times]):
            features = with_date_pattern(rows, features, name)
        if features == self.features:
            return rows
        options = {name.casefold(): value for name, value in features.source.options.items()}
        return self._typed(text, self._types.changes(options | self.options) | offsets)

    @property
    @abstractmethod
    def _dialects(self) -> Mapping[str, Dialect]:
        """The dialect of each file that holds anything. One file may stand for several alike."""

    @property
    @abstractmethod
    def _folders(self) -> Iterable[str]:
        """The names of the columns that partition folders give."""

    @property
    @abstractmethod
    def _declared(self) -> Types:
        """The types in the source's `schema`, if it has one."""

    @abstractmethod
    def _read_text(self) -> Mapping[str, Frame]:
        """Read the files as text under their `_headers`, and leave out empty rows.

        Files that agree are read together, and named by the first of them.
        """

    @abstractmethod
    def _trimmed(self, text: Frame) -> Frame:
        """Trim each of `_names`, make it null where it is empty, and add its `untrimmed` cells."""

    @abstractmethod
    def _last_rows(self) -> Iterable[Cells]:
        """Return the last row of each file, trimmed and without the folders' columns."""

    def _first_pass(self, text: Frame, names: list[str]) -> tuple[Frame, list[TextColumn]]:
        """Survey these columns. An engine may look for misread rows in the same pass."""
        return text, surveyed(text, names)

    @cached_property
    def _headers(self) -> dict[str, list[str]]:
        """Each file's columns, as the config, the `schema` or else the first file spells them."""
        found = {file: self._header(file, dialect) for file, dialect in self._dialects.items()}
        known = ColumnNames(configured_columns(self.features), self._folders, *found.values())
        return {file: list(map(known.resolve, names)) for file, names in found.items()}

    @cached_property
    def _names(self) -> list[str]:
        """The columns of text that the files hold."""
        return self._without_folders(dict.fromkeys(chain(*self._headers.values())))

    @cached_property
    def _separators(self) -> set[str]:
        return {dialect.separator for dialect in self._dialects.values()}

    def _without_folders(self, names: Iterable[str]) -> list[str]:
        """A folder's value wins over that of a file's column with the same name."""
        folders = ColumnNames(self._folders)
        return [name for name in names if name not in folders]

    def _without_totals(
        self, text: Frame, found: list[TextColumn]
    ) -> tuple[Frame, list[TextColumn]]:
        surveys, option = {each.name: each.found for each in found}, self.options.get("totalrow")
        if option == "keep" or not any(kinds.TOTAL in survey for survey in surveys.values()):
            return text, found
        last_rows = list(self._last_rows())
        if totals := closing_totals(text, last_rows, surveys, option == "skip"):
            self.warn(f"The closing row {described(totals[0])} is a total, and is left out.")
            text = text.without_rows(totals)
            found = surveyed(text, list(surveys))
        surveys = {each.name: each.found for each in found}
        reject_subtotals(surveys)
        reject_footers([row for row in last_rows if row not in totals], surveys)
        return text, found

    def _needs_untrimmed(self, column: TextColumn, cells: TextColumn) -> bool:
        """An empty cell may be a label, though hardly among fractions, where it is common."""
        if not cells.found or column.name == TRAILING:
            return False
        if self.uses is not None:
            return self.use_of(column.name) in ("text", "any")
        return any(cells.found.values()) or column.own_type(self.zone) != pa.float64()

    def _offsets(self, columns: Iterable[TextColumn]) -> dict[str, Change]:
        """Marks the times whose hour depends on the zone, so that no model gets a guess."""
        zoned = [] if self.features.timezone else [c for c in columns if kinds.INSTANT in c.found]
        shifted = [each for each in zoned if re.search(_OFFSET, each.found[kinds.INSTANT])]
        if shifted and self.uses is None:
            self.warn(
                f"The column {shifted[0].name!r} holds {shifted[0].found[kinds.INSTANT]!r}, which "
                f"dates see in UTC. For its local times, name their zone as {timezone_setting()}, "
                "or `UTC` to keep these."
            )
        return {offset_of(c.name): Parse(pa.string(), c.name, only=_OFFSET) for c in shifted}

    def _typed(self, text: Frame, changes: dict[str, Change]) -> Frame:
        return text.with_columns(changes)

    def _dialect(self, head: str) -> Dialect:
        features = self.features
        needed = [*features.identity, *filter(None, [features.date_column])]
        return find_dialect(head, self.options, needed if self.uses is None else self.uses)

    def _header(self, path: str, dialect: Dialect) -> list[str]:
        names, is_named = list(dialect.names), has_header(self.options)
        if any(UNDECODED in name or "\0" in name for name in names):
            raise not_utf8(",".join(names), self.features)
        if declared := self._declared:
            own = self._without_folders(declared)
            given = list(map(ColumnNames(declared).resolve, names)) if is_named else own
            if sorted(given) not in (sorted(own), sorted(declared)):
                raise DataError(
                    f"The header of {path} is {some_of(names)}, and differs from `schema`. Give "
                    f"both the same names, or set {source_option('sep')}."
                )
            return given
        expects_more = self.features.identity != [self.features.date] and not self.use_of(names[0])
        if is_named and expects_more and not self.is_named_table and _nameless(names) == names[1:]:
            raise DataError(
                f"The first line of {path} reads as the one column {names[0]!r}. Set "
                f"{source_option('sep')} to the separator, or remove the lines above the "
                "header."
            )
        reject_duplicate_columns(names)
        return names

    def _with_mark(self, column: TextColumn) -> TextColumn:
        """Some of a column's rows may settle the decimal mark that all of them left open."""
        others = [each for each in self._types.columns if each.name != column.name]
        return with_marks([column, *others], self.options.get("decimal"), self._separators)[0]

    def _as_landed(self, rows: Frame, column: TextColumn, dtype: pa.DataType) -> dict[str, Change]:
        if is_numeric(dtype) and column.mark is None:
            raise DataError(unknown_mark(column))
        parse = column.parse(dtype, self._types.pattern_for(dtype))
        if (found := self._first_lost(rows, column, parse)) is not None:
            raise DataError(
                f"The column {column.name!r} has landed as {type_name(dtype)}, but holds "
                f"{found!r} on this date. Mend it, or set {source_option('nullValue')} or "
                f"{source_option('decimal')}. To make it text, use a new `storage`."
            )
        # The readings of text go, so that a word on another date leaves this date's rows alike.
        unused = {value_of(column.name), numbers_in(column.name)} & set(rows.columns)
        return column.typed(parse) | dict.fromkeys(unused, pa.scalar(None, pa.string()))

    def _first_lost(self, rows: Frame, column: TextColumn, parse: Parse) -> str | None:
        """Returns a value that is not of the type, or a carried one that the type would change."""
        if unparsed := rows.where_unparsed(column.name, parse).distinct_texts(column.name, 1):
            return unparsed[0]
        return self._types.first_changed(column) if is_numeric(parse.dtype) else None


def _without_trailing(text: Frame, found: list[TextColumn]) -> tuple[Frame, list[TextColumn]]:
    if (trailing := next((each for each in found if each.name == TRAILING), None)) is None:
        return text, found
    if trailing.found:
        raise DataError(
            f"Some rows hold a value such as {max(trailing.found.values())!r} after the last "
            "column that the header names. Give every column a name."
        )
    return text.drop(TRAILING), [each for each in found if each is not trailing]


def _require_a_header(columns: Sequence[TextColumn]) -> None:
    """A first line of values would pass for the columns' names."""
    names = [each.name for each in columns]
    unnamed = set(_nameless(names)) - {"_c0"}  # pandas' index has no name.
    if any(_A_VALUE.fullmatch(c.name) or (c.found and c.name in unnamed) for c in columns):
        raise DataError(
            f"The first line, {some_of(names, 6)}, does not read as a header. Put a line "
            f"of names first, or if it is one, set {source_option('header')} to true."
        )


def _nameless(names: list[str]) -> list[str]:
    return [name for place, name in enumerate(names) if name == f"_c{place}"]


def not_utf8(example: str, features: Features) -> DataError:
    return DataError(
        f"{features.source.path} is not UTF-8: it reads as {example[:60]!r}. Save it as UTF-8, or "
        f"set {source_option('encoding')}, such as windows-1252 or UTF-16."
    )


def misquoted(path: str, row: str) -> DataError:
    return DataError(
        f"{path} has a quote that is never closed, or text after a closing one, so rows or values "
        f"would change.{f' The row starts {row[:60]!r}.' if row else ''} Mend it, or if no value "
        f'is quoted, set {source_option("quote")} to "".'
    )
