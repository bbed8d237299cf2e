"""Keep loaded models for the next batch, within a memory budget."""

import gc
import os
import sys
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Generic, TypeVar

T = TypeVar("T")

_RESIDENT_PAGES = Path("/proc/self/statm")


def share_of_memory(threads: int | None) -> int:
    """Half of the machine's, divided as its cores are."""
    memory, cores = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), os.cpu_count() or 1
    return memory // 2 * min(threads or cores, cores) // cores


class ModelCache(Generic[T]):
    def __init__(self) -> None:
        # Least recently used first.
        self._held: dict[tuple[Hashable, Path], T] = {}
        self._sizes: dict[tuple[Hashable, Path], int] = {}
        self._uncollected = 0
        self.reloads = 0

    def get(self, owner: Hashable, folder: Path, load: Callable[[], T], budget: int) -> T:
        """A model that is over the budget by itself is held alone."""
        key = owner, folder
        if key in self._held:
            self._held[key] = self._held.pop(key)
            return self._held[key]
        self.reloads += key in self._sizes
        size = self._sizes.get(key) or sum(f.stat().st_size for f in folder.rglob("*"))
        self._shrink_to(budget - size, owner, budget)
        before, modules = _resident_bytes(), len(sys.modules)
        model = load()
        if len(sys.modules) == modules:  # a library stays whichever model goes
            size = max(size, _resident_bytes() - before)
            self._shrink_to(budget - size, owner, budget)
        self._held[key], self._sizes[key] = model, size
        return model

    def _shrink_to(self, limit: int, owner: Hashable, budget: int) -> None:
        excess = sum(map(self._sizes.__getitem__, self._held)) - limit
        # Each batch calls the members in one order, so the last one used is needed again last.
        own = [key for key in reversed(self._held) if key[0] == owner]
        for key in [key for key in self._held if key[0] != owner] + own:
            if excess <= 0:
                break
            del self._held[key]
            excess -= self._sizes[key]
            self._uncollected += self._sizes[key]
        if self._uncollected > budget / 10:  # models hold cycles, and a worker freezes its heap
            gc.unfreeze()
            gc.collect()
            self._uncollected = 0


# Products share a worker, and so its memory budget.
WORKER_MODELS: ModelCache = ModelCache()


def _resident_bytes() -> int:
    """Zero on macOS, where only the size of a model's files counts."""
    if not _RESIDENT_PAGES.exists():
        return 0
    return int(_RESIDENT_PAGES.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
