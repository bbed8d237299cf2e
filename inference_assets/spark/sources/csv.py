"""CSV files, read as text by Spark. `sources.csv` gives the columns their types."""

import codecs
import re
import string
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from inference_assets.config.column_names import ColumnNames
from inference_assets.engine.changes import Change, Parse
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import Types
from inference_assets.models.inputs.readings import untrimmed
from inference_assets.sources.csv import UNDECODED, CsvFormat, misquoted, not_utf8
from inference_assets.sources.csv_dialect import (
    HEAD_LINES,
    LONGEST_ROW,
    NO_ROW,
    Dialect,
    encoding_of,
    has_header,
    unreadable,
)
from inference_assets.sources.csv_totals import Cells
from inference_assets.sources.options import reader_options
from inference_assets.sources.text_columns import TextColumn, surveyed
from inference_assets.spark.columns import column, with_columns
from inference_assets.spark.frame import SparkFrame, dataframe
from inference_assets.spark.parsing import parsed_as
from inference_assets.spark.sources.folders import load_files, load_without_markers
from inference_assets.spark.sources.format import SparkFiles, base_option, paths_of
from inference_assets.spark.types import types_of

_MALFORMED, _FILE, _PLACE = "_malformed_row", "_source_file", "_place_in_file"
# This column is null except in the rows that Spark may have misread.
_SUSPECT = "_may_be_misread"
_DEFAULT_OPTIONS = {
    # A line that does not fit is found in this column, and is then an error.
    "mode": "PERMISSIVE",
    "columnNameOfCorruptRecord": _MALFORMED,
    # As spreadsheets write it: quotes are doubled, and may hold line breaks.
    "escape": '"',
    "multiLine": "true",
    # Otherwise a stray quote would close an earlier one, and make one value of the rows between.
    "unescapedQuoteHandling": "RAISE_ERROR",
}
_TRIMMING = ("ignoreLeadingWhiteSpace", "ignoreTrailingWhiteSpace")
# With one of these, the user has asked for Spark's own reading of values.
_VALUE_OPTIONS = {
    *("locale", "timezone", "timestampntzformat"),
    *("nanvalue", "positiveinf", "negativeinf"),
}

# Spark and Python may differ in these where they parse a title.
_IGNORED = '\ufeff" \t\r\n'


class _Layout(NamedTuple):
    """Files that agree in this are read together."""

    dialect: Dialect
    line_end: str


