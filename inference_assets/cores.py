"""How many cores this process may use, and ways to keep them busy."""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from functools import cache
from typing import Any, TypeVar

from inference_assets.stopping import result_of

T = TypeVar("T")
U = TypeVar("U")


def spark_task() -> Any:
    """The context of the Spark task that runs this, if one does. Only then is PySpark imported."""
    contexts = sys.modules.get("pyspark.taskcontext")
    return contexts and contexts.TaskContext.get()


def usable_cores() -> int:
    """Within the limits of a Spark task, the CPU affinity and a container."""
    if task := spark_task():
        return task.cpus()
    return _machine_cores()


@cache
def _machine_cores() -> int:
    from joblib import cpu_count

    return cpu_count()


def in_order(pool: Executor, work: Callable[[T], U], items: Iterable[T], ahead: int) -> Iterator[U]:
    """At most `ahead` items wait behind the one that the caller holds."""
    waiting = deque[Future[U]]()
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > ahead:
                yield result_of(waiting.popleft())
        while waiting:
            yield result_of(waiting.popleft())
    finally:
        for future in waiting:
            future.cancel()


def on_threads(
    work: Callable[[T], U], items: Iterable[T], threads: int, ahead: int | None = None
) -> Generator[U, None, None]:
    with ThreadPoolExecutor(threads) as pool:
        yield from in_order(pool, work, items, threads if ahead is None else ahead)


def stop(
    threads: ThreadPoolExecutor, futures: Iterable[Future], interrupt: Callable[[], object]
) -> None:
    threads.shutdown(wait=False, cancel_futures=True)
    # Again and again, since a thread may not have started its job yet.
    while wait([each for each in futures if not each.cancelled()], timeout=0.2).not_done:
        interrupt()


def is_alive(pid: int) -> bool:
    try:
        os.getpgid(pid)
    except ProcessLookupError:
        return False
    return True
