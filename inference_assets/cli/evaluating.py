"""The `evaluate` command."""

import datetime as dt
import re
from collections.abc import Mapping, Sequence
from typing import Any

from inference_assets.cli.printing import console, number_table
from inference_assets.cli.running import Runner
from inference_assets.cli.summary import by_ensemble, materialized, print_problems
from inference_assets.config.product import CHAMPION
from inference_assets.config.schema import Config
from inference_assets.orchestration.evaluations import evaluation_name
from inference_assets.steps.evaluation.reporting import IN_WORDS

_SEGMENTS_SHOWN = 20


def evaluate_dates(config: Config, dates: Sequence[dt.date], products: Sequence[str]) -> bool:
    names, succeeded = {evaluation_name(config, product): product for product in products}, True
    with Runner(config) as runner:
        for date in dates:
            result = runner.materialize(names, date)
            for name, metadata in materialized(result).items():
                _print_evaluation(names[name], metadata)
            print_problems(result)
            succeeded &= result.success
    return succeeded


def _print_evaluation(product: str, metadata: dict[str, Any]) -> None:
    ensembles = by_ensemble(metadata)
    for name in sorted(ensembles, key=lambda name: name != CHAMPION):
        metrics = {key: value for key, value in ensembles[name].items() if key not in IN_WORDS}
        _print_metrics(f"{product}: {name}", metrics, name != CHAMPION)
    if segments := metadata.get("segments"):
        _, *headings = (column.name for column in segments.schema.columns)
        table = number_table(f"{product}: segment", *headings)
        for record in segments.records[:_SEGMENTS_SHOWN]:
            table.add_row(*map(str, record.data.values()))
        if (more := len(segments.records) - _SEGMENTS_SHOWN) > 0:
            table.add_row(f"and {more:,} more in segment_evaluations")
        console.print(table)
    for own in ensembles.values():
        for key in filter(own.__contains__, IN_WORDS):
            console.print(f"{product}: {own[key]}")


def _print_metrics(title: str, metrics: Mapping[str, Any], is_challenger: bool) -> None:
    endings = {"value": ""}
    if is_challenger:
        endings |= {"champion": "_of_champion", "difference": "_difference"}
    headings = [*endings, *(["95% interval"] if is_challenger else [])]
    table = number_table(f"{title}, {metrics['labelled_rows']:,} rows", *headings)
    for name in metrics:
        if not re.fullmatch("labelled_rows|.*_(of_champion|difference(_low|_high)?)", name):
            cells = [_number(metrics.get(name + ending)) for ending in endings.values()]
            edges = (metrics.get(f"{name}_difference_{edge}") for edge in ("low", "high"))
            interval = " to ".join(filter(None, map(_number, edges)))
            table.add_row(name, *cells, *([interval] if is_challenger else []))
    console.print(table)


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.4g}"
