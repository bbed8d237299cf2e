"""What a kind of source must tell a run, on either engine."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import pyarrow as pa

from inference_assets.config.column_names import ColumnNames
from inference_assets.config.features import Features, Source
from inference_assets.engine.changes import Change
from inference_assets.engine.frame import Frame
from inference_assets.engine.table import Table
from inference_assets.engine.types import Types
from inference_assets.errors import DataError, setting, source_setting
from inference_assets.models.inputs.names import spelling
from inference_assets.models.inputs.readings import Use, is_reading
from inference_assets.sources.columns import (
    configured_columns,
    reject_duplicate_columns,
    reject_too_many_columns,
    with_configured_columns,
)
from inference_assets.sources.dates import rows_on
from inference_assets.sources.file_groups import LACKING, lacking_in
from inference_assets.sources.folders import folder_casts
from inference_assets.sources.options import reader_options


@dataclass
class SourceFormat(ABC):
    features: Features
    _: KW_ONLY
    # The columns to read as text if the files store no types.
    as_text: ColumnNames = field(default_factory=ColumnNames)
    # How the models take each column, by its `spelling`, if the models are known already.
    uses: Mapping[str, Use] | None = None
    # Those of them that every model's signature takes as whole numbers.
    wholes: frozenset[str] = frozenset()
    # Whether it is one of a query's tables, which need not have the section's columns.
    is_named_table: bool = False
    # The warnings that have come up in opening and reading the source.
    notes: list[str] = field(default_factory=list, init=False)

    # The rows that were opened last, if their files differ in their columns.
    _uneven: Frame | None = field(default=None, init=False)

    # Whether an option can say how its dates are written.
    takes_date_patterns: ClassVar[bool] = False

    @property
    def source(self) -> Source:
        return self.features.source

    @cached_property
    def options(self) -> dict[str, str]:
        """The reader's options, by their names without case."""
        return {name.casefold(): value for name, value in reader_options(self.source, {}).items()}

    def warn(self, *messages: str) -> None:
        """Note each message once, however often the files are read."""
        self.notes += [message for message in messages if message not in self.notes]

    def use_of(self, name: str) -> Use | None:
        """Returns None for a column that no model is known to take."""
        return (self.uses or {}).get(spelling(name))

    @property
    def delta_table(self) -> Table | None:
        """The source itself if it is a Delta table, which is read in place and never landed."""
        return None

    @property
    def is_dated(self) -> bool:
        """If not, it holds whatever is current, and the run's date is only stamped on the rows."""
        return self.features.date_column is not None

    def open(self, date: dt.date) -> Frame:
        """Returns the rows of every date, in the source's own columns."""
        readings = list(filter(is_reading, (rows := self.open_for_models(date)).columns))
        return rows.drop(*readings) if readings else rows

    def open_for_models(self, date: dt.date) -> Frame:
        """Returns them with the other readings of text, among which each model's input chooses.

        The columns that the config names are spelt as it spells them.
        """
        path, kind = self.source.path, self.source.format
        if path and kind != "delta" and Path(path, "_delta_log").exists():
            raise DataError(
                f"{path} is a Delta table. As {kind}, its replaced and deleted rows would be read "
                f"too. {setting('Set features.source.format to delta', 'Name its folder')}."
            )
        with self.opening():
            # Spark Connect finds mistakes only when it is asked for the names.
            if not (rows := self._open(date)).columns:
                raise no_columns()
        reject_duplicate_columns(rows.columns)
        rows = ColumnNames(configured_columns(self.features)).rename(rows)
        if LACKING in rows.columns:
            self._uneven, rows = rows, rows.drop(LACKING)
        reject_too_many_columns(rows)
        return rows

    def lacking(self, date: dt.date | None = None) -> list[str]:
        """Returns the columns that some opened file lacks, among those with rows on the date."""
        if (rows := self._uneven) is None or LACKING not in rows.columns:
            return []
        return lacking_in(rows_on(rows, self.features, date) if date else rows)

    def skipped(self) -> list[str]:
        """Warn of files that are left out, where finding them takes a listing of its own."""
        return []

    def open_dates(self, today: dt.date) -> tuple[Frame, str]:
        """Return rows that hold the source's present dates, and the name of that column."""
        return with_configured_columns(self.open(today), self.features), self.features.date

    def opening(self) -> AbstractContextManager[None]:
        """Within this, the engine's errors name their cause and remedy."""
        return nullcontext()

    def version(self, date: dt.date) -> object:
        """Return what changes whenever the date's rows may, or None. It reads no rows."""
        return None

    def spread(self, rows: Frame, plain: Frame, date: dt.date) -> Frame:
        """Share the rows out if too few tasks would land them. `plain` is the same, unwatched."""
        return rows

    def type_warning(self, rows: Frame, landed: Types) -> str | None:
        """Warn of columns that may not be read as they were meant."""
        return None

    def casts(self, rows: Frame, landed: Types) -> dict[str, Change]:
        """Return what gives a date's columns the `landed` types, which are by the rows' names."""
        return folder_casts(rows, landed, self.features)

    def reread(
        self, rows: Frame, name: str, was: pa.DataType, now: pa.DataType
    ) -> dict[str, Change]:
        """Returns how the landed rows' column would be read now, unless that would lose a value."""
        return {}

    def guess(self, today: dt.date) -> Features:
        """Return the section for `init`, with the options that the files show they need."""
        return self.features

    @abstractmethod
    def _open(self, date: dt.date) -> Frame: ...


def no_columns() -> DataError:
    return DataError(f"The source is empty: it has no columns. Correct {source_setting()}.")


def no_table(table: Table) -> DataError:
    return DataError(f"There is no table at {table.location}. Correct {source_setting()}.")
