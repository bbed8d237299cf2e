"""Steps share a lock on the storage and the caches, so that `prune` can tell when none runs."""

import datetime as dt
import fcntl
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from inference_assets.config.schema import Config
from inference_assets.lake.storage import lock_folder
from inference_assets.locks import sign, wait_for_lock


@contextmanager
def in_use(config: Config, date: dt.date) -> Iterator[None]:
    with ExitStack() as files:
        for path in [*_shared(config), lock_folder(config) / f"in_use_{date}"]:
            wait_for_lock(path, partial(_try_to_lock, _opened(path, files), fcntl.LOCK_SH))
        yield


def dates_in_use(config: Config) -> Iterator[dt.date]:
    for path in lock_folder(config).glob("in_use_*"):
        with _if_free([path]) as is_free:
            if not is_free:
                yield dt.date.fromisoformat(path.name.removeprefix("in_use_"))


@contextmanager
def if_unused(config: Config) -> Iterator[bool]:
    """Whether no step runs on this machine. If so, none starts before the exit."""
    with _if_free(paths := _shared(config)) as is_free:
        for path in paths if is_free else ():
            sign(path)
        yield is_free


@contextmanager
def _if_free(paths: Iterable[Path]) -> Iterator[bool]:
    with ExitStack() as files:
        is_free = all(_try_to_lock(_opened(path, files), fcntl.LOCK_EX) for path in paths)
        if not is_free:
            files.close()
        yield is_free


def _shared(config: Config) -> list[Path]:
    folders = dict.fromkeys([lock_folder(config), Path(config.state_dir, "locks")])
    return [folder / "in_use" for folder in folders]


def _opened(path: Path, files: ExitStack) -> IO[str]:
    path.parent.mkdir(parents=True, exist_ok=True)
    return files.enter_context(path.open("a"))


def _try_to_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
