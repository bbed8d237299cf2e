"""One CSV file as columns of text. Arrow parses it, once its quotes are known to pair up."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv
from pyarrow import fs

from inference_assets.arrow.stream import Batches
from inference_assets.config.features import Features
from inference_assets.errors import first_line
from inference_assets.sources.csv import UNDECODED, misquoted, not_utf8
from inference_assets.sources.csv_dialect import (
    HEAD_LINES,
    LONGEST_ROW,
    NO_ROW,
    Dialect,
    encoding_of,
    quote_of,
    unreadable,
)
from inference_assets.sources.files import reading


@dataclass
class CsvFile:
    system: fs.FileSystem
    path: str
    features: Features
    # By their names without case.
    options: Mapping[str, str]
    find_dialect: Callable[[str], Dialect]

    @cached_property
    def dialect(self) -> Dialect:
        with reading(self.path), self._text() as text:
            lines = iter(lambda: text.readline(LONGEST_ROW + 1), "")
            return self.find_dialect("".join(islice(lines, HEAD_LINES)))

    def batches(self, names: list[str]) -> Batches:
        """Yields the values as they are written, and null where they are empty."""
        if not self._has_rows:
            return
        opening = arrow_csv.ReadOptions(
            column_names=names,
            skip_rows=self.dialect.top_lines,
            block_size=LONGEST_ROW,
            encoding=encoding_of(self.options) or "utf8",
        )
        blank = f" \t\r\n{self.dialect.separator}"
        parsing = arrow_csv.ParseOptions(
            delimiter=self.dialect.separator,
            quote_char=quote_of(self.options) or False,
            newlines_in_values=True,
            # With one column, an empty line is how a spreadsheet saves a missing value.
            ignore_empty_lines=len(names) > 1,
            invalid_row_handler=lambda row: (
                "error" if row.text.strip(blank) and not re.match(NO_ROW, row.text) else "skip"
            ),
        )
        converting = arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        )
        try:
            with self.system.open_input_stream(self.path) as stream:
                yield from arrow_csv.open_csv(stream, opening, parsing, converting)
        except pa.ArrowInvalid as error:
            if "invalid UTF8" in str(error):
                with self._text() as text:
                    line = next((line for line in text if UNDECODED in line), "")
                raise not_utf8(line.strip(), self.features) from error
            raise unreadable(f"{self.path}: {first_line(error)}") from error

    @contextmanager
    def _text(self) -> Iterator[TextIO]:
        try:
            with self.system.open_input_stream(self.path) as stream:
                encoding = encoding_of(self.options) or "utf-8"
                is_utf8 = codecs.lookup(encoding).name == "utf-8"
                yield io.TextIOWrapper(stream, "utf-8-sig" if is_utf8 else encoding, "replace", "")
        except LookupError as error:
            raise unreadable(f"{self.path}: {first_line(error)}") from error

    @cached_property
    def _has_rows(self) -> bool:
        """Also checks the quotes of the rows, once."""
        with self._text() as text:
            for _ in range(self.dialect.top_lines):
                text.readline()
            if not (first := text.readline()):
                return False
            if quote := quote_of(self.options):
                self._check_quotes(_lines_with(quote, first, text), quote)
        return True

    def _check_quotes(self, lines: Iterator[str], quote: str) -> None:
        """Arrow would drop a stray quote, and take the rows after an open one for one value."""
        separator, pending = self.dialect.separator, list[str]()
        may_break = self.options.get("multiline", "").lower() != "false"
        # Python's parser takes no spaces after a closing quote.
        padded = re.compile(f"{re.escape(quote)} +(?=[{re.escape(separator)}\r\n]|$)")

        def noted() -> Iterator[str]:
            for line in lines:
                pending.append(line)
                yield padded.sub(quote, line) if f"{quote} " in line else line

        options = {"delimiter": separator, "quotechar": quote, "skipinitialspace": True}
        try:
            for _ in csv.reader(noted(), strict=True, **options):  # type: ignore[arg-type]
                if len(pending) > 1 and not may_break:
                    raise csv.Error
                pending.clear()
        except csv.Error as error:
            raise misquoted(self.path, pending[0].rstrip("\r\n")) from error


def _lines_with(quote: str, first: str, rest: TextIO) -> Iterator[str]:
    """A line without a quote neither opens nor closes one, so it needs no parsing."""
    block = first
    while block:
        if quote in block:
            yield from (line for line in io.StringIO(block, newline="") if quote in line)
        block = rest.read(2**20) + rest.readline()


def trimmed(text: pa.Array) -> pa.Array:
    """Remove the spaces around a value, and the quotes that a space before them hid from Arrow."""
    if _lowest_byte(text) > ord(" "):
        return text
    if pc.match_substring(text, ' "').true_count:
        quoted = pc.match_substring_regex(text, r'^\s+".*"\s*$')
        inner = pc.replace_substring_regex(text, r'^\s+"(.*)"\s*$', r"\1")
        text = pc.if_else(quoted, pc.replace_substring(inner, '""', '"'), text)
    text = pc.ascii_trim_whitespace(text)
    return pc.if_else(pc.equal(text, ""), None, text)


def untrimmed_cells(text: pa.Array, null: str | None) -> pa.Array:
    """Returns the cells that are empty or have spaces around them, unless they spell `null`."""
    if _lowest_byte(text) > ord(" "):
        if not text.null_count:
            return pa.nulls(len(text), pa.string())
        return pc.if_else(text.is_null(), "", None)
    value = pc.ascii_trim_whitespace(text)
    is_padded = pc.not_equal(value, text)
    is_padded = pc.and_(is_padded, pc.not_equal(value, null)) if null else is_padded
    return pc.if_else(is_padded.fill_null(True), text.fill_null(""), None)


def _lowest_byte(text: pa.Array) -> int:
    """This is far quicker than a search, and rules most columns out."""
    data = text.buffers()[2]
    return int(np.frombuffer(data, np.uint8).min(initial=255)) if data else 255


def empty_rows(batch: pa.RecordBatch) -> pa.Array:
    """A spreadsheet saves an empty row as a line of separators."""
    is_empty = pa.repeat(True, len(batch))
    for values in batch.columns:
        if not (is_empty := pc.and_(is_empty, trimmed(values).is_null())).true_count:
            break
    return is_empty
