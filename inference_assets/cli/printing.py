"""The consoles that every command prints on, and the look of its tables and warnings."""

from rich import box
from rich.console import Console
from rich.table import Column, Table

console = Console(markup=False, highlight=False, soft_wrap=True, emoji=False)
error_console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True, emoji=False)


def print_warning(message: str, on: Console = console) -> None:
    on.print(f"Warning: {message}", style="yellow")


def number_table(title: str, *numbers: str) -> Table:
    """Make a table whose first column names each row, and whose others align to the right."""
    return Table(title, *(Column(name, justify="right") for name in numbers), box=box.SIMPLE_HEAD)
