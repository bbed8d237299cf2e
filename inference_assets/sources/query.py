"""The rules for a source that is a file of SQL, on either engine."""

import datetime as dt
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from pathlib import Path

from inference_assets.config.column_names import ColumnNames
from inference_assets.config.features import Features, Source
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import Types
from inference_assets.errors import ConfigError, InferenceError
from inference_assets.sources.format import SourceFormat
from inference_assets.sources.options import read_query
from inference_assets.sources.query_text import (
    in_sparks_syntax,
    reject_quoted_placeholders,
    uses_run_date,
)


@dataclass
class QueryFormat(SourceFormat):
    _: KW_ONLY
    # Makes the engine's reader for one of the named tables.
    reader_of: Callable[[Features], SourceFormat]
    # The readers of the named Delta tables. A copy of this reader shares them, and so reads the
    # same versions: unlike a changed file, a new commit is no reason to land once more.
    snapshots: dict[str, SourceFormat] = field(default_factory=dict)

    @property
    def is_dated(self) -> bool:
        return super().is_dated or uses_run_date(self._text())

    def open_dates(self, today: dt.date) -> tuple[Frame, str]:
        if self.source.dates_sql is None:
            return super().open_dates(today)
        rows = self._query("dates_sql", today)
        if len(names := rows.columns) != 1:
            raise ConfigError(
                f"features.source.dates_sql returns {len(names)} columns. Select only the date."
            )
        return rows, names[0]

    def version(self, date: dt.date) -> object:
        """Return the text and every table's version, or None if the rows depend on more."""
        if not self.source.tables:
            return None
        from inference_assets.sources.query_inputs import reads_only  # sqlglot is slow to import

        if not reads_only(text := self._text(), self.source.tables, self._is_built_in):
            return None
        versions = {name: self._version_of(name, date) for name in self.source.tables}
        return None if None in versions.values() else (text, versions, self.source.model_dump())

    def skipped(self) -> list[str]:
        return [warning for name in self._opened for warning in self._readers[name].skipped()]

    def type_warning(self, rows: Frame, landed: Types) -> str | None:
        found = {
            name: self._readers[name].type_warning(own, ColumnNames(own.columns).rekey(landed))
            for name, own in self._opened.items()
        }
        return " ".join(_about_table(name, text) for name, text in found.items() if text) or None

    @abstractmethod
    def _run(self, key: str, text: str, tables: Mapping[str, Frame], date: dt.date) -> Frame:
        """Plan the query in the file that `key` names. No row is read."""

    def _is_built_in(self, function: str) -> bool:
        return True

    def _open(self, date: dt.date) -> Frame:
        return self._query("sql", date)

    def _query(self, key: str, date: dt.date) -> Frame:
        text = self._text(key)
        return self._run(key, text, self._tables_in(text, date), date)

    def _text(self, key: str = "sql") -> str:
        text = read_query(Path(getattr(self.source, key)), key)
        reject_quoted_placeholders(text, key)
        return in_sparks_syntax(text) if self.source.tables else text

    def _tables_in(self, text: str, date: dt.date) -> dict[str, Frame]:
        """Open only the tables that the text mentions, since typing a CSV file takes a pass."""
        names = [name for name in self.source.tables if re.search(rf"(?i)\b{name}\b", text)]
        for name in names:
            if name not in self._opened:
                with self._reading(name) as reader:
                    self._opened[name] = reader.open(date)
                self.warn(*(_about_table(name, note) for note in reader.notes))
        return {name: self._opened[name] for name in names}

    def _version_of(self, name: str, date: dt.date) -> object:
        """The files of every date count, since a query may look back in time."""
        with self._reading(name) as reader:
            if table := reader.delta_table:
                self.snapshots[name] = reader
                return table.version, table.written_at()
            undated = reader.features.model_copy(update={"date_column": None})
            return replace(reader, features=undated).version(date)

    @cached_property
    def _opened(self) -> dict[str, Frame]:
        return {}

    @cached_property
    def _readers(self) -> dict[str, SourceFormat]:
        """Each table is read by the section's rules, so that a key or a date is typed as one."""

        def reader(table: Source) -> SourceFormat:
            features = self.features.model_copy(update={"source": table})
            return replace(self.reader_of(features), is_named_table=True)

        return {name: reader(table) for name, table in self.source.tables.items()} | self.snapshots

    @contextmanager
    def _reading(self, name: str) -> Iterator[SourceFormat]:
        try:
            with self._readers[name].opening():
                yield self._readers[name]
        except InferenceError as error:
            raise type(error)(_about_table(name, str(error))) from error


def _about_table(name: str, message: str) -> str:
    """A table's reader takes its settings to be those of the whole source."""
    return message.replace("features.source", f"features.source.tables.{name}")
