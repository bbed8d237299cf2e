"""A spreadsheet's closing row of totals is no row to score."""

import re
from collections.abc import Mapping, Sequence

from inference_assets.errors import DataError, some_of
from inference_assets.lake.rows import Rows, first_rows, selected, where_any
from inference_assets.sources import text_kinds as kinds
from inference_assets.sources.text_kinds import Survey

Cells = Mapping[str, str | None]

_LABEL = re.compile(kinds.TOTAL.pattern)
_AMOUNT = re.compile(
    kinds.any_of(*(kind for kind in kinds.KINDS if kind.marks), kinds.MISSING, kinds.MAYBE_MISSING)
)


def closing_totals(
    text: Rows, last_rows: Sequence[Cells], surveys: Mapping[str, Survey], option: str | None
) -> list[Cells]:
    """Returns those of the files' last rows that are totals. `option` is that of `totalRow`."""
    if option == "keep":
        return []
    return [row for row in last_rows if _is_total(row, text, last_rows, surveys, option == "skip")]


def described(row: Cells) -> str:
    return some_of([cell or "" for cell in row.values()], 6)


def _is_total(
    row: Cells, text: Rows, last_rows: Sequence[Cells], surveys: Mapping[str, Survey], skips: bool
) -> bool:
    filled = {name: cell for name, cell in row.items() if cell}
    name = next((name for name, cell in filled.items() if _LABEL.search(cell)), None)
    if name is None:
        return False
    others = surveys[name].keys() - {kinds.TOTAL, kinds.MISSING, kinds.NAN}
    if skips or (others and kinds.WORDS not in others):
        return True  # the rest of its column is numbers or dates
    if name != next(iter(filled)):
        return False
    # Where other rows have the label too, it is a name like any other.
    closing = sum(each.get(name) == filled[name] for each in last_rows)
    alike = selected(where_any(text, [{name: [filled[name]]}]), [name])
    if len(first_rows(alike, closing + 1)) > closing:
        return False
    only_amounts = all(_AMOUNT.search(cell) for cell in list(filled.values())[1:])
    if only_amounts and len(filled) < len(row):
        return True
    raise DataError(
        f"A file ends in the row {described(row)}, which may be a total of the others. Remove it, "
        "or set features.source.options.totalRow: to skip if it is a total, and to keep if not."
    )
