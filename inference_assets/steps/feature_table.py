"""A date in the feature table, which is the source if that is Delta, or else its landed copy."""

import datetime as dt
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from inference_assets.config.column_names import ColumnNames
from inference_assets.config.schema import Config
from inference_assets.digest import digest
from inference_assets.engine.frame import Frame
from inference_assets.engine.notes import Note
from inference_assets.engine.sql import is_date, quote
from inference_assets.engine.types import type_names
from inference_assets.errors import DataError, first_line, overwriting
from inference_assets.lake.census import Census
from inference_assets.lake.erasures import Erasures
from inference_assets.lake.tally import tally
from inference_assets.models.inputs.readings import is_reading
from inference_assets.sources.columns import reject_too_many_columns
from inference_assets.sources.date_watch import DateWatch
from inference_assets.sources.dates import reject_bad_dates, reject_several_run_dates, rows_on
from inference_assets.sources.landed_types import retypings
from inference_assets.sources.settling import StillChanging, read_while_unchanged
from inference_assets.steps.attempts import AttemptsTable
from inference_assets.steps.census import take_census
from inference_assets.steps.engine import Engine
from inference_assets.steps.erased_rows import adopt_earlier_erasures, check_no_rows_return

T = TypeVar("T")

# In a landing's note: the columns that the source, or one of the date's files, did not have.
_ABSENT = "absent_columns"
_LAND_AGAIN = "For the source's present rows, use --land-again (land_again in the Launchpad)."


