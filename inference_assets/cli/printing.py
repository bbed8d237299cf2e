"""The consoles that every command prints on, and the look of its tables and warnings."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from rich import box
from rich.console import Console
from rich.table import Column, Table

console = Console(markup=False, highlight=False, soft_wrap=True, emoji=False)
error_console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True, emoji=False)


@contextmanager
def stdout_sent_to_stderr() -> Iterator[None]:
    """Keep stdout free for JSON, from native libraries and the processes started meanwhile too."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)


def print_warning(message: str, on: Console = console) -> None:
    on.print(f"Warning: {message}", style="yellow")


def number_table(title: str, *numbers: str) -> Table:
    """Make a table whose first column names each row, and whose others align to the right."""
    return Table(title, *(Column(name, justify="right") for name in numbers), box=box.SIMPLE_HEAD)
