"""Write one product's scored rows to its staging table, as files that publishing can commit."""

import time
from collections.abc import Sequence
from threading import Lock
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import DeltaTable, Schema
from deltalake.transaction import create_table_with_add_actions

from inference_assets.arrow.scoring.shared_scan import RowRange
from inference_assets.arrow.types import conformed, stored_type
from inference_assets.config.features import ENSEMBLE_ID, REASON, WHAT_IF
from inference_assets.engine.files import add_action, commit_files, commit_properties
from inference_assets.engine.store import file_system
from inference_assets.engine.table import FILES_STAY, SCRATCH
from inference_assets.engine.types import Types
from inference_assets.scoring.chunks import Cut
from inference_assets.scoring.task import TASK_RECORD
from inference_assets.steps.predictions.job import ScoringJob
from inference_assets.steps.predictions.staging import SCORED
from inference_assets.stopping import raise_if_stopping

# A chunk ends after this long for each product of the scan, or after this share of the time so
# far. A kill loses only that.
SHORTEST_CHUNK_SECONDS = 1.0
CHUNK_SHARE = 0.05
# It also ends when it fills its product's share of this much memory, within these limits.
_HELD_BYTES, _SMALLEST_CHUNK_BYTES, _LARGEST_CHUNK_BYTES = 128 * 2**20, 4 * 2**20, 64 * 2**20


def chunk_seconds(seconds_so_far: float, product_count: int = 1) -> float:
    """How long to gather rows for the next commit."""
    return max(SHORTEST_CHUNK_SECONDS * product_count, CHUNK_SHARE * seconds_so_far)


class StagingWriter:
    """Any thread may add rows, and the one that ends a chunk writes it while the others go on.

    A chunk is one commit, of a file of scored rows and a file of rejected rows and task records.
    """

    def __init__(self, job: ScoringJob, types: Types, product_count: int) -> None:
        self.chunks = len(job.kept.chunks)
        self._staging, self._date_column = job.staging, job.request.config.features.date
        self._types = {name: stored_type(dtype, "UTC") for name, dtype in types.items()}
        self._ensemble_id = job.models.ensemble.id
        self._product_count = product_count
        share = max(_SMALLEST_CHUNK_BYTES, _HELD_BYTES // product_count)
        self._most_bytes = min(share, _LARGEST_CHUNK_BYTES)
        self._held: list[pa.RecordBatch] = []
        self._ranges: list[RowRange] = []
        self._held_bytes, self._holding, self._committing = 0, Lock(), Lock()
        self._began: float | None = None
        self._chunk_began = 0.0
        self._delta = DeltaTable(job.staging.table.location) if self.chunks else None

    def add(self, batches: Sequence[pa.RecordBatch], ranges: Sequence[RowRange] = ()) -> None:
        """Take all of a task's output, whose columns are in the order of the writer's types."""
        typed = [list(map(conformed, each.columns, self._types.values())) for each in batches]
        *output, record = (pa.record_batch(each, list(self._types)) for each in typed)
        # This is a copy, since a slice of the keys would keep every product's keys in memory.
        rows = pa.concat_batches(output)
        with self._holding:
            # Loading the models is no work to save, and would give a small date a second commit.
            if self._began is None:
                self._began = self._chunk_began = time.monotonic()
            self._held += rows, record
            self._ranges += ranges
            self._held_bytes += rows.nbytes
            seconds = chunk_seconds(self._chunk_began - self._began, self._product_count)
            is_due = time.monotonic() - self._chunk_began >= seconds
            if not is_due and self._held_bytes < self._most_bytes:
                return
            chunk = self._take_chunk()
        self._write_chunk(*chunk)

    def close(self) -> None:
        if self._held:
            self._write_chunk(*self._take_chunk())
        self._staging.table.refresh()

    def _take_chunk(self) -> tuple[pa.Table, list[RowRange]]:
        chunk = pa.Table.from_batches(self._held), self._ranges
        self._held, self._ranges, self._held_bytes = [], [], 0
        self._chunk_began = time.monotonic()
        return chunk

    def _write_chunk(self, rows: pa.Table, ranges: Sequence[RowRange]) -> None:
        # The date is the partition, which a Delta table keeps in its log and not in its files.
        rows = rows.drop_columns([self._date_column])
        rows = rows.append_column(ENSEMBLE_ID, pa.repeat(self._ensemble_id, len(rows)))
        scored, others = map(
            pa.Table.from_batches, zip(*map(_split, rows.to_batches()), strict=True)
        )
        parts = {SCORED: scored.drop_columns([REASON, TASK_RECORD]), "other": others}
        partition = {self._date_column: str(self._staging.date)}
        actions = [
            add_action(*self._write_file(kind, part), partition, {"numRecords": len(part)})
            for kind, part in parts.items()
            if len(part)
        ]
        location = self._staging.table.location
        with self._committing:
            raise_if_stopping()
            cut = Cut(by="order", chunks=self.chunks + 1)
            note = self._staging.note(cut, self.chunks, ranges)
            if self.chunks:
                self._delta = self._delta or DeltaTable(location)
                self._delta.update_incremental()
                commit_files(self._delta, actions, note)
            else:
                create_table_with_add_actions(
                    location,
                    Schema.from_arrow(pa.schema(self._types | {ENSEMBLE_ID: pa.string()})),
                    actions,
                    partition_by=list(partition),
                    configuration=FILES_STAY | SCRATCH,
                    commit_properties=commit_properties(note),
                )
            self.chunks += 1

    def _write_file(self, kind: str, rows: pa.Table) -> tuple[str, int]:
        """Return the new file's name and size."""
        system, folder = file_system(self._staging.table.location)
        system.create_dir(folder)
        name = f"{kind}-{uuid4().hex}.snappy.parquet"
        # A dictionary would be wasted on records, and on numbers, mostly keys and predictions.
        repeated = [f.name for f in rows.schema if f.type == pa.string() and f.name != TASK_RECORD]
        repeated.append(f"{WHAT_IF}.list.element.value")  # Every curve repeats the grid.
        # These names match no nested field, such as a curve's, whose statistics go unused.
        options = {"use_dictionary": repeated, "write_statistics": rows.column_names}
        pq.write_table(rows, f"{folder}/{name}", filesystem=system, **options)
        return name, system.get_file_info(f"{folder}/{name}").size


def _split(rows: pa.RecordBatch) -> tuple[pa.RecordBatch, pa.RecordBatch]:
    """Part the scored rows from the others. Filtering a list takes as long as writing it."""
    is_scored = pc.and_(rows[REASON].is_null(), rows[TASK_RECORD].is_null())
    scored = rows.filter(is_scored) if is_scored.false_count else rows
    return scored, rows.filter(pc.invert(is_scored))
