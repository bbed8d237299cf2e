"""Committing existing files replaces a date, whoever else writes to the table."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from inference_assets.arrow.table import ArrowTable
from inference_assets.engine import files
from inference_assets.engine.notes import Note
from inference_assets_tests.project import DAY, NEXT_DAY, collected

pytestmark = pytest.mark.on_arrow


def test_a_date_that_another_machine_has_just_published_is_not_doubled(tmp_path, monkeypatch):
    def add(key, date):
        rows = pa.table({"id": [key], "day": [date]})
        write_deltalake(tmp_path / "table", rows, mode="append", partition_by=["day"])

    def after_another_writer(*arguments, **named):
        monkeypatch.setattr(files, "commit_files", commit_files)
        add(2, NEXT_DAY)
        commit_files(*arguments, **named)

    add(1, DAY)
    pq.write_table(pa.table({"id": [3]}), path := str(tmp_path / "scored.parquet"))
    commit_files = files.commit_files
    monkeypatch.setattr(files, "commit_files", after_another_writer)
    table = ArrowTable(str(tmp_path / "table"), tmp_path / "lock", is_local=True)
    note = Note(date=NEXT_DAY, attempt_id="ours")
    assert files.replace_with_files(table, {path: pq.read_metadata(path)}, table.types, "day", note)
    assert sorted(collected(table.read())["id"].to_pylist()) == [1, 3]
    assert table.last_note(NEXT_DAY) == note


def test_a_handle_keeps_its_version_and_a_new_one_sees_each_commit(tmp_path):
    def opened():
        return ArrowTable(str(tmp_path / "table"), tmp_path / "lock", is_local=True)

    rows = pa.table({"id": [0], "day": [DAY]})
    write_deltalake(tmp_path / "table", rows, partition_by=["day"])
    first = opened().read()
    for key in range(1, 12):
        pq.write_table(pa.table({"id": [key]}), path := str(tmp_path / f"{key}.parquet"))
        note, staged = Note(date=DAY, attempt_id=str(key)), {path: pq.read_metadata(path)}
        assert files.replace_with_files(opened(), staged, first.types, "day", note)
        assert collected(opened().read())["id"].to_pylist() == [key]
    assert collected(first)["id"].to_pylist() == [0]
    assert len(opened().notes) == 11
    assert list(tmp_path.glob("table/_delta_log/*10.checkpoint.parquet"))

    opened().drop()
    for _ in range(12):
        write_deltalake(tmp_path / "table", rows, mode="append")
    assert (opened().version, opened().notes) == (11, [])
