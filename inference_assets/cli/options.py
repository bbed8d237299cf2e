"""The options that several commands share."""

import datetime as dt
from pathlib import Path
from typing import Annotated, Any

import typer

from inference_assets.cli.arguments import parse_date


def date_option(purpose: str) -> Any:
    described = f"{purpose} YYYY-MM-DD, today or yesterday."
    return typer.Option(parser=str, callback=parse_date, metavar="DATE", help=described)


# It is eager, which means read first, since `today` depends on the config's time zone.
ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config", is_eager=True, help="Defaults to $INFERENCE_CONFIG, then ./inference.yaml."
    ),
]
DateOption = Annotated[dt.date, date_option("The date.")]
ToOption = Annotated[dt.date | None, date_option("The last date of a range.")]
ProductOption = Annotated[str | None, typer.Option(help="Needed if there are several.")]
ProductsOption = Annotated[list[str] | None, typer.Option(help="Only this one; repeatable.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
