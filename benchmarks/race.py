"""Time several ways to score one Delta table into another, and compare what they wrote."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from pyspark.sql import DataFrame, SparkSession

from benchmarks import hardware
from benchmarks.project import print_table, timed
from inference_assets import score
from inference_assets.models.ensemble import Ensemble
from inference_assets.scoring.probing import output_type
from inference_assets.scoring.task import TASK_RECORD
from inference_assets.spark.frame import SparkFrame
from inference_assets.spark.scoring.frames import score_audited

# From the rows to their key and prediction.
Way = Callable[[DataFrame], DataFrame]


def as_a_run_scores(rows: DataFrame, ensemble: Ensemble, key: str) -> DataFrame:
    scored = score_audited(rows, ensemble, [key], output=output_type(SparkFrame(rows), ensemble))
    return scored.where(scored[TASK_RECORD].isNull()).select(key, "prediction")


def our_ways(ensemble: Ensemble, key: str) -> dict[str, Way]:
    return {
        "a run's scoring job": lambda rows: as_a_run_scores(rows, ensemble, key),
        "`score`": lambda rows: score(rows, ensemble).select(key, "prediction"),
    }


class Race:
    def __init__(self, spark: SparkSession, folder: Path, source: Path, key: str) -> None:
        self.spark, self.output, self.key = spark, str(folder / "output"), key
        self.rows = spark.read.load(str(source), "delta")
        self.seconds: dict[str, float] = {}
        self.answers: dict[str, np.ndarray] = {}

    def run(self, ways: dict[str, list[Way]], rounds: int = 3) -> None:
        """The best of the rounds, each after a warm-up. A way's parts are added up."""
        frames = {name: [part(self.rows) for part in parts] for name, parts in ways.items()}
        few = self.rows.sample(max(0.01, 64 / self.rows.count()), seed=0)
        for _ in range(rounds):
            for name, parts in ways.items():
                total, answer = 0.0, 0
                for part, frame in zip(parts, frames[name], strict=True):
                    self._write(part(few))
                    total += timed(lambda frame=frame: self._write(frame))[1]
                    answer += self._written()
                self.seconds[name] = min(total, self.seconds.get(name, total))
                self.answers[name] = answer

    def print(self, title: str, baselines: list[str]) -> None:
        best, count = min(baselines, key=self.seconds.__getitem__), self.rows.count()
        print_table(
            f"{title}: {count:,} rows, on {hardware.describe()}",
            ["how", "seconds", "rows/s", f"speed, {best} = 1", "largest difference"],
            [
                [
                    name,
                    f"{seconds:.1f}",
                    f"{count / seconds:,.0f}",
                    f"{self.seconds[best] / seconds:.2f}",
                    f"{np.abs(self.answers[name] - self.answers[best]).max():.0e}",
                ]
                for name, seconds in self.seconds.items()
            ],
        )

    def _write(self, frame: DataFrame) -> None:
        writer = frame.write.mode("overwrite").option("overwriteSchema", True)
        writer.format("delta").save(self.output)

    def _written(self) -> np.ndarray:
        written = self.spark.read.load(self.output, "delta").toArrow().sort_by(self.key)
        values = written["prediction"].to_numpy()
        return np.stack(values) if values.dtype == object else values
