"""Score several products in one Spark job, where each would otherwise read the same files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import cast

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from inference_assets.errors import InferenceError
from inference_assets.scoring.chunks import Cut
from inference_assets.scoring.costs import RowCosts
from inference_assets.scoring.feeds import score_products
from inference_assets.scoring.timing import time_routes
from inference_assets.spark.columns import as_text, selected
from inference_assets.spark.frame import SparkFrame, dataframe
from inference_assets.spark.scoring.chunking import is_small
from inference_assets.spark.scoring.frames import map_task
from inference_assets.spark.scoring.scorer import SparkScorer, task_of
from inference_assets.spark.session import task_slots
from inference_assets.spark.storage import spark_storage
from inference_assets.steps.predictions.job import ScoringJob
from inference_assets.steps.predictions.labels import LABEL, label_column

_PRODUCT_NUMBER = "_product_number"
# A shared scan is not spread, so its models may cost only this many times what the feed does.
_MOST_MODEL_COST = 2
# Nor is it cut into chunks, so it may not take longer than a kill can be allowed to lose.
_LONGEST_SECONDS = 300


def shared_scans(spark: SparkSession, jobs: Sequence[ScoringJob]) -> Iterator[list[ScoringJob]]:
    """Yield the groups of jobs that gain by sharing a scan."""
    alike = defaultdict[str, list[ScoringJob]](list)
    for job in jobs:
        ensemble, config = job.models.ensemble, job.request.config
        can_share = ensemble.is_on_kernel and not (job.kept.chunks or ensemble.scoring.max_tasks)
        is_large = not is_small(job.census.keys().rows, job.models)
        # The scan deals each row to one product. Without the column, every product needs it.
        has_own_rows = config.features.product_column is not None
        if can_share and is_large and has_own_rows and config.layout.scenario == "none":
            # One job has one schema for all that it writes.
            outputs = job.output, [each.output for each in job.challengers]
            details = job.models.details.types_for(job.output)
            alike[repr((job.census.version, config.features, outputs, details))].append(job)
    for group in alike.values():
        if len(group) > 1 and _share_files(group) and len(cheap := _cheap(spark, group)) > 1:
            yield cheap


def stage_together(spark: SparkSession, jobs: Sequence[ScoringJob]) -> None:
    """Write all the scores to a temporary table, from which each product stages its own."""
    config, rows = jobs[0].request.config, jobs[0].date_rows()
    if label := config.features.label:
        rows = rows.with_columns({LABEL: label_column(rows, label)})
    tasks = [task_of(job) for job in jobs]
    products = F.array(*(F.lit(job.request.product) for job in jobs))
    number = F.array_position(products, as_text(config.features.product_column)).cast("int") - 1
    # Every task starts with the same copied columns, so these do too.
    names = dict.fromkeys(name for task in tasks for name in task.columns)
    numbered = dataframe(rows).withColumn(_PRODUCT_NUMBER, number)
    wanted = selected(numbered.where(f"{_PRODUCT_NUMBER} >= 0"), [*names, _PRODUCT_NUMBER])
    function = partial(score_products, tasks, wanted.columns)
    scored = map_task(wanted, tasks[0], function, tasks[0].added | {_PRODUCT_NUMBER: pa.int32()})
    with spark_storage(spark, config).temporary("scan") as table:
        table.create_scratch(SparkFrame(scored))
        for place, job in enumerate(jobs):
            own = table.where(f"{_PRODUCT_NUMBER} = {place}").native.drop(_PRODUCT_NUMBER)
            cast(SparkScorer, job.input).add_chunks(job, Cut(by="key", chunks=1), {0: own})


def _share_files(jobs: Sequence[ScoringJob]) -> bool:
    paths = [path for job in jobs for path in dataframe(job.input.rows).inputFiles()]
    return len(set(paths)) < len(paths)


def _cheap(spark: SparkSession, jobs: Sequence[ScoringJob]) -> list[ScoringJob]:
    """Leave out the jobs that need to be spread, or to be staged in chunks."""
    cheap, seconds_left = [], _LONGEST_SECONDS * float(task_slots(spark))
    for job in jobs:
        feed = RowCosts(len(job.input.rows.columns)).feed
        # Any product's rows will do for a timing, and a rare one's would take a scan to find.
        try:
            what_if = job.models.details.what_if
            models = sum(time_routes(job.date_rows(), job.models.ensemble, what_if))
        except InferenceError:  # The product's own pass reports it, and the others go on.
            continue
        seconds = job.row_count * (feed + models)
        if models <= _MOST_MODEL_COST * feed and seconds <= seconds_left:
            cheap.append(job)
            seconds_left -= seconds
    return cheap
