"""Find each row's value in the columns of `quality.segments`, and evaluate value by value."""

from collections import Counter
from collections.abc import Mapping

import pyarrow as pa

from inference_assets.config.column_names import ColumnNames
from inference_assets.config.product import CHAMPION
from inference_assets.engine.changes import Copy
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import Types, type_name
from inference_assets.errors import DataError, did_you_mean, some_of
from inference_assets.steps.evaluation.late_labels import LateLabels
from inference_assets.steps.evaluation.metrics import SEGMENT, Metrics, Published, measure_by_value
from inference_assets.steps.evaluation.scored_features import ScoredFeatures
from inference_assets.steps.messages import EvaluationRequest
from inference_assets.steps.predictions.rows import product_rows

# By the segment's column, and then by its value.
BySegment = Mapping[str, Mapping[str | None, Metrics]]

_MOST_VALUES, _FEWEST_ROWS = 200, 10


def segment_column(types: Types, name: str) -> str:
    """Return the features' own spelling of a segment's column, or refuse the column."""
    if (own := ColumnNames(types).resolve(name)) not in types:
        remedy = did_you_mean(name, types) or f" Use one of {some_of(types, 20)}."
        raise DataError(f"The source has no column {name!r}, which quality.segments names.{remedy}")
    if pa.types.is_nested(types[own]) or pa.types.is_binary(types[own]):
        raise DataError(
            f"The segment {name!r} is {type_name(types[own])}. Give quality.segments a column of "
            "text, numbers, dates or booleans."
        )
    return own


def segment_rows(
    request: EvaluationRequest,
    predictions: Frame,
    features: ScoredFeatures,
    name: str,
    warnings: list[str],
) -> Frame | None:
    """Return the product's keys with their SEGMENT as text, or None if no table has it any more."""
    rows: Frame | None = predictions
    kept = ColumnNames(predictions.types).resolve(name)
    # A column that was added to `keep` after the date was scored is all null there.
    if kept not in predictions.types or predictions.where_null(kept, False).is_empty():
        rows = _features_with(features, name, warnings)
    if rows is None:
        warnings.append(
            f"The features of {request.date} can no longer be read, so it is not evaluated by "
            f"{name!r}. Add that column to features.keep, and later dates will hold it themselves."
        )
        return None
    own = segment_column(rows.types, name)
    rows = product_rows(rows, request.config.features, request.product)
    rows = rows.with_columns({SEGMENT: Copy(own, pa.string())})
    if len(rows.distinct_texts(SEGMENT, _MOST_VALUES + 1)) > _MOST_VALUES:
        raise DataError(
            f"The segment {name!r} has more than {_MOST_VALUES} values on {request.date}, so "
            "nothing was written. Group them in a SQL source, or remove it from quality.segments."
        )
    return rows


def measure_segment(
    request: EvaluationRequest,
    labels: LateLabels,
    ensembles: Mapping[str, Published],
    name: str,
    rows: Frame,
    warnings: list[str],
) -> dict[str | None, Metrics]:
    """Leave out each value that could point to a person, so that an erasure has none to remove.

    Such a value is one that few rows share, or that goes with a single value of a key column, as a
    customer's name does however many rows the customer has.
    """
    groups = [g for g in measure_by_value(labels, ensembles, rows) if _rows(g.metrics[CHAMPION])]
    keys = [key for key in labels.keys if key != request.config.features.split_column]
    varying = [key for key in keys if len({h for g in groups for h in g.key_hashes[key]}) > 1]
    found, left_out = {}, Counter[str]()
    for group in sorted(groups, key=lambda group: (group.value is None, group.value)):
        common = {each: own for each, own in group.metrics.items() if _rows(own) >= _FEWEST_ROWS}
        if not group.is_placed:
            reason = "the features no longer have their key just once"
        elif not common:
            reason = f"fewer than {_FEWEST_ROWS} share their value"
        elif alone := [key for key in varying if len(group.key_hashes[key]) == 1]:
            reason = f"their value belongs to a single {alone[0]!r}"
        else:
            found[group.value] = common
            continue
        left_out[reason] += _rows(group.metrics[CHAMPION])
    warnings += [
        f"{count:,} labelled rows are in no segment of {name!r}, since {reason}."
        for reason, count in left_out.items()
    ]
    return found


def _rows(metrics: Mapping[str, float]) -> int:
    """A challenger whose predictions the label does not fit has no metrics at all."""
    return int(metrics.get("labelled_rows", 0))


def _features_with(features: ScoredFeatures, name: str, warnings: list[str]) -> Frame | None:
    scored = features.as_scored
    if (scored and name in ColumnNames(scored.types)) or features.present is None:
        return scored
    warnings.append(
        f"The values of {name!r} as they were scored cannot be read, so these are the present ones."
    )
    return features.present
