"""Chart each product's rows, predictions and accuracy over time."""

import datetime as dt
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow.compute as pc

from inference_assets.advice.overview.chart import Chart, shares_chart, spread_chart
from inference_assets.advice.overview.profiles import PredictionsProfile, Profiles
from inference_assets.advice.reports.units import number
from inference_assets.config.product import CHAMPION
from inference_assets.lake.evaluations import read_evaluations
from inference_assets.lake.storage import Storage
from inference_assets.steps.checks import PREDICTIONS_STABLE
from inference_assets.steps.evaluation.judging import DECIDING_METRIC, in_words, leading_metrics
from inference_assets.steps.status import DateStatus

# A range of more dates than this has its predictions charted by the week.
MOST_DATES_CHARTED = 92
_MOST_WEEKS_CHARTED = 60
_MOST_CHARTS_OF_A_KIND = 4

# One product's values, by metric and then by date.
Accuracy = Mapping[str, Mapping[dt.date, float]]


@dataclass(frozen=True)
class Trend:
    product: str
    # The newest figures, as a line of text.
    headline: str
    charts: list[Chart]
    model_changes: dict[dt.date, list[str]]
    has_accuracy: bool = False


def charted(own: Sequence[DateStatus]) -> list[DateStatus]:
    """Choose which of a product's dates show their predictions.

    A long range shows one weekday, so that the weekly cycle does not look like a trend. It also
    shows the dates on which the predictions jumped, and the newest that readers have.
    """
    if len(own) <= MOST_DATES_CHARTED:
        return list(own)
    last = max((each.date for each in own if each.has_predictions), default=own[-1].date)
    days = 7 * math.ceil((own[-1].date - own[0].date).days / 7 / _MOST_WEEKS_CHARTED)
    regular = {(last - each.date).days // days: each.date for each in own}
    kept = {own[0].date, own[-1].date, *regular.values()}
    return [each for each in own if each.date in kept or PREDICTIONS_STABLE in each.failed_checks]


def read_accuracy(storage: Storage, first: dt.date, last: dt.date) -> dict[str, Accuracy]:
    """Read what `evaluate` measured of each product's champion."""
    stored = read_evaluations(storage, first, last, ensemble=CHAMPION)
    stored = stored.filter(pc.match_substring_regex(pc.field("metric"), f"^{DECIDING_METRIC}$"))
    found = defaultdict[str, dict[str, dict[dt.date, float]]](dict)
    columns = (stored[name].to_pylist() for name in ("product", "metric", "run_date", "value"))
    for product, metric, date, value in zip(*columns, strict=True):
        found[product].setdefault(metric, {})[date] = value
    return dict(found)


def trend_of(own: Sequence[DateStatus], profiles: Profiles, evaluated: Accuracy) -> Trend:
    """`own` are one product's dates, in order."""
    rows = {each.date: each.rows for each in own if each.has_predictions}
    changes = {each.date: each.changed_models for each in own if each.changed_models}
    if not rows:
        return Trend(own[0].product, "No predictions.", [], changes)
    dates = [each.date for each in own]
    shown = {each.date: profiles.of_predictions(each) for each in charted(own)}
    counts = Chart("Rows", dates, {"rows": list(map(rows.get, dates))}, starts_at_zero=True)
    # A label among the features is measured by the run itself, and kept in the profile.
    accuracy, measured = (evaluated, dates) if evaluated else (_errors(shown), list(shown))
    metrics = leading_metrics(accuracy)[:_MOST_CHARTS_OF_A_KIND]
    charts = [counts, *_prediction_charts(shown)]
    charts += [_accuracy_chart(name, measured, accuracy[name]) for name in metrics]

    newest = max(rows)
    headline = f"{rows[newest] or 0:,} rows on {newest}"
    if (mean := shown[newest].means.get("")) is not None and "" in shown[newest].numbers:
        headline += f", mean prediction {number(mean)}"
    for name in metrics[:1]:
        date, value = max(accuracy[name].items())
        headline += f", {in_words(name)} {number(value)}" + (f" on {date}" * (date != newest))
    return Trend(own[0].product, headline, charts, changes, bool(metrics))


def _errors(shown: Mapping[dt.date, PredictionsProfile]) -> Accuracy:
    found = defaultdict[str, dict[dt.date, float]](dict)
    for date, profile in shown.items():
        for metric, value in profile.errors.items():
            found[metric][date] = value
    return found


def _accuracy_chart(metric: str, dates: Sequence[dt.date], known: Mapping[dt.date, float]) -> Chart:
    name, is_share = in_words(metric), metric.startswith("accuracy")
    title = f"{name[0].upper()}{name[1:]} ({'higher' if is_share else 'lower'} is better)"
    return Chart(title, dates, {name: list(map(known.get, dates))}, is_share=is_share)


def _prediction_charts(shown: Mapping[dt.date, PredictionsProfile]) -> Iterator[Chart]:
    """The newest profile says what the prediction consists of."""
    dates, profiles = list(shown), list(shown.values())
    newest = next((p for p in reversed(profiles) if p.numbers or p.label_shares), profiles[-1])
    for path in list(newest.label_shares)[:_MOST_CHARTS_OF_A_KIND]:
        shares = [each.label_shares.get(path, {}) for each in profiles]
        yield shares_chart(_titled("Share of each class", path), dates, shares)
    paths, numbers = list(newest.numbers), [each.numbers for each in profiles]
    # The probabilities of all the classes add up to 1, and share one chart.
    if len(paths) > 1 and abs(sum(newest.means.get(path, 0) for path in paths) - 1) < 0.001:
        shares = [{path: p.means[path] for path in paths if path in p.means} for p in profiles]
        yield shares_chart("Mean probability of each class", dates, shares)
        return
    for path in paths[:_MOST_CHARTS_OF_A_KIND]:
        percentiles = [each.get(path, []) for each in numbers]
        means = [each.means.get(path) for each in profiles]
        yield spread_chart(_titled("Predictions", path), dates, percentiles, means)


def _titled(title: str, path: str) -> str:
    return f"{title}: {path}" if path else title
