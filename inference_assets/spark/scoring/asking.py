"""Ask members in a Spark job, and commit their answers."""

from dataclasses import replace
from functools import partial

import pyarrow as pa
from pyspark.sql import SparkSession

from inference_assets.scoring.asking import ANSWERS_TYPES, AskingTask
from inference_assets.spark.shipping import on_an_executor, ship
from inference_assets.steps.predictions.job import AskingJob


def ask_in_jobs(spark: SparkSession, job: AskingJob) -> None:
    archive = ship(spark, job.ensemble.folder)
    shipped = partial(on_an_executor, archive, job.ensemble.archive) if archive else None
    answer = partial(_answer, replace(job.task, shipped=shipped))
    job.answers.append(job.questions.map_batches(answer, ANSWERS_TYPES))


def _answer(task: AskingTask, questions: pa.RecordBatch) -> pa.RecordBatch:
    return pa.concat_batches(list(task.answered([questions])))
