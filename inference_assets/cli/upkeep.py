"""The commands for dates that are already published."""

import datetime as dt
import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from inference_assets.cli.arguments import chosen_products, dates_between, dates_to_show, parse_keys
from inference_assets.cli.options import (
    ConfigOption,
    DateOption,
    JsonOption,
    ProductOption,
    ProductsOption,
    ToOption,
    date_option,
)
from inference_assets.cli.printing import stdout_sent_to_stderr
from inference_assets.config.loading import load_config
from inference_assets.errors import ConfigError

_DATES_IN_A_REPORT = 30

app = typer.Typer()
FirstDateOption = Annotated[dt.date | None, date_option("The first date, if not a recent one.")]
YesOption = Annotated[bool, typer.Option("--yes", help="Do it, and not only say what would go.")]


class Kept(StrEnum):
    predictions = "predictions"
    pins = "pins"
    features = "features"


@app.command()
def status(
    date: FirstDateOption = None,
    to: ToOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show each date and product's state. Exits with 1 if a date that is due is not published."""
    project = load_config(config)
    dates = dates_to_show(project, date, to, project.automation.watch_days)
    from inference_assets.cli.status import show_status

    if not show_status(project, dates, as_json):
        raise typer.Exit(1)


@app.command()
def report(
    output: Annotated[Path, typer.Option(dir_okay=False, help="The HTML file to write.")],
    date: FirstDateOption = None,
    to: ToOption = None,
    config: ConfigOption = None,
) -> None:
    """Write one page on what needs attention, the predictions, their inputs and the challengers."""
    project = load_config(config)
    dates = dates_to_show(project, date, to, _DATES_IN_A_REPORT)
    from inference_assets.cli.reporting import write_report

    write_report(project, dates, output)


@app.command()
def withdraw(
    date: DateOption,
    product: ProductsOption = None,
    reason: Annotated[str | None, typer.Option(help="Why, for `status` to show.")] = None,
    yes: YesOption = False,
    config: ConfigOption = None,
) -> None:
    """Take a date's predictions away from readers, until its rows or models change."""
    project = load_config(config)
    products = chosen_products(project, product)
    from inference_assets.cli.withdrawing import withdraw_date
    from inference_assets.steps.messages import WithdrawRequest

    withdraw_date(
        WithdrawRequest(config=project, date=date, products=products, reason=reason, deletes=yes)
    )


@app.command()
def evaluate(
    date: DateOption,
    to: ToOption = None,
    product: ProductsOption = None,
    config: ConfigOption = None,
) -> None:
    """Compare a date's champion and challengers with the labels that have arrived since."""
    project = load_config(config)
    dates = dates_between(project, date, to or date)
    products = chosen_products(project, product or list(project.label_columns))
    for name in set(products) - project.label_columns.keys():
        raise ConfigError(f"No labels are configured for {name!r}. Add `labels` to the config.")
    from inference_assets.cli.evaluating import evaluate_dates

    if not evaluate_dates(project, dates, products):
        raise typer.Exit(1)


@app.command()
def explain(
    date: DateOption,
    key: Annotated[list[str], typer.Option(metavar="COLUMN=VALUE", help="One a key column.")],
    product: ProductOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show why one row got its prediction: its inputs, its members and its reasons."""
    project = load_config(config)
    about = {"product": project.one_product(product), "keys": parse_keys(project, key)}
    from inference_assets.cli.explaining import print_explanation
    from inference_assets.compute.deployment import serve_alone
    from inference_assets.steps.messages import ExplainRequest

    with stdout_sent_to_stderr():
        found = serve_alone(ExplainRequest(config=project, date=date, **about)).result
    print(json.dumps(found, indent=2)) if as_json else print_explanation(found)


@app.command()
def rollback(
    date: DateOption,
    to: ToOption = None,
    product: ProductOption = None,
    ensemble: Annotated[
        str | None, typer.Option(metavar="ID", help="Defaults to the one before the present one.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Score a date again with earlier models, and keep those in force for it."""
    project = load_config(config)
    dates, chosen = dates_between(project, date, to or date), project.one_product(product)
    from inference_assets.cli.rolling_back import roll_back

    raise typer.Exit(roll_back(project, dates, chosen, ensemble))


@app.command()
def prune(
    before: Annotated[dt.date | None, date_option("Delete older dates' layouts.")] = None,
    also: Annotated[
        list[Kept] | None, typer.Option(help="Delete those dates here too; repeatable.")
    ] = None,
    key: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=VALUE", help="Erase these rows everywhere; repeatable."),
    ] = None,
    key_file: Annotated[
        Path | None,
        typer.Option("--keys", metavar="FILE", help="Erase each key in this CSV or Parquet file."),
    ] = None,
    yes: YesOption = False,
    config: ConfigOption = None,
) -> None:
    """Free storage, or erase keys from every table."""
    project = load_config(config)
    if key and key_file:
        raise ConfigError("Give either --key or --keys.")
    keys = parse_keys(project, key) if key else {}
    if key_file:
        from inference_assets.cli.key_file import read_keys

        keys = read_keys(project, key_file)
    from inference_assets.cli.pruning import run_prune

    if not run_prune(project, before, list(map(str, also or ())), keys, yes):
        raise typer.Exit(1)
