"""Grow a few real dates of one product into the warehouse of many dates and products.

Running 365 dates of 40 products would take hours. So the real records, pins, evaluations and
predictions are repeated under other dates and names, in as many files as runs would have left:

- A product's predictions have a file, a commit and its note for each date, and keep all of them.
- `attempts` and the evaluations are compacted, but for the last two dates.
- Their logs have the commits of 30 days, after which Delta cleans them. Most of those are blank.
- Each date's inputs are profiled from new random numbers, or the profiles would compress to
  nothing. One input creeps, and another jumps on every 45th date, which fails `inputs_stable`.
- The real dates take turns, a month each. So the models change monthly, if theirs differ.

The tables that neither `status` nor `report` reads are left out.
"""

import datetime as dt
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import yaml
from deltalake import DeltaTable, write_deltalake

from inference_assets.config.loading import load_config
from inference_assets.config.schema import Config
from inference_assets.engine.files import add_action, checkpoint_if_due, commit_files
from inference_assets.engine.notes import Note
from inference_assets.steps.attempts import RECORD, AttemptRecord
from inference_assets.steps.gate.profile import profile_input

_DAYS_A_MONTH, _DAYS_BETWEEN_JUMPS, _UNCOMPACTED_DATES = 30, 45, 2
_MOST_SAMPLED_ROWS = 2000
# Stands for the product in the records and notes, until they are copied for each.
_PRODUCT = "@product@"


def grow(real: Path, folder: Path, days: int, products: int) -> list[dt.date]:
    """`real` is the config of a project with one product. The new one is written in `folder`."""
    config, settings = load_config(real), yaml.safe_load(real.read_text())
    dates = [config.start_date + dt.timedelta(day) for day in range(days)]
    names, (own,) = [f"P{number:02}" for number in range(products)], settings["products"].values()
    (folder / "warehouse").mkdir(parents=True)
    settings |= {"storage": "warehouse", "products": dict.fromkeys(names, own)}
    (folder / "inference.yaml").write_text(yaml.safe_dump(settings))

    source, target = Path(str(config.storage)), folder / "warehouse"
    stored = _rows(source / "attempts").sort_by("run_date")
    originals = [AttemptRecord.from_row(row) for row in stored.to_pylist()]
    chosen = [originals[day // _DAYS_A_MONTH % len(originals)] for day in range(days)]
    records = [_repeated(chosen[day], dates[day], day) for day in range(days)]
    attempts = pa.Table.from_pylist([record.to_row() for record in records], stored.schema)
    _write(source / "attempts", target, attempts, names, dates)
    for name in "ensembles", "evaluations", "segment_evaluations":
        if (source / name).exists():
            rows, parts = _rows(source / name), []
            for original, date in zip(chosen, dates, strict=True):
                part = rows.filter(pc.field("run_date") == original.run_date)
                parts.append(_with(part, "run_date", date))
            _write(source / name, target, pa.concat_tables(parts).combine_chunks(), names, dates)
    _publish(config, target, records, names)
    return dates


def _repeated(original: AttemptRecord, date: dt.date, day: int) -> AttemptRecord:
    record, random = original.model_copy(deep=True), np.random.default_rng(day)
    has_jumped = day % _DAYS_BETWEEN_JUMPS == _DAYS_BETWEEN_JUMPS // 2
    means = [day / 25, 2 * has_jumped]
    for name in record.profile.inputs:
        values = random.normal(means.pop(0) if means else 0, 1, _MOST_SAMPLED_ROWS)
        record.profile.inputs[name] = profile_input(pa.chunked_array([values]))
    for check in record.checks:
        check.passed = not (has_jumped and check.name == "inputs_stable")
    record.run_date, record.product, record.attempt_id = date, _PRODUCT, f"{_PRODUCT}{day:013}"
    return record


def _write(
    real: Path, target: Path, rows: pa.Table, names: Sequence[str], dates: Sequence[dt.date]
) -> None:
    """Give each product the rows. A run pins for all the products in one commit."""
    table, newest = _like(real, target / real.name), dates[-_UNCOMPACTED_DATES:]
    copies = [_with(rows, "product", name) for name in names]
    if "attempt_id" in rows.column_names:
        for number, name in enumerate(names):
            ids = pc.replace_substring(rows["attempt_id"], _PRODUCT, name)
            place = rows.column_names.index("attempt_id")
            copies[number] = copies[number].set_column(place, "attempt_id", ids)
    copies = [pa.concat_tables(copies)] if real.name == "ensembles" else copies
    compacted = pa.concat_tables(copies).filter(pc.field("run_date") < newest[0])
    write_deltalake(table, compacted.sort_by(_partitions(table)), mode="append")

    blank = (min(len(dates), _DAYS_A_MONTH) - _UNCOMPACTED_DATES) * len(copies)
    for version in range(table.version() + 1, table.version() + 1 + blank):
        info = {"commitInfo": {"timestamp": 0, "operation": "WRITE"}}
        (target / real.name / "_delta_log" / f"{version:020}.json").write_text(json.dumps(info))
    table.update_incremental()
    table.create_checkpoint()
    for part in (own.filter(pc.field("run_date") == date) for date in newest for own in copies):
        write_deltalake(table, part, mode="append")
        if real.name in ("attempts", "ensembles"):  # Only these get our own checkpoints.
            checkpoint_if_due(str(target / real.name), table.version())


def _publish(
    config: Config, target: Path, records: Sequence[AttemptRecord], names: Sequence[str]
) -> None:
    """Commit one product's dates, and copy that table for each."""
    (product,) = config.products
    real = Path(str(config.storage), f"predictions_{config.suffix(product)}")
    table, column = _like(real, (first := target / "first")), config.features.date
    file = next(real.glob(f"{column}=*/*.parquet"))
    count = {"numRecords": records[0].rows}
    for record in records:
        path = f"{column}={record.run_date}/part-{record.run_date}.parquet"
        (first / path).parent.mkdir()
        shutil.copy(file, first / path)
        action = add_action(path, file.stat().st_size, {column: str(record.run_date)}, count)
        note = Note(date=record.run_date, attempt_id=record.attempt_id, facts={RECORD: record})
        commit_files(table, [action], note)
        table.update_incremental()
        checkpoint_if_due(str(first), table.version())
    for name in names:

        def copy(source: str, destination: str, name: str = name) -> None:
            if source.endswith(".json"):
                Path(destination).write_text(Path(source).read_text().replace(_PRODUCT, name))
            else:
                os.link(source, destination)

        shutil.copytree(first, target / f"predictions_{name.lower()}", copy_function=copy)
    shutil.rmtree(first)


def _like(real: Path, path: Path) -> DeltaTable:
    about = (table := DeltaTable(real)).metadata()
    settings = {"configuration": about.configuration, "raise_if_key_not_exists": False}
    return DeltaTable.create(path, table.schema(), partition_by=about.partition_columns, **settings)


def _partitions(table: DeltaTable) -> list[tuple[str, str]]:
    return [(name, "ascending") for name in table.metadata().partition_columns]


def _rows(path: Path) -> pa.Table:
    table = DeltaTable(path)
    return table.to_pyarrow_table(engine="datafusion").cast(pa.schema(table.schema().to_arrow()))


def _with(rows: pa.Table, name: str, value: object) -> pa.Table:
    return rows.set_column(rows.column_names.index(name), name, pa.repeat(value, len(rows)))
