"""Ask members in Spark jobs, each of which commits the answers to one range of the hashes."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F

from inference_assets.lake.answers import INPUT_HASH
from inference_assets.scoring.asking import ANSWERS_TYPES
from inference_assets.scoring.chunks import MOST_CHUNKS
from inference_assets.spark.frame import SparkFrame, dataframe
from inference_assets.spark.jobs import run_together
from inference_assets.spark.scoring.frames import shipped_folder
from inference_assets.spark.session import configured, task_slots
from inference_assets.spark.settings import NO_CROSS_CHECK
from inference_assets.steps.predictions.job import AskingJob

# Fewer questions than this are not worth a task in a chunk of their own.
_FEWEST_A_TASK = 32
# A commit takes seconds, so chunks grow until they take about this long, by at most this factor.
_CHUNK_SECONDS, _MOST_GROWTH = 20.0, 4.0
# The second keeps the cores busy while the first waits for a straggler, or commits.
_CHUNKS_IN_FLIGHT = 2
# The ranges are cut by this many of a hash's first bytes.
_PREFIX_BYTES = 4


def ask_in_chunks(spark: SparkSession, job: AskingJob) -> None:
    """A chunk is a share of all the hashes, which are spread evenly, and so of the questions."""

    def chunk(start: float, stop: float) -> Callable[[], None]:
        return partial(job.answers.append, _answers(job, start, stop, slots))

    def timed(start: float, stop: float) -> float:
        began = time.monotonic()
        run_together(spark, [chunk(start, stop)], 1)
        return time.monotonic() - began

    scoring = job.ensemble.scoring
    slots = scoring.usable(task_slots(spark))
    with configured(spark, NO_CROSS_CHECK):
        rest = paced_chunks(max(1 / MOST_CHUNKS, slots * _FEWEST_A_TASK / job.count), timed)
        slots = scoring.usable(task_slots(spark))  # The cluster may have grown by now.
        at_once = 1 if scoring.max_tasks else _CHUNKS_IN_FLIGHT
        run_together(spark, [chunk(start, stop) for start, stop in rest], at_once)


def paced_chunks(share: float, timed: Callable[[float, float], float]) -> list[tuple[float, float]]:
    """Run chunks from 0 towards 1 while they grow, and return equal ones that cover the rest."""
    start, is_settled = 0.0, False
    while start < 1 and not is_settled:
        stop = start + share if start + 1.5 * share < 1 else 1.0  # No scrap is left for last.
        growth = min(max(_CHUNK_SECONDS / timed(start, stop), 1), _MOST_GROWTH)
        # The first chunk's time may be mostly that of loading the models.
        is_settled = start > 0 and growth < 2
        start, share = stop, share * growth
    count = max(1, round((1 - start) / share)) if start < 1 else 0
    return list(pairwise(np.linspace(start, 1, count + 1).tolist()))


def _answers(job: AskingJob, start: float, stop: float, slots: int) -> SparkFrame:
    """Every action on this frame calls the members, so it must be written once and never read."""
    questions, ensemble = dataframe(job.questions), job.ensemble
    # Parquet skips by a comparison of the hashes themselves, but not by a function of them.
    is_own = F.col(INPUT_HASH) >= _first_hash(start)
    if stop < 1:
        is_own &= F.col(INPUT_HASH) < _first_hash(stop)
    # Adaptive execution would merge the tasks by their bytes, unless it is told their number.
    spread = SparkFrame(questions.where(is_own).repartition(min(slots, job.count)))
    task = replace(job.task, shipped=shipped_folder(questions, ensemble.folder, ensemble.archive))
    return spread.map_partitions(task.answered, ANSWERS_TYPES)


def _first_hash(share: float) -> Column:
    return F.lit(math.floor(share * 256**_PREFIX_BYTES).to_bytes(_PREFIX_BYTES))
