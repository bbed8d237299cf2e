"""A project on disk, and the commands and rivals that are timed on it."""

import datetime as dt
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import yaml
from deltalake import DeltaTable, write_deltalake

from benchmarks.project import DATE, TRACKING_URI
from benchmarks.workload import CACHE
from inference_assets.spark.java import delta_jars

PROGRAM = Path(sys.executable).with_name("inference-assets")
RIVALS = Path(__file__).with_name("rivals")
_ROWS_A_FILE = 500_000
_TEXT_BYTES_A_FILE = 10**9
_WARM_UP_ROWS = 4000
# A process's peak starts at that of the one that spawned it, so a small one stands between.
_MEASURED = """
import resource, subprocess, sys, time
began = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


class Case:
    """A Delta source partitioned by date, in which the products have equal shares."""

    def __init__(
        self,
        folder: Path,
        rows: int,
        members: list[list[str]],
        columns: int = 32,
        warms_up: bool = True,
        challengers: list[list[str]] | None = None,
        text_bytes: int = 0,
        product_keys: dict[str, object] | None = None,
    ):
        """With `text_bytes`, each row also has a text of that length, which no model uses.

        Every product's config gets the `product_keys`.
        """
        self.text_bytes = text_bytes
        self.folder, self.rows, self.columns, self.date = folder, rows, columns, DATE
        self.members = {f"P{number}": uris for number, uris in enumerate(members)}
        config = {
            "storage": "warehouse",
            "start_date": DATE,
            "mlflow": {"tracking_uri": TRACKING_URI},
            "features": {
                "source": {"format": "delta", "path": "source"},
                "key": "Id",
                "product_column": "Product",
                "date_column": "RunDate",
            },
            "products": {name: {"ensemble": {"members": m}} for name, m in self.members.items()},
        }
        for product, uris in zip(config["products"].values(), challengers or (), strict=False):
            product["challengers"] = {"next": {"members": uris}}
        for product in config["products"].values():
            product |= product_keys or {}
        folder.mkdir()
        (folder / "inference.yaml").write_text(yaml.safe_dump(config))
        on_arrow = {"compute": {"kind": "arrow"}, "storage": "arrow", "state_dir": ".arrow"}
        (folder / "arrow.yaml").write_text(yaml.safe_dump(config | on_arrow))
        no_layout = {"layout": {"scenario": "none"}, "storage": "plain", "state_dir": ".plain"}
        (folder / "no-layout.yaml").write_text(yaml.safe_dump(config | no_layout))
        self._write(_WARM_UP_ROWS if warms_up else rows)

    def add_date(self) -> None:
        self.date += dt.timedelta(days=1)
        self._write(self.rows)

    def run(self) -> float:
        return self.timed([PROGRAM, "run", "--date", self.date])

    def without_a_layout(self) -> float:
        return self.timed([PROGRAM, "run", "--date", self.date, "--config", "no-layout.yaml"])

    def on_arrow(self, dates: int = 1) -> float:
        """Run so many of the last dates."""
        first = self.date - dt.timedelta(days=dates - 1)
        span = ["--date", first, "--to", self.date]
        return self.timed([PROGRAM, "run", *span, "--config", "arrow.yaml"])

    def score(self) -> float:
        """Every date of the source, with the first product's models, into the rivals' columns."""
        models = [f"--model={uri}" for uri in self.members["P0"]]
        kept = [f"--keep={name}" for name in ("Id", "Product", "RunDate")]
        command = [PROGRAM, "score", "source", *models, *kept, "--output", "scored.parquet"]
        return self.timed(command, MLFLOW_TRACKING_URI=TRACKING_URI, INFERENCE_CACHE=".cache")

    def erase(self, ids: Sequence[int], config: str) -> float:
        pq.write_table(pa.table({"Id": list(ids)}), self.folder / "keys.parquet")
        seconds = self.timed([PROGRAM, "prune", "--keys=keys.parquet", "--yes", "--config", config])
        if f"predictions_p0: {len(ids):,} rows with the key" not in self.said:
            raise SystemExit(f"Other rows than those named were erased:\n{self.said}")
        return seconds

    def rival(self, name: str) -> float:
        """Spark has Delta's jars on its class path, and as much memory as a run gives it."""
        jars = os.pathsep.join(map(str, delta_jars({})))
        submit = ["--driver-memory", "4g", "--driver-class-path", jars, "pyspark-shell"]
        return self.timed(
            [
                sys.executable,
                RIVALS / f"{name}.py",
                self.folder / "source",
                self.folder / name,
                self.date,
                json.dumps(self.members),
            ],
            MLFLOW_TRACKING_URI=TRACKING_URI,
            PYSPARK_SUBMIT_ARGS=shlex.join(submit),
            PYSPARK_PYTHON=sys.executable,
            SPARK_LOCAL_IP="127.0.0.1",
            **({"PYTHONPATH": str(_ray())} if name == "ray_data" else {}),
        )

    def require_the_answers_of(self, rival: str, storage: str | None) -> None:
        """Without a `storage`, of `score`."""

        def predictions(*tables: str) -> np.ndarray:
            on_date = [("RunDate", "=", str(self.date))]
            parts = [
                DeltaTable(self.folder / name).to_pyarrow_table(
                    filters=on_date, engine="datafusion"
                )
                for name in tables
            ]
            rows = pa.concat_tables(part.select(["Id", "prediction"]) for part in parts)
            return rows.sort_by("Id")["prediction"].to_numpy()

        if storage:
            ours = predictions(*(f"{storage}/predictions_{name.lower()}" for name in self.members))
        else:
            ours = pq.read_table(self.folder / "scored.parquet").sort_by("Id")["prediction"]
        np.testing.assert_allclose(ours, predictions(rival), 1e-9)

    def _write(self, rows: int) -> None:
        for table in self._tables(rows):
            write_deltalake(self.folder / "source", table, partition_by="RunDate", mode="append")

    def _tables(self, rows: int) -> Iterator[pa.Table]:
        """Yield the date's rows, a file at a time."""
        random, products = np.random.default_rng(self.date.toordinal()), pa.array([*self.members])
        size = min(_ROWS_A_FILE, _TEXT_BYTES_A_FILE // max(self.text_bytes, 1))
        for first in range(0, rows, size):
            ids = np.arange(first, min(first + size, rows))
            table = {"Id": ids, "Product": products.take(self._product_numbers(ids))}
            table |= {"RunDate": pa.repeat(self.date, len(ids))}
            table |= {f"x{n}": random.normal(size=len(ids)) for n in range(self.columns)}
            if self.text_bytes:
                table["Notes"] = pc.ascii_rpad(pa.array(ids).cast(pa.string()), self.text_bytes)
            yield pa.table(table)

    def _product_numbers(self, ids: np.ndarray) -> np.ndarray:
        return ids % len(self.members)

    def timed(self, command: list[object], **environment: str) -> float:
        """Also sets `peak_mb`, of the command's largest process, and `said`."""
        words = [sys.executable, "-S", "-c", _MEASURED, *map(str, command)]
        with TemporaryFile("w+") as log:
            about = {"cwd": self.folder, "env": os.environ | environment, "text": True}
            done = subprocess.run(words, stdout=subprocess.PIPE, stderr=log, **about)
            log.seek(0)
            self.said = log.read()
        if done.returncode:
            raise SystemExit(f"{command} failed:\n{self.said}")
        seconds, peak = map(float, done.stdout.split())
        self.peak_mb = int(peak * (1 if sys.platform == "darwin" else 1024)) // 10**6
        return seconds


def _ray() -> Path:
    """Installed beside the environment, whose other packages it uses."""
    if not (folder := CACHE / "ray").exists():
        install = ["install", "--quiet", "--no-deps", "--target", folder, "-r", RIVALS / "ray.txt"]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return folder
