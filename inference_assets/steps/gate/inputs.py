"""The checks `inputs_present` and `inputs_stable`."""

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence

from inference_assets.errors import some_of
from inference_assets.steps.checks import INPUTS_PRESENT, INPUTS_STABLE
from inference_assets.steps.gate.baseline import knows_what_is_normal
from inference_assets.steps.gate.distances import by_chance
from inference_assets.steps.gate.moves import Move, move_of
from inference_assets.steps.gate.profile import Profile
from inference_assets.steps.messages import Check

# The published dates that an input is compared with, oldest first.
Earlier = Mapping[dt.date, Profile]

# In the metadata of `inputs_stable`, if it failed for such labels.
UNSEEN_LABELS = "unseen_labels"

_INPUTS_SHOWN = 5
# The share of an input's values that must turn null for it to block. Where its share of nulls
# comes and goes, as with cancelled flights or a sensor, it takes nearly all of them.
_NULLS_IF_STEADY, _NULLS_IF_UNSTEADY = 0.4, 0.9
_STRAY_NULLS = 0.005
# A share of unseen labels counts only if it is this much above every published date's.
_UNSEEN_MARGIN = 0.2


def inputs_present(
    product: str, gone: Sequence[str], all_null: Sequence[str], rows: int, earlier: Earlier
) -> Check:
    """`gone` are not in the source at all, and `all_null` are there without a value."""
    findings = []
    for name in [*gone, *all_null]:
        rates = _null_rates(name, earlier)
        newest = max(rates, default=None)
        had = f", where {1 - rates[newest]:.0%} of the rows had one on {newest}" if newest else ""
        if name in gone:
            findings.append(f"{name!r} is gone from the source, so no row has a value{had}")
        # A few rows of a sparse input can all be null by chance.
        elif rates and max(rates.values()) ** rows < 0.001:
            findings.append(f"{name!r} is null in all {rows:,} rows{had}")
    remedy = "Restore it in the source and run the whole date again."
    return Check(
        name=INPUTS_PRESENT,
        passed=not findings,
        description=f"In {product!r}, the input {_listed(findings)}. {remedy}"
        if findings
        else "Every input of the models is there.",
    )


def input_moves(date: dt.date, now: Profile, earlier: Earlier) -> dict[str, Move]:
    """Find each input's worst move. Those that block come first, and then the largest."""
    found = [*_value_moves(date, now, earlier), *_null_moves(date, now, earlier)]
    found += _unseen_moves(now, earlier)
    moves: dict[str, Move] = {}
    for name, move in sorted(found, key=lambda each: each[1].severity, reverse=True):
        if (worst := moves.setdefault(name, move)) is not move and move.warns:
            finding = f"{worst.finding}; {move.finding}"
            is_unseen = worst.is_unseen or move.is_unseen
            moves[name] = worst._replace(finding=finding, is_unseen=is_unseen)
    return moves


def rare_unseen_labels(now: Profile, moves: Mapping[str, Move]) -> list[str]:
    """Give the examples that the findings left out, which only the terminal may show."""
    names = (name for name in now.unseen.examples if name not in now.quotable)
    return [now.unseen.describe(name) for name in names if moves[name].warns]


def inputs_stable(product: str, moves: Mapping[str, Move], examples: Sequence[str] = ()) -> Check:
    plain = {name: move for name, move in moves.items() if move.blocks}
    shown = plain or {name: move for name, move in moves.items() if move.warns}
    findings = _listed([move.finding for move in shown.values()])
    remedy = "Mend it in the source and run the date again." if plain else "Check the source."
    metadata = {"inputs": some_of(shown, 20)} if shown else {}
    if unseen := [name for name, move in shown.items() if move.is_unseen]:
        remedy += " For labels that are really new, train the model again."
        metadata[UNSEEN_LABELS] = some_of(unseen, 20)
    return Check(
        name=INPUTS_STABLE,
        passed=not shown,
        is_minor=not plain,
        description=f"In {product!r}, the input {findings}. {remedy}"
        if shown
        else "No input has left its baseline.",
        metadata=metadata,
        examples=list(examples),
    )


def _value_moves(date: dt.date, now: Profile, earlier: Earlier) -> Iterator[tuple[str, Move]]:
    for name, own in now.inputs.items():
        before = {day: then.inputs[name] for day, then in earlier.items() if name in then.inputs}
        if move := move_of(name, date, own, before):
            yield name, move


def _null_moves(date: dt.date, now: Profile, earlier: Earlier) -> Iterator[tuple[str, Move]]:
    """`null_rates_stable` warns of the smaller moves, and `inputs_present` stops the largest."""
    for name, rate in now.null_rates.items():
        rates = _null_rates(name, earlier) if 0 < rate < 1 else {}
        if not rates or rate <= rates[worst := max(rates, key=rates.__getitem__)]:
            continue
        most, least = rates[worst], min(rates.values())
        limit = _NULLS_IF_STEADY if most <= 2 * least + _STRAY_NULLS else _NULLS_IF_UNSTEADY
        is_plain = rate - most > max(limit * (1 - most), by_chance(now.rows, earlier[worst].rows))
        blocks = is_plain and knows_what_is_normal(date, list(rates))
        finding = f"{name!r} is null in {rate:.0%} of the rows, and in its baseline in {most:.0%}"
        yield name, Move(rate - most, blocks, blocks, f"{finding} at most")


def _unseen_moves(now: Profile, earlier: Earlier) -> Iterator[tuple[str, Move]]:
    for name, rate in now.unseen_rates.items():
        most = max((then.unseen_rates.get(name, 0) for then in earlier.values()), default=0)
        warns = rate > most + _UNSEEN_MARGIN
        blocks = warns and name in now.unseen.mostly_unseen()
        blocks = blocks and not _is_a_calendar_number(name, now, earlier)
        finding = now.unseen.describe(name, quotes=name in now.quotable)
        finding += f", and in its baseline in {most:.0%} at most" if earlier else ""
        yield name, Move(max(0, rate - most), warns, blocks, finding, is_unseen=True)


def _is_a_calendar_number(name: str, now: Profile, earlier: Earlier) -> bool:
    """A month or a year that is a category is new one day, and a number cannot be misspelt."""
    before = [then.inputs[name] for then in earlier.values() if name in then.inputs]
    dates = [now.inputs[name], *before] if name in now.inputs and before else []
    return bool(dates) and all(each.is_whole and each.distinct == 1 for each in dates)


def _null_rates(name: str, earlier: Earlier) -> dict[dt.date, float]:
    return {day: then.null_rates[name] for day, then in earlier.items() if name in then.null_rates}


def _listed(findings: Sequence[str]) -> str:
    others = len(findings) - _INPUTS_SHOWN
    return "; ".join([*findings[:_INPUTS_SHOWN], *([f"and {others:,} more"] * (others > 0))])
