"""A spreadsheet's closing row of totals is no row to score."""

import re
from collections.abc import Mapping, Sequence

from inference_assets.engine.frame import Frame
from inference_assets.errors import DataError, some_of, source_option
from inference_assets.sources import text_kinds as kinds
from inference_assets.sources.text_kinds import Survey

Cells = Mapping[str, str | None]

_LABEL = re.compile(kinds.TOTAL.pattern)
# A year or a count, as in Total (3 stores), makes no name of it.
_BARE_LABEL = re.compile(rf"({kinds.TOTAL_WORD})( \d{{4}}| \(\d.*\))?( ?:)?")
_STATISTIC = re.compile(r"(?i:average|avg|mean|median|count|min(imum)?|max(imum)?)( ?:)?")
_AMOUNT = re.compile(
    kinds.any_of(*(kind for kind in kinds.KINDS if kind.marks), kinds.MISSING, kinds.MAYBE_MISSING)
)


def closing_totals(
    text: Frame, last_rows: Sequence[Cells], surveys: Mapping[str, Survey], skips: bool
) -> list[Cells]:
    """Returns those of the files' last rows that are totals. With `skips`, all that may be are."""
    return [row for row in last_rows if _is_total(row, text, last_rows, surveys, skips)]


def reject_subtotals(surveys: Mapping[str, Survey]) -> None:
    for name, survey in surveys.items():
        if kinds.TOTAL in survey and _is_otherwise_values(survey):
            raise DataError(
                f"The column {name!r} holds {survey[kinds.TOTAL]!r} among its numbers or dates, so "
                "some rows seem to be totals of others. Remove them, or if they are rows to score, "
                f"set {source_option('totalRow')} to keep."
            )


def reject_footers(last_rows: Sequence[Cells], surveys: Mapping[str, Survey]) -> None:
    """A total closes its table too where only an average or a remark comes after it."""
    for row in last_rows:
        (name, label), *others = [each for each in row.items() if each[1]] or [("", None)]
        total = surveys.get(name, {}).get(kinds.TOTAL, "")
        is_footer = _STATISTIC.fullmatch(label or "") or (len(row) > 2 and not others)
        if is_footer and _BARE_LABEL.fullmatch(total):
            raise DataError(
                f"A file ends in the row {described(row)}, and the column {name!r} holds "
                f"{total!r}, so its last rows seem to sum up the others. Remove them, or if they "
                f"are rows to score, set {source_option('totalRow')} to keep."
            )


def described(row: Cells) -> str:
    return some_of([cell or "" for cell in row.values()], 6)


def _is_total(
    row: Cells, text: Frame, last_rows: Sequence[Cells], surveys: Mapping[str, Survey], skips: bool
) -> bool:
    filled = {name: cell for name, cell in row.items() if cell}
    name = next((name for name, cell in filled.items() if _LABEL.search(cell)), None)
    if name is None:
        return False
    if skips or _is_otherwise_values(surveys[name]):
        return True
    if name != next(iter(filled)):
        return False
    # Where other rows have the label too, it is a name like any other.
    closing = sum(each.get(name) == filled[name] for each in last_rows)
    alike = text.where_any([{name: [filled[name]]}]).select([name])
    if len(alike.head(closing + 1)) > closing:
        return False
    only_amounts = all(_AMOUNT.search(cell) for cell in list(filled.values())[1:])
    is_sparse = only_amounts and len(filled) < len(row)
    is_bare = bool(_BARE_LABEL.fullmatch(filled[name]))
    if is_bare == is_sparse:  # Total Wine, with all of its cells filled, is a store.
        return is_bare
    raise DataError(
        f"A file ends in the row {described(row)}, which may be a total of the others. Remove it, "
        f"or set {source_option('totalRow')}: to skip if it is a total, and to keep if not."
    )


def _is_otherwise_values(survey: Survey) -> bool:
    others = survey.keys() - {kinds.TOTAL, kinds.MISSING, kinds.NAN}
    return bool(others) and kinds.WORDS not in others
