"""Ask members in worker processes, and commit their answers as they come."""

import time
from contextlib import closing
from functools import partial

import pyarrow as pa

from inference_assets.arrow.frame import arrow_frame
from inference_assets.arrow.scoring.staging_writer import chunk_seconds
from inference_assets.arrow.scoring.tasks import run_in_order
from inference_assets.arrow.stream import BATCH_BYTES
from inference_assets.models.ensemble import Ensemble
from inference_assets.scoring.asking import AskingTask
from inference_assets.steps.predictions.job import AskingJob

# However long the run, a kill loses no more than this of what was paid for.
_LONGEST_CHUNK_SECONDS = 30.0


def ask_in_workers(job: AskingJob, cores: int) -> None:
    questions, held = arrow_frame(job.questions).batches(), list[pa.RecordBatch]()
    tasks = run_in_order(job.ensemble, partial(_run, job.task), questions, job.count, cores)

    def commit() -> None:
        if chunk := held.copy():
            held.clear()
            job.answers.append(job.answers.rows_of(pa.Table.from_batches(chunk)))

    began = committed = time.monotonic()
    try:
        with closing(tasks):
            for batches in tasks:
                held += batches
                seconds = min(chunk_seconds(committed - began), _LONGEST_CHUNK_SECONDS)
                is_due = time.monotonic() - committed >= seconds
                if is_due or sum(each.nbytes for each in held) >= BATCH_BYTES:
                    commit()
                    committed = time.monotonic()
    finally:
        commit()  # These were paid for, even if a later task has failed.


def _run(task: AskingTask, ensemble: Ensemble, questions: pa.RecordBatch) -> list[pa.RecordBatch]:
    return list(task.run(ensemble, [questions]))