class Csv(CsvFormat, SparkFiles):
    zone = "UTC"  # which stands for the session's

    def _read_text(self) -> dict[str, Frame]:
        groups = self._groups.items()
        return {file: SparkFrame(rows.drop(_MALFORMED, _FILE, _PLACE)) for file, rows in groups}

    def _trimmed(self, text: Frame) -> Frame:
        cells = {untrimmed(name): self._untrimmed(name) for name in self._names}
        return SparkFrame(with_columns(dataframe(text), cells | self._values(self._names)))

    def _first_pass(self, text: Frame, names: list[str]) -> tuple[Frame, list[TextColumn]]:
        """Only files with a suspect row pay for another pass, which finds what is wrong."""
        try:
            *columns, suspects = surveyed(text, [*names, _SUSPECT])
        except (PySparkException, Py4JJavaError) as error:
            if "Unescaped quote" not in str(error):
                raise
            named = re.search(r"while reading file (\S+)\. ", str(error))
            raise misquoted(unquote(named[1]) if named else str(self.source.path), "") from error
        for file, rows in self._groups.items() if suspects.found else ():
            self._reject_misread_rows(rows, self._without_folders(self._headers[file]))
        return text.drop(_SUSPECT), columns

    def _typed(self, text: Frame, changes: dict[str, Change]) -> Frame:
        if not self.options.keys() & _VALUE_OPTIONS:
            return text.with_columns(changes)
        typed = {n: c for n, c in changes.items() if isinstance(c, Parse) and c.source == n}
        rows = text.with_columns({name: changes[name] for name in changes if name not in typed})
        options = {name: value for name, value in self.options.items() if name != "delimiter"}
        parsed = {name: parsed_as(name, parse, options) for name, parse in typed.items()}
        return SparkFrame(with_columns(dataframe(rows), parsed))

    def _last_rows(self) -> Iterator[Cells]:
        for file, rows in self._groups.items():
            values = self._values(names := self._without_folders(self._headers[file]))
            cells = F.array(*(values.get(name, column(name)) for name in names))
            for _, row in rows.groupBy(_FILE).agg(F.max_by(cells, _PLACE)).collect():
                yield dict(zip(names, row, strict=True))

    @cached_property
    def _declared(self) -> Types:
        return types_of(self._schema) if self._schema else {}

    @property
    def _folders(self) -> list[str]:
        return self.listing[1]

    @property
    def _dialects(self) -> dict[str, Dialect]:
        return {unquote(uris[0]): layout.dialect for layout, uris in self._layouts.items()}

    @cached_property
    def _schema(self) -> DataFrame | None:
        return self.spark.createDataFrame([], self.source.ddl) if self.source.ddl else None

    @cached_property
    def _lines(self) -> DataFrame:
        """Split only at line feeds, so that the bytes of any encoding can be joined again."""
        options = self.options | {"linesep": "\n"}
        return load_without_markers(self.spark, self.source.path, "text", options)

    @cached_property
    def _layouts(self) -> dict[_Layout, list[str]]:
        """The files that hold anything, by what their first lines show."""
        lines = self._lines.where("_metadata.file_block_start = 0").select(
            F.substring(F.col("value").cast("binary"), 1, LONGEST_ROW + 1).alias("line"),
            F.col("_metadata.file_path").alias("uri"),
            F.monotonically_increasing_id().alias("place"),
        )
        number = F.row_number().over(Window.partitionBy("uri").orderBy("place"))
        first = lines.select("uri", number.alias("n"), "line").where(F.col("n") <= HEAD_LINES)
        heads = defaultdict[str, list[bytes]](list)
        for uri, _, line in sorted(first.collect()):
            heads[uri].append(bytes(line))
        layouts = defaultdict[_Layout, list[str]](list)
        for uri, own in heads.items():
            head = b"\n".join(own).decode(self._encoding, "replace")
            # With a line feed as the end, a carriage return before it is white space.
            line_end = self.options.get("linesep") or ("\n" if len(own) > 1 else "\r")
            if (dialect := self._dialect(head.replace(line_end, "\n"))).names:
                layouts[_Layout(dialect, line_end if line_end in head else "\n")].append(uri)
        return layouts

    @cached_property
    def _is_padded(self) -> bool:
        """If values have spaces around them, Spark must leave those for a model that knows them.

        It cannot where a space comes before a quote, since it would then overlook the quote.
        """
        if self.options.keys() & set(map(str.casefold, _TRIMMING)):
            return False
        marks = "|".join(rf"\Q{each}\E" for each in sorted(self._separators))
        # Each quoted value becomes one quote, and UTF-16 loses its zero bytes.
        line = F.regexp_replace(F.translate("value", "\0", ""), '"[^"]*"', '"')
        padded, before_a_quote = (
            self._lines.where(F.col("value").contains(" "))
            .agg(
                F.bool_or(line.rlike(rf"(^|{marks}) | ({marks}|$)")),
                F.bool_or(line.rlike(rf'(^|{marks}) +"')),
            )
            .collect()[0]
        )
        return bool(padded and not before_a_quote)

    def _values(self, names: Sequence[str]) -> dict[str, Column]:
        """Returns the columns that Spark has not trimmed itself, without their spaces."""
        nulls = ["", self.options.get("nullvalue", "")]
        values = {name: _without_spaces(column(name)) for name in names if self._is_padded}
        return {name: F.when(~value.isin(nulls), value) for name, value in values.items()}

    def _untrimmed(self, name: str) -> Column:
        cell, null = column(name), self.options.get("nullvalue")
        # Spark has made a null of that word too, which is no empty cell.
        empty = F.when(cell.isNull() & F.lit(not null), "")
        if not self._is_padded:
            return empty
        cell = F.regexp_replace(cell, r"\r\z", "")  # This is part of the line's end.
        value = _without_spaces(cell)
        is_kept = ((value != cell) | (cell == "")) & ~value.eqNullSafe(F.lit(null or None))
        return F.when(is_kept, cell).otherwise(empty)

    @cached_property
    def _encoding(self) -> str:
        """Python's name for it. Latin-1 finds the dialect in one that only Java knows."""
        with suppress(LookupError):
            return codecs.lookup(encoding_of(self.options) or "utf-8").name
        return "latin-1"

    @cached_property
    def _groups(self) -> dict[str, DataFrame]:
        """For the first file of each layout, the rows of all its files."""
        return {unquote(uris[0]): self._load(each, uris) for each, uris in self._layouts.items()}

    def _load(self, layout: _Layout, uris: Sequence[str]) -> DataFrame:
        names = self._headers[unquote(uris[0])]
        uris = uris if len(self._layouts) > 1 else []  # Otherwise, all that the path names.
        fields = [StructField(name, StringType()) for name in [*names, _MALFORMED]]
        folders, named = ColumnNames(self._folders), ColumnNames(names)
        declared = self._schema.schema.fields if self._schema else []
        fields += [each for each in declared if each.name in folders and each.name not in named]
        defaults = {"sep": layout.dialect.separator, "lineSep": layout.line_end}
        defaults |= dict.fromkeys(_TRIMMING, str(not self._is_padded).lower())
        defaults |= base_option(self.features, uris) if uris else {}
        options = reader_options(self.source, _DEFAULT_OPTIONS | defaults)
        options = {
            k: v for k, v in options.items() if k.casefold() not in ("header", "enforceschema")
        }
        options["header"] = str(self._is_plain(layout.dialect)).lower()
        paths = paths_of(uris) or str(self.source.path)
        rows = load_files(self.spark, self, paths, options, StructType(fields))
        place = F.struct("_metadata.file_block_start", F.monotonically_increasing_id())
        rows = rows.withColumns({_FILE: F.col("_metadata.file_path"), _PLACE: place})
        return self._table_rows(rows, layout.dialect, self._without_folders(names))

    def _is_plain(self, dialect: Dialect) -> bool:
        """Spark can skip the header by itself only if it is the first line."""
        return has_header(self.options) and dialect.top_lines == 1

    def _table_rows(self, rows: DataFrame, dialect: Dialect, names: list[str]) -> DataFrame:
        """Leave out the rows that are empty or above the table, and mark the suspect ones."""
        cells = F.concat_ws("", *map(column, names))
        line = F.coalesce(F.col(_MALFORMED), F.lit(""))
        is_empty = (_without_spaces(cells) if self._is_padded else cells) == ""
        is_left_out = (is_empty & ~line.rlike(r"[\p{L}\d]")) | line.rlike(NO_ROW)
        if not self._is_plain(dialect):  # Spark cannot skip lines, so they are known by their text
            top = [_letters("".join(row[: len(names)])) for row in dialect.top_rows]
            is_left_out |= F.translate(cells, _IGNORED, "").isin(top)
        is_suspect = (line != "") | cells.contains(UNDECODED) | column(names[-1]).contains("\n")
        return rows.where(~is_left_out).withColumn(_SUSPECT, F.when(is_suspect, "true"))

    def _reject_misread_rows(self, rows: DataFrame, names: list[str]) -> None:
        cells = F.concat_ws(",", *map(column, names))
        malformed, undecoded, ends_in_a_break = rows.agg(
            F.max(F.when(F.col(_MALFORMED).isNotNull(), F.struct(_FILE, _MALFORMED))),
            F.max(F.when(cells.contains(UNDECODED), cells)),
            F.bool_or(column(names[-1]).contains("\n")),
        ).collect()[0]
        # Scraped text often holds the replacement character itself.
        may_be_undecoded = undecoded and not encoding_of(self.options)
        if may_be_undecoded and self._lines.where("NOT is_valid_utf8(value)").head():
            raise not_utf8(undecoded, self.features)
        has_own_quoting = self.options.keys() & {"multiline", "quote", "escape"}
        if (ends_in_a_break or malformed) and not has_own_quoting:
            self._reject_an_open_quote()
        if malformed and "mode" not in self.options:
            file, row = unquote(malformed[0]), malformed[1].strip()[:200]
            raise unreadable(f"{file}: the row {row!r} does not have {len(names)} columns")

    def _reject_an_open_quote(self) -> None:
        """Spark takes the rest of the file for one value."""
        quotes = F.sum(F.regexp_count("value", F.lit('"'))).alias("quotes")
        by_file = self._lines.groupBy(F.col("_metadata.file_path")).agg(quotes)
        if found := by_file.where(F.col("quotes") % 2 == 1).first():
            raise misquoted(unquote(found[0]), "")


def _without_spaces(text: Column) -> Column:
    return F.btrim(text, F.lit(string.whitespace))


def _letters(text: str) -> str:
    return text.translate(dict.fromkeys(map(ord, _IGNORED)))
