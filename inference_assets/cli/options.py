"""The options that several commands share."""

import datetime as dt
from pathlib import Path
from typing import Annotated

import typer

from inference_assets.cli.arguments import parse_date

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", help="Defaults to $INFERENCE_CONFIG, then ./inference.yaml."),
]
DateOption = Annotated[
    dt.date, typer.Option(parser=parse_date, metavar="YYYY-MM-DD", help="The date.")
]
ToOption = Annotated[
    dt.date | None,
    typer.Option(parser=parse_date, metavar="YYYY-MM-DD", help="The last date of a range."),
]
ProductOption = Annotated[str | None, typer.Option(help="Needed if there are several.")]
ProductsOption = Annotated[list[str] | None, typer.Option(help="Only this one; repeatable.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
