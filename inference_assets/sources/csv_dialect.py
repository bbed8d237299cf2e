"""Find a CSV file's separator and header in its first lines, for both engines.

The separator comes from Python's `csv.Sniffer`. DuckDB's sniffer is not on clusters, and it skips
rows of data as a title where later rows are wider.
"""

import csv
import io
import re
import string
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

from inference_assets.errors import DataError, first_line, source_option
from inference_assets.models.inputs.names import spelling

HEAD_LINES = 50
LONGEST_ROW = 4 * 2**20
csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))

# Where several fit, the comma comes last, since it is common within names and numbers too.
_SEPARATORS = "\t;|,"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[\t;,]*', re.IGNORECASE)
_NUMBER_OR_DATE = re.compile(r"[-+]?\.?\d[-\d.,:/ T]*")
# Stands for a separator of several characters, which Spark takes and Python does not.
_UNIT_SEPARATOR = "\x1f"

# Names the empty column that a separator at the end of each row, but not of the header, makes.
TRAILING = "__after_the_last_column"
# A line without the table's columns is no row if it is a comment, or the Ctrl-Z that ends a file.
NO_ROW = r"^(#( |$)|\x1a\s*$)"

Row = tuple[str, ...]


@dataclass(frozen=True)
class Dialect:
    separator: str
    # Empty for a file that holds nothing. A column without a name is called as Spark calls it.
    names: Row
    # The title, the comments and the header, and how many lines of the file they take.
    top_rows: tuple[Row, ...]
    top_lines: int


def find_dialect(head: str, options: Mapping[str, str], needed: Collection[str]) -> Dialect:
    """`options` are by their names without case, and `needed` names columns that it should have.

    Columns are bound by name, so a wrong choice of header ends in an error and not in a result.
    """
    lines = list(islice(io.StringIO(head.removeprefix("\ufeff"), newline=""), HEAD_LINES))
    try:
        return _Head(lines, options).dialect(set(map(spelling, needed)))
    except csv.Error as error:
        raise unreadable(first_line(error)) from error


def quote_of(options: Mapping[str, str]) -> str:
    """Returns an empty string if no value is quoted."""
    return options.get("quote", '"').strip("\0")


def has_header(options: Mapping[str, str]) -> bool:
    return options.get("header", "true").lower() == "true"


def encoding_of(options: Mapping[str, str]) -> str | None:
    return options.get("encoding") or options.get("charset")


def unreadable(cause: str) -> DataError:
    return DataError(
        f"A file cannot be read. {cause[:400]}. Check that it is whole and holds only the table, "
        f"or set {source_option()}, such as sep, quote or encoding."
    )


