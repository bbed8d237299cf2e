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


def evaluate_dates(config: Config, dates: Sequence[dt.date], products: Sequence[str]) -> bool:
    names, succeeded = {evaluation_name(config, product): product for product in products}, True
    with Runner(config) as runner:
        for date in dates:
            result = runner.materialize(names, date)
            for name, metadata in materialized(result).items():
                for ensemble, metrics in by_ensemble(metadata).items():
                    title = f"{names[name]}: {ensemble}"
                    _print_metrics(title, metrics, ensemble != CHAMPION)
            print_problems(result)
            succeeded &= result.success
    return succeeded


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
