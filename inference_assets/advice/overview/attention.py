"""Say in plain sentences what needs attention, and what else happened.

A check's description can quote a row, so these sentences are made from the checks' names alone.
"""

import datetime as dt
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from inference_assets.models.pyfunc.probe import ROWS_SCORED_ALIKE
from inference_assets.steps import checks
from inference_assets.steps.evaluation.verdicts import Verdict
from inference_assets.steps.status import DateStatus

_FINDINGS = {
    checks.FEW_ROWS_REJECTED: "too many rows could not be scored",
    checks.INPUTS_PRESENT: "an input was missing",
    checks.INPUTS_STABLE: "an input was unlike its baseline",
    checks.KEYS_ACCOUNTED_FOR: "the scored rows were not the source's",
    checks.KEYS_UNIQUE: "some rows were repeated",
    checks.NULL_RATES_STABLE: "an input's share of missing values had changed",
    checks.PREDICTIONS_FINITE: "some predictions were not finite numbers",
    checks.PREDICTIONS_STABLE: "the predictions had shifted",
    checks.ROWS_AS_EXPECTED: "the number of rows was unusual",
    checks.ROWS_HAVE_A_PRODUCT: "some rows belonged to no product",
    ROWS_SCORED_ALIKE: "a model's answers depended on the other rows",
}
_OUTCOMES = {
    "failed": "could not be made, because the run failed",
    "missing": "are due, but have not been made",
    "running": "are due, and are still being made",
    "stale": "are out of date, because the rows behind them have changed",
    "withdrawn": "were withdrawn",
}
_MOST_NAMED = 5


class Item(NamedTuple):
    # A key of the calendar's legend, or "promote".
    kind: str
    text: str


def kind_of(status: DateStatus) -> str:
    """Refine the state, as the calendar shows it."""
    if status.state == "published":
        return "accepted" if status.accepted else "warned" if status.failed_checks else "published"
    return "early" if status.state == "missing" and not status.is_due else status.state


def opening(states: Sequence[DateStatus]) -> str:
    if not any(each.has_predictions for each in states):
        return "No predictions have been published" + (" for these dates." if states else " yet.")
    date = max(each.date for each in states if each.is_due or each.has_predictions)
    newest = [each.state == "published" for each in states if each.date == date]
    if len(newest) == 1 or not any(newest):
        return f"The newest date, {date}, is {'published' if any(newest) else 'not published'}."
    some = f"{sum(newest):,} of the {len(newest):,} products"
    products = _all_products(len(newest)) if all(newest) else some
    return f"The newest date, {date}, is published for {products}."


def needing_attention(states: Sequence[DateStatus], verdicts: Sequence[Verdict]) -> list[Item]:
    """List what is not published, the warnings of the newest predictions, and what to promote."""
    unpublished = [each for each in states if each.state != "published"]
    troubled = [e for e in unpublished if e.is_due or e.state not in ("missing", "running")]
    newest = {each.product: each.date for each in states if each.has_predictions}
    warned = [e for e in states if e.date == newest.get(e.product) and kind_of(e) == "warned"]
    items = [*_grouped(states, troubled, _trouble), *_grouped(states, warned, _warning)]
    better = defaultdict[str, list[str]](list)
    for each in verdicts:
        if each.should_promote:
            better[each.challenger].append(each.product)
    for name, products in better.items():
        text = f"The challenger {name} beats the champion of {_listed(products)}."
        items.append(Item("promote", f"{text} The versions to promote are under Challengers."))
    return items


def also_happened(states: Sequence[DateStatus]) -> list[Item]:
    changed = [each for each in states if each.changed_models]
    accepted = [each for each in states if kind_of(each) == "accepted"]
    new_models = Item("changed", "came from other models than before.")
    return _grouped(states, changed, lambda _: new_models) + _grouped(states, accepted, _accepted)


def _trouble(status: DateStatus) -> Item:
    outcome = _OUTCOMES.get(status.state) or _blocked(status)
    reason = f" The reason given was “{status.reason}”." if status.reason else ""
    has_earlier = status.has_predictions and status.state != "stale"
    earlier = " Readers still have those of an earlier run." if has_earlier else ""
    return Item(status.state, f"{outcome}.{reason}{earlier}")


def _blocked(status: DateStatus) -> str:
    causes, others = _findings(status.blocking_checks), _findings(status.other_failed_checks)
    if not causes:  # Earlier releases did not record which of the failed checks blocked.
        return f"were blocked. The checks found that {others}"
    also = f". Other checks, which did not block them, found that {others}" if others else ""
    return f"were blocked, because {causes}{also}"


def _warning(status: DateStatus) -> Item:
    return Item("warned", f"were published with a warning: {_findings(status.failed_checks)}.")


def _accepted(status: DateStatus) -> Item:
    return Item("accepted", f"were accepted by a person, although {_findings(status.accepted)}.")


def _findings(names: Sequence[str]) -> str:
    return _listed([f"{_FINDINGS.get(name, 'a rule was broken')} ({name})" for name in names])


def _grouped(
    states: Sequence[DateStatus], chosen: Sequence[DateStatus], say: Callable[[DateStatus], Item]
) -> list[Item]:
    """Give one sentence to the products that had the same fate on the same dates, newest first.

    `say` gives the end of a date's sentence.
    """
    dates = defaultdict[tuple[str, str, str], list[dt.date]](list)
    for each in chosen:
        dates[*say(each), each.product].append(each.date)
    groups = defaultdict[tuple[str, str, tuple[dt.date, ...]], list[str]](list)
    for (kind, predicate, product), own in dates.items():
        groups[kind, predicate, tuple(own)].append(product)
    calendar, count = sorted({e.date for e in states}), len({e.product for e in states})
    items = []
    for kind, predicate, days in sorted(groups, key=lambda group: group[2][-1], reverse=True):
        products = groups[kind, predicate, days]
        whose = _all_products(count) if len(products) == count > 1 else _listed(products)
        when = _listed(list(_spans(days, calendar)))
        items.append(Item(kind, f"The predictions of {whose} for {when} {predicate}"))
    return items


def _all_products(count: int) -> str:
    return "both products" if count == 2 else f"all {count:,} products"


def _spans(dates: Sequence[dt.date], calendar: Sequence[dt.date]) -> Iterator[str]:
    for is_chosen, run in groupby(calendar, set(dates).__contains__):
        first, *rest = run
        if is_chosen:
            yield f"{first} to {rest[-1]}" if rest else str(first)


def _listed(phrases: Sequence[str]) -> str:
    others = len(phrases) - _MOST_NAMED
    shown = [*phrases[:_MOST_NAMED], f"{others:,} more"] if others > 1 else phrases
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
