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

from inference_assets.config.features import Features, Source
from inference_assets.config.limits import MOST_COLUMNS
from inference_assets.engine.changes import Change
from inference_assets.engine.frame import Frame
from inference_assets.engine.table import Table
from inference_assets.engine.types import Types
from inference_assets.errors import DataError
from inference_assets.models.inputs.names import spelling
from inference_assets.models.inputs.readings import Use, is_reading
from inference_assets.sources.dates import rows_on, with_configured_columns
from inference_assets.sources.file_groups import LACKING, lacking_in
from inference_assets.sources.folders import folder_casts
from inference_assets.sources.options import reader_options


@dataclass
class SourceFormat(ABC):
    features: Features
    _: KW_ONLY
    # Columns, without case, to read as text if the files store no types.
    as_text: frozenset[str] = frozenset()
    # How the models take each column, by its `spelling`, if the models are known already.
    uses: Mapping[str, Use] | None = None
    # Those of them that every model's signature takes as whole numbers.
    wholes: frozenset[str] = frozenset()
    # What `open` has to say of files that differ.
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
        """Returns them with the other readings of text, among which each model's input chooses."""
        path, kind = self.source.path, self.source.format
        if path and kind != "delta" and Path(path, "_delta_log").exists():
            raise DataError(
                f"{path} is a Delta table. As {kind}, its replaced and deleted rows would be read "
                "too. Set features.source.format to delta."
            )
        with self.opening():
            # Spark Connect finds mistakes only when it is asked for the names.
            if not (rows := self._open(date)).columns:
                raise DataError("The source is empty: it has no columns. Correct features.source.")
        if LACKING in rows.columns:
            self._uneven, rows = rows, rows.drop(LACKING)
        refuse_too_many_columns(rows)
        return rows

    def lacking(self, date: dt.date | None = None) -> list[str]:
        """Returns the columns that some opened file lacks, among those with rows on the date."""
        if (rows := self._uneven) is None:
            return []
        return lacking_in(rows_on(rows, self.features, date) if date else rows)

    def skipped(self) -> list[str]:
        """Warn of files that are left out, where finding them takes a listing of its own."""
        return []

    def open_dates(self, today: dt.date) -> tuple[Frame, str]:
        """Rows that hold the source's dates as they are now, and the name of that column."""
        return with_configured_columns(self.open(today), self.features), self.features.date

    def opening(self) -> AbstractContextManager[None]:
        """Within this, the engine's errors name their cause and remedy."""
        return nullcontext()

    def version(self, date: dt.date) -> object:
        """Differs whenever the date's rows may, and reads none. None if that cannot be told."""
        return None

    def spread(self, rows: Frame, plain: Frame, date: dt.date) -> Frame:
        """The rows, shared out if they would land through too few tasks. `plain` is unwatched."""
        return rows

    def doubts(self, rows: Frame, landed: Types) -> str | None:
        """A warning about columns that may not be read as they were meant."""
        return None

    def casts(self, rows: Frame, landed: Types) -> dict[str, Change]:
        """What gives a date's columns the types that earlier dates landed with."""
        return folder_casts(rows, landed, self.features)

    def reread(
        self, rows: Frame, name: str, was: pa.DataType, now: pa.DataType
    ) -> dict[str, Change]:
        """Returns how the landed rows' column would be read now, unless that would lose a value."""
        return {}

    def guess(self, today: dt.date) -> Features:
        """For `init`: the section, with the options that the files show they need."""
        return self.features

    @abstractmethod
    def _open(self, date: dt.date) -> Frame: ...


def refuse_too_many_columns(rows: Frame) -> None:
    if (count := sum(not is_reading(name) for name in rows.columns)) > MOST_COLUMNS:
        raise DataError(
            f"features.source has {count:,} columns, and the limit is "
            f"{MOST_COLUMNS:,}. Select the ones that the models need in a SQL source."
        )


def no_table(table: Table) -> DataError:
    return DataError(f"There is no table at {table.location}. Correct features.source.")
