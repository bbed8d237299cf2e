"""Stage the products' rows on this machine's cores."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import pyarrow as pa

from inference_assets.arrow.frame import ArrowFrame, arrow_frame
from inference_assets.arrow.scoring.shared_scan import RowRange, Share, SharedScan, Subscriber
from inference_assets.arrow.scoring.staging_writer import StagingWriter
from inference_assets.arrow.scoring.tasks import kernel_task_rows, scored_in_order
from inference_assets.arrow.stream import BATCH_ROWS, Files, Scan
from inference_assets.scoring.task import ScoringTask
from inference_assets.steps.predictions.job import ScoringJob, Staged
from inference_assets.steps.predictions.labels import LABEL, label_column
from inference_assets.steps.predictions.rows import product_rows, staged_columns
from inference_assets.stopping import result_of

# Each product is called once for a task, so a scan that many share wants large tasks.
MOST_TASK_ROWS = 4 * BATCH_ROWS
_SMALL_BATCH_ROWS = 16_384


def stage_jobs(
    jobs: Sequence[ScoringJob], cores: int
) -> Iterator[tuple[ScoringJob, Staged | Exception]]:
    for group in _scans(jobs):
        products = [_Product(job, len(group)) for job in group]
        if group[0].models.ensemble.is_on_kernel:
            _score_on_threads([each for each in products if each.rows_left], cores)
        elif products[0].rows_left:
            products[0].attempt(products[0].score_in_workers, cores)
        for each in products:
            each.attempt(each.writer.close)
            yield each.job, each.error or Staged(each.writer.chunks)


def _scans(jobs: Sequence[ScoringJob]) -> Iterator[list[ScoringJob]]:
    """Group the jobs that gain by sharing a scan. The others need not wait for each other."""
    by_version = defaultdict[int, list[ScoringJob]](list)
    for job in jobs:
        if job.models.ensemble.is_on_kernel:
            by_version[job.census.version].append(job)
    for group in by_version.values():
        paths = [path for job in group for path in _files_of(arrow_frame(job.input.rows))]
        yield from ([job] for job in group) if len(paths) == len(set(paths)) else [group]
    yield from ([job] for job in jobs if not job.models.ensemble.is_on_kernel)


def _files_of(rows: ArrowFrame) -> Files:
    """List the files that may hold the rows, without reading any."""
    list(rows.read(Scan([], listing=(files := Files()))))
    return files


class _Product:
    """One job's task and writer. Its failure is kept, so that the scan goes on for the others."""

    def __init__(self, job: ScoringJob, product_count: int) -> None:
        config, models = job.request.config, job.models
        self.job, self.name = job, job.request.product
        self.error: Exception | None = None
        self.rows_left = job.rows_left
        copied = staged_columns(config.features)
        own = job.input.rows.select([*copied, *job.input.rows.columns])
        self.rows = arrow_frame(job.answers.attach(own))
        self.task = ScoringTask(
            folder=models.ensemble.folder,
            binding=models.ensemble.bind(self.rows.columns),
            columns=self.rows.columns,
            copied=len(copied),
            tolerated=config.quality.most_rejected(job.row_count),
            scoring=models.ensemble.scoring,
            output=job.output,
            members=models.members,
            details=models.details,
            challengers=job.challengers,
            lookups=job.answers.lookups,
            shared=job.staging.shared,
            product_rows=job.row_count,
        )
        types = {name: self.rows.types[name] for name in copied} | self.task.added
        self.writer = StagingWriter(job, types, product_count)

    def attempt(self, work: Callable[..., None], *arguments: object) -> None:
        try:
            if self.error is None:
                work(*arguments)
        except Exception as error:
            self.error = self.error or error

    def score_share(self, share: Share) -> None:
        scored = self.task.run(self.job.models.ensemble, _coalesced(share.batches))
        self.writer.add(list(scored), share.ranges)

    def score_in_workers(self, cores: int) -> None:
        """The tasks are short and come back in order, so a resumed run skips the first rows."""
        job, staged = self.job, self.job.kept.audit.keys.rows
        tasks = scored_in_order(
            self.rows, job.row_count, self.task, job.models.ensemble, cores, staged
        )
        with closing(tasks):
            for batches in tasks:
                self.writer.add(batches)


def _score_on_threads(products: Sequence[_Product], cores: int) -> None:
    """Each thread reads a task, scores every product's share of it, and writes what is due."""

    def work() -> None:
        try:
            while not is_over.is_set() and (shares := scan.next_task()):
                for name in list(shares):
                    by_name[name].attempt(by_name[name].score_share, shares.pop(name))
                if all(each.error for each in products):
                    break
        except BaseException:
            is_over.set()
            raise

    if not products:
        return
    scan, is_over = _shared_scan(products, cores), Event()
    by_name = {each.name: each for each in products}
    with ThreadPoolExecutor(cores) as threads:
        try:
            for future in [threads.submit(work) for _ in range(cores)]:
                result_of(future)
        finally:
            is_over.set()
    pa.default_memory_pool().release_unused()


def _shared_scan(products: Sequence[_Product], cores: int) -> SharedScan:
    first, subscribers, files = products[0].job, [], Files()
    rows, features = arrow_frame(first.date_rows()), first.request.config.features
    if len(products) == 1:  # This lets row groups, and a table that is read whole, skip more.
        rows = arrow_frame(product_rows(rows, features, first.request.product))
    for place, each in enumerate(products):
        # Products may have different labels, which each knows by the same name.
        own_label = f"{LABEL}_{place}"
        if label := each.job.request.config.features.label:
            rows = rows.with_columns({own_label: label_column(rows, label)})
        skipped = defaultdict[str, list[RowRange]](list)
        for row_range in map(RowRange._make, each.job.kept.ranges):
            skipped[row_range.segment].append(row_range)
        columns = [own_label if name == LABEL else name for name in each.rows.columns]
        subscribers.append(Subscriber(each.name, columns, skipped))
        files |= _files_of(each.rows)
    segments = (segment for segments_of in files.values() for segment in segments_of())
    row_count = sum(each.rows_left for each in products)
    model_count = max(len(each.job.models.ensemble.bundle.runners) for each in products)
    most_rows = min(MOST_TASK_ROWS, *(each.task.details.most_rows for each in products))
    task_rows = min(most_rows, kernel_task_rows(row_count, model_count, cores))
    return SharedScan(rows, segments, features.product_column, subscribers, task_rows)


def _coalesced(batches: Sequence[pa.RecordBatch]) -> Iterable[pa.RecordBatch]:
    """Join the small batches, on which a call of the models would cost more than a copy."""
    small = [batch for batch in batches if len(batch) < _SMALL_BATCH_ROWS]
    large = [batch for batch in batches if len(batch) >= _SMALL_BATCH_ROWS]
    return [*large, pa.concat_batches(small)] if len(small) > 1 else batches
