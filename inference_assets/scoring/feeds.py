"""Two ways for a Spark task to get its rows that cost less than a scan for each product."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from inference_assets.scoring.task import ScoringTask, numbered_names
from inference_assets.scoring.worker import freeze_heap

Batches = Iterable[pa.RecordBatch]

# A product is scored once for so many bytes of a shared scan, since each call has a fixed cost.
_HELD_BYTES = 64 * 2**20
_BATCH_ROWS = 32_768


@dataclass(frozen=True)
class OwnFiles:
    """Parquet files that tasks read by themselves, far quicker than the JVM would feed them."""

    paths: Sequence[str]
    # A row is read if each of these columns has one of its values.
    wanted: Mapping[str, pa.Array]
    batch_rows: int

    def feed(
        self, function: Callable[[Batches], Batches], columns: Sequence[str], numbers: Batches
    ) -> Batches:
        """Call the function on the rows of the files whose numbers Spark has sent."""
        paths = [self.paths[number] for batch in numbers for number in batch.column(0).to_pylist()]
        return function(batch for path in paths for batch in self._read(path, columns))

    def _read(self, path: str, columns: Sequence[str]) -> Batches:
        names = list(dict.fromkeys([*columns, *self.wanted]))
        with pq.ParquetFile(path) as file:
            for batch in file.iter_batches(self.batch_rows, columns=names, use_threads=False):
                for name, values in self.wanted.items():
                    is_wanted = pc.is_in(batch[name].cast(values.type), values)
                    batch = batch.filter(is_wanted) if is_wanted.false_count else batch
                if len(batch):
                    yield batch.select(list(columns))


def score_products(
    tasks: Sequence[ScoringTask], columns: Sequence[str], batches: Batches
) -> Iterator[pa.RecordBatch]:
    """Score each row by the task that its last column numbers, and copy that to the output."""
    ensembles = [task.open_ensemble() for task in tasks]
    for held in _in_tables(batches):
        held = held.rename_columns(list(columns))
        for number, (task, ensemble) in enumerate(zip(tasks, ensembles, strict=True)):
            own = held.select(task.columns).filter(pc.equal(held.column(columns[-1]), number))
            parts = own.combine_chunks().to_batches(_BATCH_ROWS)
            for output in task.run(ensemble, parts) if len(own) else ():
                arrays = [*output.columns, pa.repeat(pa.scalar(number, pa.int32()), len(output))]
                yield pa.record_batch(arrays, names=numbered_names(len(arrays)))
    freeze_heap(len(sys.modules))


def _in_tables(batches: Batches) -> Iterator[pa.Table]:
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        if (size := size + batch.nbytes) >= _HELD_BYTES:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)