class _Head:
    def __init__(self, lines: list[str], options: Mapping[str, str]) -> None:
        self._quote, self._has_header = quote_of(options), has_header(options)
        self._given = (options.get("sep") or options.get("delimiter") or "").replace("\\t", "\t")
        self._lines, self._hint = lines, None
        for at, line in enumerate(lines):
            if options.get("comment") and line.startswith(options["comment"]):
                lines[at] = "\n"
            elif at == 0 and (hint := _EXCEL_HINT.fullmatch(line.strip("\r\n"))):
                self._given, self._hint = self._given or hint[1], at
        self._starts = [
            at
            for at, line in enumerate(lines)
            if at != self._hint and line.strip(f'{string.whitespace}{_SEPARATORS}"\0')
        ]

    def dialect(self, needed: set[str]) -> Dialect:
        if not self._starts:
            return Dialect(self._given or ",", (), (), 0)
        if not self._has_header:
            first = self._with_header_at(self._starts[0])
            names = tuple(f"_c{place}" for place in range(len(first.top_rows[-1])))
            return Dialect(first.separator, names, first.top_rows[:-1], self._starts[0])
        likeliest = next(filter(self._is_header, self._starts), self._starts[0])
        others = (at for at in self._starts if all(n in spelling(self._lines[at]) for n in needed))
        found = map(self._with_header_at, chain([likeliest], others))
        each = (_uncommented(one, needed) for one in found)
        complete = (one for one in each if needed <= set(map(spelling, one.names)))
        return next(complete, None) or self._with_header_at(likeliest)

    def _with_header_at(self, at: int) -> Dialect:
        separator = self._separator(at)
        reader = self._reader(self._lines[at:], separator)
        header = _trimmed(next(reader))
        names = tuple(name or f"_c{place}" for place, name in enumerate(header))
        rows = self._rows(self._lines[at + reader.line_num :], separator)
        below = [row for row in rows if not re.match(NO_ROW, row[0])]
        if below and all(row[len(header) :] == ("",) for row in below):
            names += (TRAILING,)
        above = self._rows(self._lines[:at], separator)
        return Dialect(separator, names, (*above, header), at + reader.line_num)

    def _is_header(self, at: int) -> bool:
        """A header names most of the columns below it, and has only remarks above it."""
        separator = self._separator(at)
        header, *below = self._rows(self._lines[at:], separator) or [()]
        widths = Counter(map(len, below))
        is_as_wide = widths[len(header)] == max(widths.values(), default=0)
        holds_values = any(map(_NUMBER_OR_DATE.fullmatch, header))
        if len(header) < 2 or holds_values or not is_as_wide:
            return False
        # pandas gives its index no name, so the first column needs none.
        used = {place for row in below for place, cell in enumerate(row) if cell} - {0}
        named = {place for place, name in enumerate(header) if name}
        if 2 * len(used & named) <= len(used) > 0 or header[0].startswith("# "):
            return False
        above = self._rows(self._lines[:at], separator)
        return all(
            row[0].startswith("#") or len(row) != len(header) or _is_mostly_empty(row, len(named))
            for row in above
        )

    def _separator(self, at: int) -> str:
        """Returns the one that the line shares with the next, or else one that it has itself."""
        if self._given:
            return self._given
        # The sniffer would take an apostrophe for a quote, and count separators within quotes.
        unquoted = re.sub('"[^"]*"|[\'"]', "q", "".join(self._lines[at:]))
        lines = [line for line in re.split("[\r\n]", unquoted) if line.strip()]
        return _sniffed(lines[:2]) or _sniffed(lines[:1]) or ","

    def _rows(self, lines: Sequence[str], separator: str) -> list[Row]:
        return list(filter(any, map(_trimmed, self._reader(lines, separator))))

    def _reader(self, lines: Sequence[str], separator: str) -> Any:
        return csv.reader(
            (line.replace(separator, _UNIT_SEPARATOR) for line in lines)
            if separator[1:]
            else lines,
            delimiter=_UNIT_SEPARATOR if separator[1:] else separator,
            quotechar=self._quote or None,
            quoting=csv.QUOTE_MINIMAL if self._quote else csv.QUOTE_NONE,
            skipinitialspace=True,
        )


def _uncommented(dialect: Dialect, needed: set[str]) -> Dialect:
    """NumPy writes a header as `# x,y`, but `# of items` is a name."""
    first = dialect.names[0].removeprefix("#").lstrip()
    if spelling(first) not in needed or spelling(first) in map(spelling, dialect.names[1:]):
        return dialect
    is_a_name = spelling(dialect.names[0]) in needed - {spelling(first)}
    return dialect if is_a_name else replace(dialect, names=(first, *dialect.names[1:]))


def _sniffed(lines: Sequence[str]) -> str | None:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        return sniffer.sniff("\n".join(lines), _SEPARATORS).delimiter
    except csv.Error:
        return None


def _trimmed(cells: Sequence[str]) -> Row:
    return tuple(cell.strip(string.whitespace) for cell in cells)


def _is_mostly_empty(row: Row, width: int) -> bool:
    """A spreadsheet pads a title with separators to the width of its table."""
    return 2 * sum(map(bool, row)) <= width
