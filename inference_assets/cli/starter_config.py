"""The text of the config that `init` writes."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import yaml

from inference_assets.advice.guessing.features import NO_KEY, Guesses
from inference_assets.config.arrow import beyond_arrow
from inference_assets.config.features import Source
from inference_assets.errors import some_of

NO_MODEL = "models:/YOUR_MODEL@champion"
_ON_ARROW = (
    "# This machine's cores, without Java. Move to Spark when a date takes too long here, or",
    "# for a catalog: see docs/how-to/run-on-spark.md. The tables and pinned models carry over.",
    "compute: {kind: arrow}",
)
_PLAIN = re.compile(r"(?!(null|Null|NULL)$)\w[\w./-]*", re.ASCII)


def starter_config(
    guesses: Guesses,
    members: Mapping[str | None, Sequence[str]],
    given_options: Collection[str],
    folder: Path,
) -> str:
    features = guesses.features
    start = "the source's first date" if features.date_column else "today"
    lines = [
        "# Check each GUESS, and complete each FILL IN. Paths are relative to this file.",
        "storage: warehouse  # where the Delta tables go",
        f"start_date: {guesses.first_date}  # GUESS: {start}; no earlier date can run",
        _mlflow(folder),
        *([] if any(beyond_arrow(features.source)) else _ON_ARROW),
        "",
        "features:",
        "  source:",
        *(f"    {line}" for line in _source(features.source, given_options, folder)),
        *(f"  {line}" for line in _columns(guesses)),
        "",
        "products:  # each gets a table of predictions",
    ]
    named = {name: models for name, models in members.items() if name}
    for product, models in (
        named or dict.fromkeys(guesses.products or ["all"], members[None])
    ).items():
        lines += [f"  {_text(product)}:", "    ensemble:", "      members:  # these are averaged"]
        lines += [f"        - {_text(model)}" for model in models]
        lines += [] if models else [f"        - {_text(NO_MODEL)}  # FILL IN"]
    return "\n".join([*lines, ""])


def _mlflow(folder: Path) -> str:
    if os.environ.get("MLFLOW_TRACKING_URI"):  # not copied, since it can hold a password
        return "# mlflow: {tracking_uri: ...}  # GUESS: MLFLOW_TRACKING_URI stays set"
    stores = [place / "mlflow.db" for place in (folder, Path.cwd())]
    found = next(filter(Path.exists, stores), None)
    uri = _place(f"sqlite:///{_from(folder, found or stores[0])}")
    reason = "the store found here" if found else "MLflow's default, though it is not there yet"
    return f"mlflow: {{tracking_uri: {uri}}}  # GUESS: {reason}"


def _source(source: Source, given_options: Collection[str], folder: Path) -> Iterator[str]:
    if source.table:
        yield f"table: {_text(source.table)}"
        return
    yield f"format: {source.format}  # GUESS: from the files' names"
    yield f"path: {_place(_from(folder, Path(str(source.path))))}"
    if source.options:
        yield "options:"
    for name, value in source.options.items():
        mark = "" if name in given_options else "  # GUESS: the only one that fits"
        yield f"  {_text(name)}: {_text(value)}{mark}"


def _columns(guesses: Guesses) -> Iterator[str]:
    features = guesses.features
    if guesses.columns:
        yield f"# The columns are {some_of(guesses.columns, 12)}."
    key = f"key: [{', '.join(map(_text, features.key))}]"
    if features.key == (NO_KEY,):
        yield f"{key}  # FILL IN: the columns that identify a row"
    elif guesses.rows_seen:
        yield f"{key}  # GUESS: identifies each of the {guesses.rows_seen:,} rows that were read"
    else:
        yield key
    for role, meaning in (
        ("date_column", "a run scores only the rows of its date"),
        ("product_column", "each of its values has its own ensemble"),
        ("split_column", "files are laid out by its values too"),
    ):
        if name := getattr(features, role):
            yield f"{role}: {_text(name)}  # GUESS: {meaning}"
        elif role == "date_column" and guesses.unread_date:
            yield f"# FILL IN: {_text(guesses.unread_date)} holds no dates like 2026-01-31. If it"
            yield "# is the date, convert it in a SQL source, or each run will score every row."
            yield f"# {role}: NAME"
        else:
            yield f"# {role}: NAME  # GUESS: there is none. With one, {meaning}"
    yield "# keep: [NAME]  # more columns to copy to the predictions"


def _from(folder: Path, path: Path) -> str:
    """Relative where it is inside the folder, so that the project can move."""
    path, folder = path.resolve(), folder.resolve()
    inside = path.is_relative_to(folder) and not str(path.relative_to(folder)).startswith("~")
    return str(path.relative_to(folder) if inside else path)


def _place(value: str) -> str:
    return _text(value.replace("${", "$${"))


def _text(value: str) -> str:
    if _PLAIN.fullmatch(value):
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=2**31).rstrip("\n")
