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
from inference_assets.scoring.details import Details
from inference_assets.scoring.feeds import OwnFiles
from inference_assets.scoring.probing import output_type
from inference_assets.scoring.task import ScoringTask, numbered_names
from inference_assets.spark.columns import selected
from inference_assets.spark.frame import SparkFrame
from inference_assets.spark.scoring.labels import unseen_labels
from inference_assets.spark.shipping import on_an_executor, ship


def score(frame: DataFrame, ensemble: Ensemble, *, std: bool = False) -> DataFrame:
    """The same rows and columns, plus `prediction`, which is null where no member applies.

    `std` also adds `prediction_std`, the standard deviation of the members that scored the row.
    """
    if not hasattr(frame, "mapInArrow"):
        raise DataError(
            f"score takes a Spark DataFrame, not {type(frame).__name__}. "
            "For pandas or Arrow, call ensemble.predict(frame)."
        )
    details = Details(std=std)
    for name in (PREDICTION, *details.names):
        if name in map(str.casefold, frame.columns):
            raise DataError(f"The frame has a column {name!r} already. Drop or rename it first.")
    output = output_type(SparkFrame(frame), ensemble)
    if std:
        ensemble.check_std(output)
    task = replace(_task(frame, ensemble, len(frame.columns), None, output), details=details)
    ensemble.warn_of_absent_inputs(task.binding)
    if not frame.isStreaming:
        ensemble.check_labels(unseen := unseen_labels(frame, ensemble, task))
        task = replace(task, judged_inputs=frozenset(unseen.rows))
    return map_task(frame, task, task.predictions, {PREDICTION: output} | details.types_for(output))


def score_audited(
    frame: DataFrame,
    ensemble: Ensemble,
    copied: Sequence[str],
    tolerated: int = 0,
    output: pa.DataType = NUMBER,
    **extras: Any,
) -> DataFrame:
    """Return the copied columns, a prediction or a reason, and a row for each task's record."""
    return run_audited(frame, audited_task(frame, ensemble, copied, tolerated, output, **extras))


def audited_task(
    frame: DataFrame,
    ensemble: Ensemble,
    copied: Sequence[str],
    tolerated: int,
    output: pa.DataType,
    challengers: Sequence[InlineChallenger] = (),
    **extras: Any,
) -> ScoringTask:
    """`extras` are the optional fields of `ScoringTask`."""
    bindings = [ensemble.bind(frame.columns), *(challenger.binding for challenger in challengers)]
    frame = selected(frame, dict.fromkeys([*copied, *(n for b in bindings for n in b.values())]))
    challengers = [
        replace(each, shipped=shipped_folder(frame, each.folder, each.archive))
        for each in challengers
    ]
    task = _task(frame, ensemble, len(copied), tolerated, output)
    return replace(task, challengers=challengers, **extras)


def run_audited(frame: DataFrame, task: ScoringTask, files: OwnFiles | None = None) -> DataFrame:
    return map_task(selected(frame, task.columns), task, task.audited, task.added, files)


def shipped_folder(
    frame: DataFrame, folder: Path, shared: Path | None
) -> Callable[[], Path] | None:
    """Ship a bundle, and return what finds it on an executor, unless they share this machine."""
    archive = ship(frame.sparkSession, folder)
    return partial(on_an_executor, archive, shared) if archive else None


def _task(
    frame: DataFrame, ensemble: Ensemble, copied: int, tolerated: int | None, output: pa.DataType
) -> ScoringTask:
    return ScoringTask(
        folder=ensemble.folder,
        binding=ensemble.bind(frame.columns),
        shipped=shipped_folder(frame, ensemble.folder, ensemble.archive),
        columns=frame.columns,
        copied=copied,
        tolerated=tolerated,
        scoring=ensemble.scoring,
        output=output,
        accepted=ensemble.accepted,
    )


def map_task(
    frame: DataFrame,
    task: ScoringTask,
    function: Callable,
    added: Types,
    files: OwnFiles | None = None,
) -> DataFrame:
    """If `files` hold the frame's rows, the JVM sends each task only the number of its file."""
    names = [*frame.columns[: task.copied], *added]
    types = [field.dataType for field in frame.schema.fields[: task.copied]]
    types += map(from_arrow_type, added.values())
    schema = StructType(list(map(StructField, numbered_names(len(names)), types)))
    numbered = frame.toDF(*numbered_names(len(frame.columns)))
    if files:
        numbered = frame.sparkSession.range(len(files.paths), numPartitions=len(files.paths))
        function = partial(files.feed, function, frame.columns)
    if task.scoring.max_tasks:
        numbered = numbered.coalesce(task.scoring.max_tasks)
    return numbered.mapInArrow(function, schema).toDF(*names)
