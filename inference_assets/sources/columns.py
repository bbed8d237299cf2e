"""Check a source's columns, and give those that the config names the config's spelling."""

from collections.abc import Sequence

from inference_assets.config.column_names import ColumnNames
from inference_assets.config.features import Features
from inference_assets.config.limits import MOST_COLUMNS
from inference_assets.engine.frame import Frame
from inference_assets.errors import DataError, did_you_mean, some_of
from inference_assets.models.inputs.readings import is_reading


def configured_columns(features: Features) -> list[str]:
    """Return the columns that the source must have. An undated one gets the run's date."""
    added = None if features.date_column else features.date
    return [name for name in features.output_columns if name != added]


def with_configured_columns(rows: Frame, features: Features) -> Frame:
    reject_duplicate_columns(rows.columns)
    rows = ColumnNames(features.output_columns).rename(rows)
    names = rows.columns
    for name in configured_columns(features):
        if name not in names:
            remedy = did_you_mean(name, names) or f" Its columns are {some_of(names, 20)}."
            raise DataError(f"The source has no column {name!r}, which `features` names.{remedy}")
    return rows


def reject_duplicate_columns(names: Sequence[str]) -> None:
    resolved = list(map(ColumnNames(names).resolve, names))
    if len(set(resolved)) < len(names):
        repeated = [name for at, name in enumerate(names) if resolved.count(resolved[at]) > 1]
        raise DataError(f"The source's columns {some_of(repeated)} share a name. Rename one.")


def reject_too_many_columns(rows: Frame) -> None:
    if (count := sum(not is_reading(name) for name in rows.columns)) > MOST_COLUMNS:
        raise DataError(
            f"The source has {count:,} columns, and the limit is "
            f"{MOST_COLUMNS:,}. Select the ones that the models need in a SQL source."
        )
