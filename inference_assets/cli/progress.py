"""A progress bar for each asset, fed by Dagster's events and Spark's task counts."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

import dagster as dg
from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn

from inference_assets.locks import WAITING

_COUNTED = re.compile(r"(\d+) of (\d+)$")
_ANNOUNCED = re.compile(r"(\w+(?:, \w+)*): (started|done|failed)")


class AssetProgress:
    def __init__(self, console: Console, shared_step: str) -> None:
        """`shared_step` has several assets, and logs the start and the end of each."""
        self._console, self._shared_step = console, shared_step
        self._bars = Progress(
            SpinnerColumn(finished_text=" "),
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=24),
            TimeElapsedColumn(),
            TextColumn("{task.fields[note]}", markup=False),
            console=console,
            disable=not console.is_terminal,
        )
        self._running: dict[str, TaskID] = {}

    @contextmanager
    def shown(self) -> Iterator[None]:
        stop = Event()
        watcher = Thread(target=self._watch_spark, args=(stop,), daemon=True)
        with self._bars:
            if self._console.is_terminal:
                watcher.start()
            try:
                yield
            finally:
                stop.set()

    def on_event(self, entry: dg.EventLogEntry) -> None:
        step, event = entry.step_key or "", entry.dagster_event
        if event is None:
            if entry.user_message.startswith("Databricks run: "):
                self._console.print(f"  {step}: {entry.user_message}")
            elif entry.user_message.startswith(WAITING):
                self._console.print(f"  {entry.user_message}")
            elif step == self._shared_step and (found := _ANNOUNCED.fullmatch(entry.user_message)):
                for asset in found[1].split(", "):
                    self._show(asset, found[2])
            elif step in self._running and (count := _COUNTED.search(entry.user_message)):
                done, total = map(int, count.groups())
                self._bars.update(
                    self._running[step], completed=done - 1, total=total, note=count[0]
                )
        elif event.is_step_start and step != self._shared_step:
            self._show(step, "started")
        elif event.is_step_success or event.is_step_failure:
            self._show(step, "done" if event.is_step_success else "failed")

    def _show(self, asset: str, state: str) -> None:
        if state == "started":
            self._running[asset] = self._bars.add_task(asset, total=None, note="")
        elif asset in self._running:
            self._bars.update(self._running.pop(asset), completed=1, total=1, note=state)
            if not self._console.is_terminal:
                self._console.print(f"  {asset}: {state}")

    def _watch_spark(self, stop: Event) -> None:
        while not stop.wait(0.5):
            contexts = getattr(
                sys.modules.get("pyspark"), "SparkContext", None
            )  # if a run imported it
            context = contexts and contexts._active_spark_context
            if context is None or getattr(context, "_jsc", None) is None:
                continue
            tracker = context.statusTracker()
            stages = [s for s in map(tracker.getStageInfo, tracker.getActiveStageIds()) if s]
            done, total = sum(s.numCompletedTasks for s in stages), sum(s.numTasks for s in stages)
            for bar in list(self._running.values()):
                if done < total and bar in self._running.values():
                    self._bars.update(
                        bar, completed=done, total=total, note=f"{done}/{total} tasks"
                    )
