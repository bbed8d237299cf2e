"""Free storage or erase keys, or only say what would go."""

import datetime as dt
import shutil
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import Timeout

from inference_assets.config.column_names import ColumnNames
from inference_assets.engine.frame import Frame
from inference_assets.engine.sql import quote
from inference_assets.errors import DataError, InferenceError, first_line
from inference_assets.lake.erasures import ANY_VERSION, ErasedDate
from inference_assets.lake.in_use import dates_in_use, if_unused
from inference_assets.lake.pins import pinned_dates, pins_on
from inference_assets.lake.tally import tally
from inference_assets.steps.attempts import Attempts, clear_for_an_erasure
from inference_assets.steps.engine import Engine
from inference_assets.steps.messages import PruneRequest, Report
from inference_assets.steps.pinned import Ensembles
from inference_assets.steps.pruning.answers import AnswersPruning
from inference_assets.steps.pruning.erasing import (
    Matches,
    erased_dates,
    find_matches,
    remove_traces,
)
from inference_assets.steps.pruning.inventory import Stored, our_tables
from inference_assets.steps.pruning.recent_dates import old_uses_by_date, recent_days
from inference_assets.steps.pruning.report import Pruned, TablePruned
from inference_assets.steps.pruning.withdrawn_dates import limits_of_a_withdrawn_date

# Where no lock shows whether a scratch table is in use, it must have been left for this long.
_ABANDONED_SECONDS = 24 * 3600
_HOLD_ROWS = ("features", "layouts", "predictions")


def prune(engine: Engine, request: PruneRequest) -> Report:
    with ExitStack() as held:
        is_idle = held.enter_context(if_unused(request.config)) and not request.running
        if not request.deletes:
            held.close()
        elif request.keys and not is_idle:
            raise DataError(
                "A date is running, and could write the rows again, so nothing was erased. Let it "
                "end or terminate it, then erase again."
            )
        return Report(result=_Pruning(engine, request, is_idle).run().model_dump(mode="json"))


