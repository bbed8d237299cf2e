"""The `explain` command."""

from typing import Any

from rich import box
from rich.table import Column, Table

from inference_assets.cli.printing import console, print_warning
from inference_assets.config.params import with_params

_CONTRIBUTIONS_SHOWN = 10


def print_explanation(found: dict[str, Any]) -> None:
    key = ", ".join(f"{name}={value}" for name, value in found["key"].items())
    console.print(f"{key} on {found['date']}: {_shown(found['prediction'])}", style="bold")
    console.print(f"Ensemble {found['ensemble_id']}, combined by {found['combine']}.")
    members = _table("member", "version", "weight", "prediction")
    for each in found["members"]:
        name = with_params(each["model"], each.get("params", {}))
        name += f" ({each['output']})" if "output" in each else ""
        members.add_row(name, *(_shown(each[n]) for n in ("version", "weight", "prediction")))
    inputs = _table("input", "value")
    for name, value in found["inputs"].items():
        inputs.add_row(name, _shown(value))
    console.print(members, inputs)
    if found["contributions"] is None:
        console.print(f"No contributions: {found['why_no_contributions']}")
    else:
        _print_contributions(found)
    for warning in found["warnings"]:
        print_warning(warning)


def _print_contributions(found: dict[str, Any]) -> None:
    table, every = _table("reason", "contribution"), found["contributions"]
    for each in every[:_CONTRIBUTIONS_SHOWN]:
        table.add_row(each["feature"], f"{each['contribution']:+.4g}")
    if rest := [each["contribution"] for each in every[_CONTRIBUTIONS_SHOWN:]]:
        table.add_row(f"{len(rest):,} others", f"{sum(rest):+.4g}")
    table.add_row("base value", f"{found['base_value']:+.4g}")
    console.print(table)
    console.print(f"These add up to {found['add_up_to']}.")


def _table(title: str, *others: str) -> Table:
    columns = (Column(name, justify="right", overflow="fold") for name in others)
    return Table(Column(title, overflow="fold"), *columns, box=box.SIMPLE_HEAD)


def _shown(value: Any) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else "null" if value is None else str(value)
    return text if len(text) <= 200 else f"{text[:200]}…"