class FeatureTable:
    def __init__(self, engine: Engine, config: Config, date: dt.date) -> None:
        self._engine, self._config, self._date = engine, config, date
        self._features, self._reader = config.features, engine.reader(config.features)
        with self._reader.opening():
            source = self._reader.delta_table
        self.is_landed = source is None
        self.table = source or engine.storage(config).landed_features
        self.warnings: list[str] = []
        self._began = time.time_ns() // 10**6
        self._watch: DateWatch | None = None
        self._has_looked = False

    def rows(self, version: int | None = None) -> Frame:
        return self._on_the_date(self._read(version))

    def counted_rows(self, census: Census) -> Frame:
        return self._of_the_counted_rows(self.rows, census)

    def count_again(self, census: Census) -> Census:
        """For a census of another engine's, or of an earlier release's."""
        return self._of_the_counted_rows(self.count, census)

    def _of_the_counted_rows(self, read: Callable[[int | None], T], census: Census) -> T:
        """A version expires or is vacuumed, but a later one may hold the same rows."""
        try:
            return read(census.version)
        except DataError as error:
            if not self.table.exists or census.version == self.table.version:
                raise
            if self.count().counts_the_rows_of(census):
                return read(None)
            remedy = "Materialize `features` again." if self._reader.is_dated else _LAND_AGAIN
            raise DataError(
                f"Version {census.version} of {self.table.location} can no longer be read, and "
                f"the latest has other rows for {self._date}. {remedy}"
            ) from error

    def unchanged(self, earlier: Census | None) -> Census | None:
        """An earlier census, if it still describes the source and the table."""
        hashing = self._engine.hashing
        if earlier is None or (earlier.hashing, earlier.stamp) != (hashing, self._stamp()):
            return None
        if self.is_landed and not self._was_landed_from_these_files():
            return None
        if earlier.repeats or earlier.repeated_rows():
            # Only counting again finds the examples. Landing again would lose any staged work.
            of_the_source = earlier.model_dump(include={"stamp", "undated", "has_times"})
            return self.count().model_copy(update=of_the_source)
        now = {"version": self.table.version, "columns": type_names(self.rows())}
        return earlier.model_copy(update=now | {"checked_at": self._began})

    def kept(self, earlier: Census | None) -> Census | None:
        """A source without dates holds only the newest rows, so an older date keeps its own."""
        if self._has_the_files_of_before_an_erasure():
            self.warnings.append(
                f"The source's files are as they were before an erasure, so {self._date} keeps its "
                "landed rows. Remove the people who were erased from the source too."
            )
            return self.count()
        if self._reader.is_dated or not self._is_superseded(earlier):
            return None
        is_there = self.is_landed and self.table.has_rows(is_date(self._features.date, self._date))
        census = (
            self.count() if is_there else self._counted_again(None if self.is_landed else earlier)
        )
        self.warnings.append(
            f"The source has no date column, and a later date has read it since, so {self._date} "
            f"keeps the rows that it had. {_LAND_AGAIN}"
        )
        return census

    def land(self) -> None:
        """Copy the date from the source, and again if its files changed during the copy."""
        landings = []

        def land_version(version: object) -> None:
            self.warnings.clear()
            self._land(version)
            landings.append(version)

        try:
            read_while_unchanged(self._features.source, self._look, land_version)
        except StillChanging:
            if landings:  # No later step may find rows that are partly old and partly new.
                self.table.delete(is_date(self._features.date, self._date))
            raise

    def _look(self) -> object:
        """List the source anew, with a reader that has remembered nothing of it."""
        if self._has_looked:
            self._reader = replace(self._reader)
            del self._source_version
        self._has_looked = True
        return self._source_version

    def _land(self, version: object) -> None:
        features, date, table, reader = self._features, self._date, self.table, self._reader
        source = reader.open_for_models(date)
        reject_several_run_dates(source, features)
        plain, on_date = rows_on(source, features, date), is_date(features.date, date)
        # An empty source would erase a landed date, so check before overwriting.
        if table.has_rows(on_date) and plain.is_empty():
            reject_bad_dates(source, features)
            raise no_rows(date)
        if not table.exists:
            reject_bad_dates(source, features)  # before wrong options settle the table's types
        if self.erasures.rows_left(date):  # Only such a date pays for counting before it lands.
            self.check_no_rows_return(take_census(self._engine, plain, features, 0))
        landed = ColumnNames(plain.columns).rekey(table.types)
        absent = [name for name in landed if name not in plain.types] + reader.lacking(date)
        counted = ColumnNames(features.output_columns, table.types)  # as the census spells them
        absent = [counted.resolve(name) for name in absent if not is_reading(name)]
        note = Note(date=date, attempt_id=digest(version), facts={_ABSENT: absent})
        self.warnings += filter(
            None, [*reader.notes, *reader.skipped(), reader.type_warning(source, landed)]
        )
        casts = reader.casts(plain, landed)
        if table.exists:
            with table.lock():
                table.refresh()
                retyped, stuck = retypings(table, plain.with_columns(casts).types, on_date, reader)
                if retyped:  # which cannot be undone, so first rule out that the landing fails
                    reject_bad_dates(source, features)
                table.retype(retyped)
            if stuck:
                source = replace(reader, as_text=ColumnNames(stuck)).open_for_models(date)
        self._watch = DateWatch(source, features, date)
        rows = self._watch.rows.with_columns(casts)
        if self._config.layout.spread:
            rows = reader.spread(rows, plain, date)
        with self._reading(rows):
            table.replace(table.prepare(rows, partition_by=[features.date]), on_date, note)
        self.warnings += table.retyped

    def count(self, version: int | None = None) -> Census:
        stored = self._read(version)
        version = self.table.version if version is None else version
        if not self.is_landed:
            reject_too_many_columns(stored)
            reject_several_run_dates(stored, self._features)
            self._watch = DateWatch(stored, self._features, self._date)
        watched = self._watch.rows if self._watch and not self.is_landed else None
        rows = self.rows(version) if self.is_landed else self._on_the_date(stored)
        with self._reading(rows):
            census = take_census(self._engine, rows, self._features, version, watched)
        if not census.slices:
            raise no_rows(self._date)
        facts: dict[str, object] = {}
        if self._watch:
            facts = {**self._watch.facts(), "stamp": self._stamp()}
        if self.is_landed and version == self.table.version:
            note = self.table.last_note(self._date)
            facts["absent_columns"] = note.facts.get(_ABSENT, []) if note else []
        return census.model_copy(update=facts | {"checked_at": self._began})

    @cached_property
    def erasures(self) -> Erasures:
        storage = self._engine.storage(self._config)
        if not (self.is_landed or self._reader.is_dated):  # Only these go back to old versions.
            adopt_earlier_erasures(storage, self.table)
        return storage.erasures

    def check_no_rows_return(self, census: Census) -> None:
        check_no_rows_return(self.erasures, census, self._config, self._date)

    def _was_landed_from_these_files(self) -> bool:
        note, version = self.table.last_note(self._date), self._source_version
        return version is not None and note is not None and note.attempt_id == digest(version)

    def _has_the_files_of_before_an_erasure(self) -> bool:
        if not (self.is_landed and self.erasures.rows_left(self._date)):
            return False
        if not self._was_landed_from_these_files():
            return False
        is_landed_since = self.table.written_at(self._date) > self.table.deleted_at
        return not is_landed_since and self.table.has_rows(is_date(self._features.date, self._date))

    def _is_superseded(self, earlier: Census | None) -> bool:
        """Whether the date has rows, which the source may have replaced with a later date's."""
        name, date = self._features.date, self._date
        tables = list(map(self._engine.storage(self._config).predictions, self._config.products))
        if self.is_landed:
            if self._was_landed_from_these_files():
                return False
            tables.insert(0, self.table)  # which may have been pruned
        else:
            published_at = max(table.written_at(date) for table in tables)
            is_older = self.table.written_at() < published_at and date not in self._withdrawn_dates
            if earlier.stamp == self._stamp() if earlier else is_older:
                return False

        def has_rows(condition: str) -> bool:
            return any(table.has_rows(condition) for table in tables)

        withdrawn = self._withdrawn_dates  # These have read the source too, but left no rows.
        if not (any(day > date for day in withdrawn) or has_rows(f"{quote(name)} > DATE '{date}'")):
            return False
        return date in withdrawn or has_rows(is_date(name, date))

    @cached_property
    def _withdrawn_dates(self) -> set[dt.date]:
        attempts = AttemptsTable(self._engine.storage(self._config))
        rows = (row for product in self._config.products for row in attempts.index(product))
        return {row["run_date"] for row in rows if row["state"] == "withdrawn"}

    def _counted_again(self, earlier: Census | None) -> Census:
        """A Delta source is not copied, so its rows last as long as their version does."""
        # Another engine's census tells only the counts, which later rows may have too.
        later = [None] if earlier and earlier.hashing == self._engine.hashing else []
        for version in [earlier.version, *later] if earlier else ():
            with suppress(DataError, *self._engine.errors):
                if earlier and (census := self.count(version)).counts_the_rows_of(earlier):
                    return census.model_copy(update={"stamp": ""})
        raise DataError(
            f"The source has no date column, and no longer holds the rows of {self._date}. Their "
            f"predictions stay as they are. {_LAND_AGAIN}"
        )

    @contextmanager
    def _reading(self, rows: Frame) -> Iterator[None]:
        watching = self._watch.reading() if self._watch else nullcontext()
        with watching, self._engine.reading(rows):
            yield

    @cached_property
    def _source_version(self) -> object:
        with self._reader.opening():
            return self._reader.version(self._date)

    def _stamp(self) -> str:
        """Spark's SQL settings count too, since its time zone decides which rows are the date's.

        Cores and memory do not, so that changing them keeps the landed rows and the staged work.
        """
        config = self._config
        given = [each.spark_config for each in (config.compute, *config.clusters.values())]
        sql = sorted(pair for each in given for pair in each.items() if "spark.sql." in pair[0])
        features = config.features.model_dump(exclude={"source": {"tables"}})  # in the version
        settings = {"features": features}, sql
        return digest(self.table.stamp(self._date), self._date, self._source_version, settings)

    def _on_the_date(self, rows: Frame) -> Frame:
        features = self._features
        if self.is_landed:
            features = features.model_copy(update={"date_column": features.date})
        return rows_on(rows, features, self._date)

    def _read(self, version: int | None) -> Frame:
        remedy = overwriting(f"Materialize `features` for {self._date} first.", "Restore it.")
        if not self.table.exists:
            raise DataError(f"{self.table.location} does not exist yet. {remedy}")
        if version is not None and version != self.table.version:
            self._refuse_to_restore_erased_rows(version)
        try:
            rows = self.table.read(version)
            _ = rows.types  # Spark Connect finds mistakes only when it is asked
            if version is not None and self.table.may_have_lost_files(version):
                # Delta opens a version whose files are gone, and would fail only in the scan.
                tally(self._on_the_date(rows).select(self._features.key))
            return rows
        except self._engine.errors as error:
            message = f"{self.table.location} cannot be read: {first_line(error)}"
            raise DataError(f"{message} {remedy}") from error

    def _refuse_to_restore_erased_rows(self, version: int) -> None:
        """The source's old versions keep a person who was deleted from it."""
        if not self.is_landed and any(version <= at for at in self.erasures.source_versions()):
            remedy = "Materialize `features` again." if self._reader.is_dated else _LAND_AGAIN
            raise DataError(
                f"Version {version} of {self.table.location} may hold rows that have been erased "
                f"since, so it is not read. {remedy}"
            )


def no_rows(date: dt.date) -> DataError:
    return DataError(
        f"The source has no rows for {date}; any earlier result for it stays as it was. "
        "Check the date, features.source and features.date_column."
    )
