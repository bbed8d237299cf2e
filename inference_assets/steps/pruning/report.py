"""What `prune` removed, or would. Each entry is made only once its work has succeeded."""

from pydantic import BaseModel


class TablePruned(BaseModel):
    name: str
    is_departed: bool
    old_rows: int = 0
    erased_rows: int = 0
    # The answers, or their uses, that no recent date needs.
    unused_rows: int = 0
    # Counted only where nothing is deleted.
    old_files: int = 0
    is_vacuumed: bool = False


class Pruned(BaseModel):
    is_idle: bool
    tables: list[TablePruned] = []
    # The tables that are dropped whole.
    dropped: list[str] = []
    cache_bytes: int = 0
    # The positions of the keys that no table holds.
    keys_not_found: list[int] = []
    # The tables whose log only Databricks can clean, and which may have a key in it.
    uncut_logs: list[str] = []
    problems: list[str] = []
