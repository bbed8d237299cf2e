"""A source of any size for a rehearsal, made by repeating each product's first rows."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from pyarrow import feather

from inference_assets.arrow.frame import ArrowFrame, arrow_frame, in_types
from inference_assets.arrow.types import stored_type
from inference_assets.config.features import Features, Source
from inference_assets.config.schema import Config
from inference_assets.cores import on_threads
from inference_assets.engine.files import add_action, commit_files
from inference_assets.engine.frame import Frame
from inference_assets.steps.predictions.rows import product_rows

# This column numbers the repeats, and joins the key, so that the sample's keys are unique.
_REPEAT = "_sample_repeat"
_FIRST_ROWS = 100_000
# A product that has fewer among the date's first rows is looked for in the rest.
_ENOUGH_ROWS = 1000
_MOST_BYTES_A_FILE = 64 * 2**20


class Sample:
    """All of it is in `folder`. Without a product column, the products share one set of rows."""

    def __init__(self, folder: Path, config: Config, is_landed: bool) -> None:
        self._folder, self._config, self._is_landed = folder, config, is_landed
        self._source = folder / "source"
        self._written: dict[Path, int] = {}

    @property
    def features(self) -> Features:
        """Describe the sample as a source, which a run lands only if it lands the real one."""
        real = self._config.features
        source = Source(format="parquet" if self._is_landed else "delta", path=str(self._source))
        own = {"source": source, "key": (*real.key, _REPEAT), "date_column": real.date}
        return real.model_copy(update=own)

    @property
    def row_count(self) -> int:
        return sum(self._written.values())

    def take_from(self, rows: Frame, counts: Mapping[str, int]) -> None:
        """Keep the first rows of each product. `counts` says how many the date has of each."""
        features, first = self._config.features, ArrowFrame.of(pa.table(rows.head(_FIRST_ROWS)))
        for product, count in counts.items():
            if not (file := self._file_of(product)).exists():
                own = arrow_frame(product_rows(first, features, product)).to_native()
                if len(own) < min(count, _ENOUGH_ROWS) and features.product_column:
                    own = pa.table(product_rows(rows, features, product).head(_ENOUGH_ROWS))
                types = {field.name: stored_type(field.type, "UTC") for field in own.schema}
                stored = in_types(ArrowFrame.of(own), types).to_native()
                feather.write_feather(stored, file, "uncompressed")

    def first_rows(self, product: str) -> ArrowFrame:
        return ArrowFrame.of(feather.read_table(self._file_of(product), memory_map=True))

    @cached_property
    def bytes_in_memory_per_row(self) -> float:
        return self._first.nbytes / len(self._first)

    def grow_to(self, counts: Mapping[str, int], cores: int) -> None:
        """Add files that mix the products evenly, until each has so many rows."""
        wanted = {self._file_of(product): count for product, count in counts.items()}
        added = {file: np.arange(self._written.get(file, 0), n) for file, n in wanted.items()}
        if not (count := sum(map(len, added.values()))):
            return
        self._source.mkdir(exist_ok=True)
        rounds = int(count * self.bytes_in_memory_per_row / cores / _MOST_BYTES_A_FILE) + 1
        parts = np.array_split(self._mixed(added), min(rounds * cores, count))
        written = list(on_threads(self._write, parts, cores))
        self._written |= wanted
        if not self._is_landed:
            schema = pq.read_schema(written[0])
            table = DeltaTable.create(self._source, schema, mode="ignore")
            actions = [
                add_action(file.name, file.stat().st_size, {}, {"numRecords": len(part)})
                for file, part in zip(written, parts, strict=True)
            ]
            commit_files(table, actions, None)

    def _file_of(self, product: str) -> Path:
        is_shared = self._config.features.product_column is None
        return self._folder / f"first_{'' if is_shared else self._config.suffix(product)}.arrow"

    @cached_property
    def _first_by_file(self) -> dict[Path, pa.Table]:
        files = self._folder.glob("first_*.arrow")
        return {file: feather.read_table(file, memory_map=True) for file in files}

    @cached_property
    def _first(self) -> pa.Table:
        return pa.concat_tables(self._first_by_file.values()).combine_chunks()

    def _mixed(self, numbers: Mapping[Path, np.ndarray]) -> np.ndarray:
        """Turn each product's row numbers into pairs of a row of `_first` and its repeat."""
        pairs, places, start = [], [], 0
        for file, first in self._first_by_file.items():
            repeats, rows = np.divmod(numbers[file], len(first))
            pairs.append(np.column_stack([start + rows, repeats]))
            places.append(np.linspace(0, 1, len(rows)))
            start += len(first)
        return np.concatenate(pairs)[np.concatenate(places).argsort(kind="stable")]

    def _write(self, pairs: np.ndarray) -> Path:
        rows = self._first.take(pairs[:, 0]).append_column(_REPEAT, [pairs[:, 1].astype("int32")])
        # A dictionary would suit doubles only because they are repeated here.
        others = [field.name for field in rows.schema if not pa.types.is_floating(field.type)]
        pq.write_table(rows, file := self._source / f"{uuid4().hex}.parquet", use_dictionary=others)
        return file