class _Pruning:
    def __init__(self, engine: Engine, request: PruneRequest, is_idle: bool) -> None:
        self.engine, self.request, self.config = engine, request, request.config
        self.is_idle, self.pruned = is_idle, Pruned(is_idle=is_idle)
        # By the table's name.
        self.matches: dict[str, Matches] = {}
        # The rows that each product had when it was withdrawn.
        self.withdrawn = defaultdict[dt.date, dict[str, int]](dict)
        # The rows that `answers` and `answer_uses` have lost, by the table's name.
        self.erased_rows, self.unused_rows = Counter[str](), Counter[str]()

    def run(self) -> Pruned:
        storage = self.engine.storage(self.config)
        if self.request.keys and self.request.deletes:
            for product in self.config.products:  # The logs that hold these rows are cut next.
                with self._noting_failures(storage.attempts.location):
                    (attempts := Attempts(storage, product)).catch_up()
                    for date, rows in attempts.withdrawn_rows().items():
                        self.withdrawn[date][product] = rows
        tables = list(our_tables(self.engine, self.config))
        if self.request.keys:
            self._find_keys(tables)
            # Clearing this table takes counts of the keys' rows, which a kill must not lose.
            tables.sort(key=lambda stored: stored.kind != "attempts")
        # A date that is running reads the answers that it has just stored, so they are left alone.
        if any(each.kind == "answers" for each in tables) and (self.is_idle or self.request.keys):
            with self._noting_failures(storage.answer_uses.location):
                self._prune_answers(tables)
        for stored in tables:
            with self._noting_failures(stored.table.location):
                if stored.kind == "scratch":
                    self._prune_scratch(stored)
                elif self._is_dropped_to_erase(stored):
                    self._drop(stored)
                else:
                    self._prune_table(stored)
        with self._noting_failures(self.config.state_dir):
            self._prune_caches()
        return self.pruned

    @contextmanager
    def _noting_failures(self, place: str) -> Iterator[None]:
        """The rest of the work is still done."""
        errors: tuple[type[Exception], ...] = (InferenceError, OSError, *self.engine.errors)
        try:
            yield
        except errors as error:
            message = str(error) if isinstance(error, InferenceError) else first_line(error)
            self.pruned.problems.append(f"{place}: {message}")

    def _find_keys(self, tables: list[Stored]) -> None:
        """Count the keys' rows everywhere, and record the erasure before any row is deleted."""
        keys = self.request.keys
        for stored in tables:
            if stored.kind in _HOLD_ROWS and not self._is_dropped_to_erase(stored):
                with self._noting_failures(stored.table.location):
                    self.matches[stored.name] = find_matches(
                        stored.table, keys, self.config.features
                    )
        if not self.pruned.problems:
            found = {position for each in self.matches.values() for position in each.positions}
            count = len(next(iter(keys.values())))
            self.pruned.keys_not_found = sorted(set(range(count)) - found)
        if self.request.deletes:
            erasures = self.engine.storage(self.config).erasures
            erasures.record(self._erased_dates(), self._source_version())

    def _erased_dates(self) -> list[ErasedDate]:
        """A landed date has all its rows in one table. Otherwise each product's are counted."""

        def matches_in(*names: str) -> list[Matches]:
            return [self.matches[name] for name in names if name in self.matches]

        landed = matches_in("features") if self.config.features.source.format != "delta" else []
        dates = list(erased_dates(None, landed))
        for product in self.config.products:
            suffix = self.config.suffix(product)
            own = erased_dates(product, matches_in(f"predictions_{suffix}", f"rejected_{suffix}"))
            dates += [
                each
                for each in own
                if not any(table.all_by_date[each.run_date] for table in landed)
            ]
        for date, rows in self.withdrawn.items():
            if not any(table.all_by_date[date] for table in landed):
                about = self.request.keys, date, rows
                dates += limits_of_a_withdrawn_date(self.engine, self.config, *about)
        return dates

    def _most_rows_a_key(self) -> Counter[dt.date]:
        most = Counter[dt.date]()
        for matches in self.matches.values():
            most |= matches.most_rows_a_key
        return most

    def _source_version(self) -> int | None:
        """Of a Delta source. One that cannot be opened must not hold up an erasure."""
        with suppress(InferenceError, *self.engine.errors):
            source = self.engine.reader(self.config.features).delta_table
            return source.version if source else None
        return ANY_VERSION

    def _is_dropped_to_erase(self, stored: Stored) -> bool:
        """Only Spark can write a layout, and a project on Arrow does not read one."""
        return bool(self.request.keys) and (stored.kind, self.config.engine) == ("layouts", "arrow")

    def _prune_answers(self, tables: list[Stored]) -> None:
        """Delete the rows of both tables. Their old files go later, as those of any table do."""
        request, storage = self.request, self.engine.storage(self.config)
        with storage.answers.lock() if request.deletes else nullcontext():
            # They are opened again, since a run on another machine may have held the lock.
            ours = {
                each.name: storage.table(each.name) for each in tables if each.kind == "answers"
            }
            written = {name: table for name, table in ours.items() if not table.is_blank}
            answers, uses = written.get("answers"), written.get("answer_uses")
            pruning = AnswersPruning(answers, uses, self.config.features)
            if request.keys:
                pruning.find_keys(request.keys)
            if uses and (request.before or not request.keys):
                pruning.old_dates = old_uses_by_date(storage, uses, request)
            counts = pruning.drop_answers(request.deletes)
            self.erased_rows["answers"], self.unused_rows["answers"] = counts
            if request.deletes:
                pruning.drop_uses()
                if answers:
                    answers.compact()
        self.unused_rows["answer_uses"] = pruning.old_dates.total()
        if own := pruning.own_uses:
            self.erased_rows["answer_uses"] = own.matched_by_date.total()
            self.pruned.keys_not_found = sorted({*self.pruned.keys_not_found} - own.positions)

    def _prune_scratch(self, stored: Stored) -> None:
        table = stored.table
        is_unused = self.is_idle and (table.is_local or self.request.keys)
        if is_unused or 0 < table.written_at() / 1000 < time.time() - _ABANDONED_SECONDS:
            self._drop(stored)

    def _drop(self, stored: Stored) -> None:
        try:
            with stored.table.lock().acquire(blocking=False):
                if self.request.deletes:
                    stored.table.drop()
        except Timeout:
            if self.request.keys:
                raise DataError("It is in use, and may hold the keys.") from None
        else:
            self.pruned.dropped.append(stored.name)

    def _prune_table(self, stored: Stored) -> None:
        request, table = self.request, stored.table
        done = TablePruned(name=stored.name, is_departed=stored.is_departed)
        self.pruned.tables.append(done)
        if has_answers := stored.kind == "answers":
            table.refresh()
            done.erased_rows = self.erased_rows[stored.name]
            done.unused_rows = self.unused_rows[stored.name]
        loses_dates = stored.kind == "layouts" or stored.kind in request.also
        matches = self.matches.get(stored.name)
        is_erased = bool(matches or (has_answers and request.keys))
        if table.is_blank and not is_erased:
            return
        if request.deletes:
            table.restore_retention()
        if matches:
            if request.deletes:
                matches.delete()
            done.erased_rows = matches.matched_by_date.total()
        if request.before and loses_dates:
            column = "run_date" if stored.kind == "pins" else self.config.features.date
            older = self._older(stored, column, request.before)
            count = self._count(table.where(older), column)
            if request.deletes and count:
                table.delete(older)
            done.old_rows = count
        # Nobody else reads old layouts or answers, and named tables' old versions are meant to go.
        at_once = is_erased or ((loses_dates or has_answers) and self.is_idle and table.is_local)
        if not request.deletes:
            done.old_files = table.vacuum(at_once, dry_run=True)
            return
        if request.keys and stored.kind == "attempts":
            clear_for_an_erasure(table, self._most_rows_a_key())
        elif not is_erased:
            with table.lock() if at_once else nullcontext():
                table.vacuum(at_once)
        elif not remove_traces(table):
            self.pruned.uncut_logs.append(stored.name)
        done.is_vacuumed = True

    def _prune_caches(self) -> None:
        for path in self._unused_caches() if self.is_idle else ():
            files = [path] if path.is_file() else filter(Path.is_file, path.rglob("*"))
            size = sum(file.stat().st_size for file in files)
            if self.request.deletes:
                _remove(path)
            self.pruned.cache_bytes += size

    def _older(self, stored: Stored, column: str, before: dt.date) -> str:
        if column not in ColumnNames(stored.table.types):
            raise DataError(f"It has no date column {column!r}. Delete its old dates by hand.")
        spared = {*self.request.running, *dates_in_use(self.config)}
        others = [f"{quote(column)} != DATE '{date}'" for date in sorted(spared)]
        return " AND ".join([f"{quote(column)} < DATE '{before}'", *others])

    def _count(self, rows: Frame, column: str) -> int:
        own = [ColumnNames(rows.columns).resolve(column)]
        return tally(rows.select(own)).rows

    def _unused_caches(self) -> list[Path]:
        """Kept are the ensembles in force on the newest dates, until their labels are evaluated."""
        config, models = self.config, Ensembles(self.engine, self.config, self.request.date)
        days, dates = recent_days(config), pinned_dates(models.table)
        recent = (pins_on(models.table, date) for date in dates if (dates[-1] - date).days < days)
        used = [pins[-1].manifest for on_date in recent for pins in on_date.values()]
        return [*models.store.unused(used), *Path(config.state_dir, "spill").glob("*")]


def _remove(path: Path) -> None:
    """A folder is renamed first, since half of one would be taken for a whole bundle."""
    if path.is_dir():
        path = path if path.name.startswith(".") else path.replace(_aside(path))
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _aside(path: Path) -> Path:
    shutil.rmtree(aside := path.with_name(f".{path.name}.partial"), ignore_errors=True)
    return aside
