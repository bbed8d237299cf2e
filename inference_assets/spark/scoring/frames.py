"""Score a Spark DataFrame."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import StructField, StructType

from inference_assets.config.features import PREDICTION
from inference_assets.engine.types import Types
from inference_assets.errors import DataError
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.pyfunc.output_types import NUMBER
from inference_assets.scoring.challengers import InlineChallenger
from inference_assets.scoring.probing import output_type
from inference_assets.scoring.task import ScoringTask, numbered_names
from inference_assets.spark.columns import selected
from inference_assets.spark.frame import SparkFrame
from inference_assets.spark.scoring.labels import unseen_labels
from inference_assets.spark.shipping import on_an_executor, ship


def score(frame: DataFrame, ensemble: Ensemble) -> DataFrame:
    """The same rows and columns, plus `prediction`, which is null where no member applies."""
    if not hasattr(frame, "mapInArrow"):
        raise DataError(
            f"score takes a Spark DataFrame, not {type(frame).__name__}. "
            "For pandas or Arrow, call ensemble.predict(frame)."
        )
    if PREDICTION in map(str.casefold, frame.columns):
        raise DataError(f"The frame has a column {PREDICTION!r} already. Drop or rename it first.")
    task = _task(
        frame, ensemble, len(frame.columns), None, output_type(SparkFrame(frame), ensemble)
    )
    ensemble.warn_of_absent_inputs(task.binding)
    if not frame.isStreaming:
        ensemble.check_labels(unseen := unseen_labels(frame, ensemble, task))
        task = replace(task, judged_inputs=frozenset(unseen.rows))
    return _map(frame, task, task.predictions, {PREDICTION: task.output})


def score_audited(
    frame: DataFrame,
    ensemble: Ensemble,
    copied: Sequence[str],
    tolerated: int = 0,
    output: pa.DataType = NUMBER,
    challengers: Sequence[InlineChallenger] = (),
    **extras: Any,
) -> DataFrame:
    """The copied columns, a prediction or a reason, and one extra row a task with its record.

    `extras` are the optional fields of `ScoringTask`.
    """
    bindings = [ensemble.bind(frame.columns), *(challenger.binding for challenger in challengers)]
    frame = selected(frame, dict.fromkeys([*copied, *(n for b in bindings for n in b.values())]))
    challengers = [
        replace(each, shipped=_shipped(frame, each.folder, each.archive)) for each in challengers
    ]
    task = replace(
        _task(frame, ensemble, len(copied), tolerated, output), challengers=challengers, **extras
    )
    return _map(frame, task, task.audited, task.added)


def _shipped(frame: DataFrame, folder: Path, shared: Path | None) -> Callable[[], Path] | None:
    archive = ship(frame.sparkSession, folder)
    return partial(on_an_executor, archive, shared) if archive else None


def _task(
    frame: DataFrame, ensemble: Ensemble, copied: int, tolerated: int | None, output: pa.DataType
) -> ScoringTask:
    return ScoringTask(
        folder=ensemble.folder,
        binding=ensemble.bind(frame.columns),
        shipped=_shipped(frame, ensemble.folder, ensemble.archive),
        columns=frame.columns,
        copied=copied,
        tolerated=tolerated,
        scoring=ensemble.scoring,
        output=output,
        accepted=ensemble.accepted,
    )


def _map(frame: DataFrame, task: ScoringTask, function: Callable, added: Types) -> DataFrame:
    names = [*frame.columns[: task.copied], *added]
    types = [field.dataType for field in frame.schema.fields[: task.copied]]
    types += map(from_arrow_type, added.values())
    schema = StructType(list(map(StructField, numbered_names(len(names)), types)))
    numbered = frame.toDF(*numbered_names(len(frame.columns)))
    if task.scoring.max_tasks:
        numbered = numbered.coalesce(task.scoring.max_tasks)
    return numbered.mapInArrow(function, schema).toDF(*names)
