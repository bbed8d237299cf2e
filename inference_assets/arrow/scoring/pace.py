"""Size each task from the time that earlier ones took, so that no row is scored just to time it."""

import math
from collections import deque
from typing import NamedTuple

import pyarrow as pa

from inference_assets.models.ensemble import Ensemble
from inference_assets.models.inputs.batch import Batch
from inference_assets.scoring.task import ScoringTask
from inference_assets.scoring.timing import calls_originals

# Few enough for the slowest model, and no usual number of outputs, which would need a second call.
_FIRST_ROWS = 15
# Long enough to outweigh the way to a process and back, and short enough to end together.
_TASK_SECONDS = 1.0
# A shorter time is mostly noise.
_SHORT_SECONDS = 0.2
# A first call may compile or import, so its time says little unless it is longer than this.
_LONGEST_WARM_UP_SECONDS = 10.0
# How many times as many rows a task may have as the last, if that was quick, and if it was not.
_GROWTH, _CAUTIOUS_GROWTH = 16, 4
# A route's limits are looser than the pace, so that they seldom cut rows that are well mixed.
_FIRST_ROUTE_ROWS, _ROUTE_GROWTH = 60, 64


class TaskTime(NamedTuple):
    rows: int
    seconds: float
    # Whether memory allows no larger task.
    is_full: bool
    # Finding that every row fails takes two calls a row.
    failed_calls: int


class Pace:
    """The first task is small, and the others grow until their rows take about a second."""

    def __init__(self, most_rows: int) -> None:
        self._most_rows, self._rows, self._fewest_rows = most_rows, _FIRST_ROWS, _FIRST_ROWS
        # The seconds and rows of the quickest task, which shows the fixed cost of any task.
        self._quickest = math.inf, 0
        # This is None until a task has been large enough to tell.
        self.row_seconds: float | None = None

    def record(self, task: TaskTime) -> None:
        rows, seconds, is_full, failed_calls = task
        if rows >= _FIRST_ROWS and failed_calls > 1.5 * rows:
            # Only a large task can tell a broken member from a bad corner, and give up early.
            self._rows = self._fewest_rows = self._most_rows
            return
        self._quickest = least_seconds, least_rows = min(self._quickest, (seconds, rows))
        is_telling = is_full or rows == self._most_rows or seconds >= _LONGEST_WARM_UP_SECONDS
        if rows >= 2 * least_rows and seconds > least_seconds:
            marginal = (seconds - least_seconds) / (rows - least_rows)
            # Where the fixed cost is high, the rows should take at least as long as it does.
            wanted = max(_TASK_SECONDS, seconds - marginal * rows) / marginal
            is_telling |= marginal * rows >= _SHORT_SECONDS
        elif least_seconds >= _TASK_SECONDS:
            wanted = 2 * least_rows  # Only another size shows whether the rows took that time.
        elif self.row_seconds is None or seconds <= 0:
            wanted = math.inf
        else:
            wanted = rows * _TASK_SECONDS / seconds
        growth = _GROWTH if seconds < _TASK_SECONDS else _CAUTIOUS_GROWTH
        self._rows = math.ceil(min(wanted, rows * growth))
        self._fewest_rows = math.ceil(min(self._rows, wanted * _SHORT_SECONDS / _TASK_SECONDS))
        if is_telling:
            self.row_seconds = seconds / rows

    def next_rows(self, rows_left: int, processes: int) -> int:
        """The last tasks are smaller, so that the processes end together, but none is a scrap."""
        rows = min(self._rows, max(-(-rows_left // processes), self._fewest_rows))
        is_last = 0 < rows_left < rows + self._fewest_rows
        return min(rows_left if is_last else rows, self._most_rows)


class RouteLimits:
    """Ends a task before it has many rows of a route whose members have had only a few.

    In a sorted table, a slow member's rows may all come after quick ones have set the pace.
    """

    def __init__(self, ensemble: Ensemble, task: ScoringTask) -> None:
        self._ensemble, self._task = ensemble, task
        self._limits = {
            at: _FIRST_ROUTE_ROWS
            for at, route in enumerate(ensemble.routes)
            if (route.when or route.unless) and calls_originals(route, ensemble)
        }
        # For each task that has not been recorded yet, how many rows it has of each route.
        self._running = deque[dict[int, int]]()

    def admit(self, rows: pa.RecordBatch) -> int:
        """Return how many of these rows the next task gets."""
        batch = Batch(rows.rename_columns(self._task.columns), self._task.binding)
        router, routes = self._ensemble.router(batch), self._ensemble.routes
        own = {at: router.mask(routes[at].when, routes[at].unless) for at in self._limits}
        positions = {at: mask.nonzero()[0] for at, mask in own.items()}
        too_many = (each[self._limits[at] :] for at, each in positions.items())
        count = min((int(each[0]) for each in too_many if len(each)), default=len(rows))
        self._running.append({at: int(each.searchsorted(count)) for at, each in positions.items()})
        return count

    def record(self, task: TaskTime) -> None:
        """Tasks are recorded in the order in which they were admitted."""
        growth = _ROUTE_GROWTH if task.seconds < _TASK_SECONDS else _CAUTIOUS_GROWTH
        for at, rows in self._running.popleft().items():
            self._limits[at] = max(self._limits[at], rows * growth)
