"""Fill in the HTML pages, which all extend base.html. Whatever they are given is escaped."""

from collections.abc import Sequence

import jinja2
import numpy as np

from inference_assets.advice.reports.units import duration, money, number


def render(template: str, **values: object) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__.rpartition(".")[0], "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.filters.update(
        duration=duration,
        money=money,
        number=number,
        five_numbers=_five_numbers,
        whole="{:,.0f}".format,
        percent="{:.0%}".format,
    )
    return templates.get_template(template).render(values)


def _five_numbers(values: Sequence[float]) -> list[float]:
    return np.percentile(list(values), [0, 25, 50, 75, 100]).tolist()
