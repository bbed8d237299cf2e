"""Make the page of `report`. It reads the project's own tables, and writes none."""

import datetime as dt
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

from inference_assets.advice.overview import attention
from inference_assets.advice.overview.inputs import baseline_lengths, dates_to_compare, moved_inputs
from inference_assets.advice.overview.profiles import Profiles
from inference_assets.advice.overview.trends import (
    MOST_DATES_CHARTED,
    charted,
    read_accuracy,
    trend_of,
)
from inference_assets.advice.reports.templates import render
from inference_assets.config.calendar import calendar_dates
from inference_assets.config.secrets import Secrets
from inference_assets.lake.storage import Storage
from inference_assets.steps.evaluation.judging import in_words
from inference_assets.steps.evaluation.verdicts import RECENT, challenger_verdicts
from inference_assets.steps.messages import OverviewRequest, Report
from inference_assets.steps.status import DateStatus, read_states


def make_overview(storage: Storage, request: OverviewRequest) -> Report:
    config, dates = request.config, request.dates
    first, last = min(dates, default=request.date), max(dates, default=request.date)
    # The first dates' baselines lie before the range.
    earlier = calendar_dates(config, config.start_date, first - dt.timedelta(days=1))
    earlier = earlier[-max(baseline_lengths(config).values()) :]
    # Reading a table mostly waits for its files, so the evaluations are read meanwhile.
    with ThreadPoolExecutor(1) as thread:
        accuracy = thread.submit(read_accuracy, storage, first, last)
        judged = thread.submit(challenger_verdicts, storage, max(first, last - RECENT), last)
        known = read_states(storage, earlier + dates, request.unfinished)
        states = [each for each in known if each.date >= first]
        by_product = _by_product(states)
        compared = dates_to_compare(config, _by_product(known), first)
        wanted = {each.date for own in by_product.values() for each in charted(own)}
        wanted |= {each.date for date in compared for each in (date.status, *date.baseline)}
        profiles = Profiles(storage, wanted)
    # A verdict says nothing of a champion that has taken over since the last evaluation.
    champions = {each.product: each.ensemble_id for each in states if each.has_predictions}
    verdicts = [each for each in judged.result() if each.champion_id == champions.get(each.product)]
    with_a_verdict = {(each.product, each.challenger) for each in verdicts}
    mask = Secrets.of(config).mask  # A withdrawal's reason is free text.

    page = render(
        "overview.html",
        dates=dates,
        months=[(month, len(list(own))) for month, own in groupby(f"{d:%b %Y}" for d in dates)],
        written_at=dt.datetime.now(dt.UTC),
        opening=attention.opening(states),
        attention=[
            (kind, mask(text)) for kind, text in attention.needing_attention(states, verdicts)
        ],
        happened=attention.also_happened(states),
        calendar={
            name: [(attention.kind_of(e), e) for e in own] for name, own in by_product.items()
        },
        trends=[
            trend_of(own, profiles, accuracy.result().get(name, {}))
            for name, own in by_product.items()
        ],
        is_weekly=len(dates) > MOST_DATES_CHARTED,
        moved=moved_inputs(config, compared, profiles),
        has_baseline=any(date.baseline for date in compared),
        verdicts=sorted(verdicts, key=lambda each: not each.should_promote),
        unjudged=[
            f"{challenger} of {name}"
            for name, product in config.products.items()
            for challenger in product.challengers
            if (name, challenger) not in with_a_verdict
        ],
        in_words=in_words,
    )
    return Report(result={"page": page})


def _by_product(states: Sequence[DateStatus]) -> dict[str, list[DateStatus]]:
    found: dict[str, list[DateStatus]] = {}
    for each in states:
        found.setdefault(each.product, []).append(each)
    return found
