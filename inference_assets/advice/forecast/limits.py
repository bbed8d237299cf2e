"""Tell whether this machine is enough for a date, and what to do if it is not."""

import math
import os
import shutil
from contextlib import suppress
from pathlib import Path

from inference_assets.advice.forecast.plan import CommandForecast, Shortfall
from inference_assets.advice.reports.units import duration
from inference_assets.config.schema import Config

_CONTAINERS_MEMORY = Path("/sys/fs/cgroup/memory.max")


def shortfalls(
    config: Config, command: CommandForecast, deadline: float | None, between_dates: float
) -> list[Shortfall]:
    found = []
    if deadline is not None and command.seconds > deadline:
        problem = f"A run would miss the deadline of {duration(deadline)}."
        found.append(Shortfall(limit="deadline", advice=f"{problem} {_cores(command, deadline)}"))
    if command.seconds > between_dates:
        problem = f"A run would outlast the {duration(between_dates)} until the next date."
        advice = f"{problem} {_cores(command, between_dates)}"
        found.append(Shortfall(limit="schedule", advice=advice))
    if command.disk_bytes > (free := _free_disk(config)):
        advice = (
            f"A run would need {size(command.disk_bytes)} of disk, and {size(free)} is free. Free "
            "some with `prune`, or move `storage` and `state_dir`."
        )
        found.append(Shortfall(limit="disk", advice=advice))
    if command.memory_bytes and command.memory_bytes > (memory := _memory()):
        advice = (
            f"A run would need {size(command.memory_bytes)} of memory, and there is "
            f"{size(memory)}. Lower `compute.cores`, since each core loads the models."
        )
        found.append(Shortfall(limit="memory", advice=advice))
    return found


def size(byte_count: float) -> str:
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.1f} MB"


def is_on_this_disk(config: Config) -> bool:
    return isinstance(config.storage, str) and ":/" not in config.storage


def _cores(command: CommandForecast, limit: float) -> str:
    start = command.parts.start
    if limit <= start:
        return f"No machine or cluster can help, since starting alone takes {duration(start)}."
    cores = math.ceil(command.cores * (command.seconds - start) / (limit - start))
    return f"It would take at least {cores:,} cores like these {command.cores}."


def _free_disk(config: Config) -> int:
    """A folder that is not there yet will be on the disk of the nearest one above it."""
    folders = [config.state_dir, *([str(config.storage)] if is_on_this_disk(config) else [])]
    nearest = (next(filter(Path.exists, [path, *path.parents])) for path in map(Path, folders))
    return min(shutil.disk_usage(path).free for path in nearest)


def _memory() -> int:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):  # There may be no container, or its limit is "max".
        memory = min(memory, int(_CONTAINERS_MEMORY.read_text()))
    return memory
