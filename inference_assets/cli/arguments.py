"""Check a command's arguments, before anything slow is imported or started."""

import csv
import datetime as dt
import re
from collections.abc import Sequence
from zoneinfo import ZoneInfo

import typer
from pydantic import ValidationError

from inference_assets.config.calendar import calendar_dates, due_at
from inference_assets.config.column_names import ColumnNames
from inference_assets.config.features import Source
from inference_assets.config.loading import load_config
from inference_assets.config.mistakes import describe_mistakes
from inference_assets.config.schema import Config
from inference_assets.config.what_if import WhatIf, WrittenWhatIf
from inference_assets.errors import ConfigError, did_you_mean, some_of

_DAYS_AGO = {"today": 0, "yesterday": 1}


def parse_date(context: typer.Context, text: str | None) -> dt.date | None:
    if text is None:
        return None
    if text.lower() in _DAYS_AGO:
        now = dt.datetime.now(dt.UTC)
        try:
            return relative_date(load_config(context.params.get("config")), text.lower(), now)
        except ConfigError:  # The command meets the same error, and can report it as JSON.
            return now.date()
    try:
        return dt.date.fromisoformat(text)
    except ValueError as error:
        message = f"{text!r} is not a date like 2026-01-31, today or yesterday."
        raise typer.BadParameter(message) from error


def relative_date(config: Config, word: str, now: dt.datetime) -> dt.date:
    """Find `today` or `yesterday`. If `dates` skips that day, give the last date before it."""
    today = now.astimezone(ZoneInfo(config.automation.timezone)).date()
    day = today - dt.timedelta(_DAYS_AGO[word])
    # A day that has not begun in UTC is not in the calendar yet, and must not become an older one.
    if config.dates is None or day > now.astimezone(dt.UTC).date():
        return day
    return max((date for date in _calendar(config) if date <= day), default=day)


def parse_seconds(text: str) -> float:
    number = r"(\d+(?:\.\d+)?)"
    units = rf"(?:{number}h)?(?:{number}m(?:in)?)?(?:{number}s?)?"
    parts = re.fullmatch(units, text.replace(" ", ""))
    hours, minutes, seconds = (float(part or 0) for part in parts.groups()) if parts else (0, 0, 0)
    if not hours + minutes + seconds or re.search(r"h\s*[\d.]+$", text):
        raise typer.BadParameter(f"{text!r} is not a length of time like 2h, 1h30m or 90s.")
    return 3600 * hours + 60 * minutes + seconds


def parse_options(options: Sequence[str]) -> dict[str, str]:
    if malformed := [option for option in options if option.find("=") < 1]:
        raise ConfigError(f"--option {malformed[0]} is not NAME=VALUE, such as encoding=UTF-16.")
    return dict(option.split("=", 1) for option in options)


def parse_what_if(given: Sequence[str] | None) -> WhatIf | None:
    """Read `Price=9,10,11` as `values`, and `Price,Ratio*=0.9,1,1.1` as `times`."""
    if not given:
        return None
    parts = re.fullmatch(r"(.+?)(\*?)=(.+)", given[0])
    if not parts or len(given) > 1:
        raise ConfigError(
            "Give --what-if once, as Price=9,10,11, or as 'Price,Ratio*=0.9,1,1.1' to scale each "
            "row's own values."
        )
    columns, texts = (
        [each.strip() for each in next(csv.reader([part], skipinitialspace=True))]
        for part in (parts[1], parts[3])
    )
    if "" in texts:
        raise ConfigError("--what-if has an empty value. Remove its comma, or write null.")
    grid = [None if text == "null" else text for text in texts]
    return WrittenWhatIf.of(columns, **{"times" if parts[2] else "values": grid})


def with_options(source: Source, given: dict[str, str]) -> Source:
    try:
        return Source.model_validate(source.model_dump() | {"options": source.options | given})
    except ValidationError as error:
        raise ConfigError(f"--option: {describe_mistakes(error).strip()}") from error


def dates_between(config: Config, first: dt.date, last: dt.date) -> list[dt.date]:
    today = dt.datetime.now(dt.UTC).date()
    if last < first:
        raise ConfigError(f"--to {last} is before --date {first}. Swap them.")
    if first < config.start_date:
        raise ConfigError(f"{first} is before start_date, {config.start_date}. Change either one.")
    if last > today:
        raise ConfigError(f"{last} is in the future: it is {today} in UTC. Choose an earlier date.")
    days = [first + dt.timedelta(days=days) for days in range((last - first).days + 1)]
    if config.dates is None:
        return days
    known = _calendar(config)
    if chosen := sorted({*days} & {*known}):
        return chosen
    nearest = sorted(sorted(known, key=lambda date: abs(date - first))[:2])
    span = f"from {first} to {last}" if first < last else f"on {first}"
    remedy = f"The nearest: {', '.join(map(str, nearest))}." if known else "Check start_date."
    raise ConfigError(f"`dates: {config.dates}` has no date {span}. {remedy}")


def dates_to_show(
    config: Config, first: dt.date | None, last: dt.date | None, count: int
) -> list[dt.date]:
    """Without a first date, take the last `count` that are due, and any later ones."""
    if first:
        return dates_between(config, first, last or first)
    dates = dates_between(config, min(config.start_date, last), last) if last else _calendar(config)
    now = dt.datetime.now(dt.UTC)
    due = sum(due_at(config, date) <= now for date in dates)
    return dates[max(0, due - count) :]


def _calendar(config: Config) -> list[dt.date]:
    return calendar_dates(config, config.start_date, dt.datetime.now(dt.UTC).date())


def chosen_products(config: Config, products: Sequence[str] | None) -> list[str]:
    return list(dict.fromkeys(map(config.one_product, products or config.products)))


def parse_keys(config: Config, pairs: Sequence[str]) -> dict[str, list[str]]:
    """Give each column its values, in lists of one length. Each position is a key."""
    split = [pair.partition("=") for pair in pairs]
    for name, equals, _ in split:
        if not equals:
            example = f"{config.features.key[0]}=17"
            raise ConfigError(f"--key {name} is not COLUMN=VALUE, such as {example}.")
    columns = key_columns(config, [name for name, _, _ in split], "--key")
    values: dict[str, list[str]] = {}
    for column, (_, _, value) in zip(columns, split, strict=True):
        values[column] = list(dict.fromkeys([*values.get(column, []), value]))
    if sum(len(own) > 1 for own in values.values()) > 1:
        raise ConfigError(
            "--key gives several values in two columns. Give one such key at a time, or give "
            "`prune` a file of them with --keys."
        )
    count = max(map(len, values.values()), default=0)
    return {column: own if len(own) > 1 else own * count for column, own in values.items()}


def key_columns(config: Config, names: Sequence[str], option: str) -> list[str]:
    """Spell the names as the config does. They must be of the columns that every table has."""
    features = config.features
    known = features.identity
    columns = list(map(ColumnNames(known).resolve, names))
    for name in columns:
        if name not in known:
            raise ConfigError(
                f"{option}: {name!r} does not identify a row.{did_you_mean(name, known)} "
                f"Use only {some_of(known)}."
            )
    if not set(columns) - {*features.slice_columns, features.date}:
        raise ConfigError(f"{option} names a whole slice. Add one of {some_of(features.key)}.")
    return columns
