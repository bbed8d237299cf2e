"""The columns and rows of the feature table that one product scores."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from inference_assets.config.features import PREDICTION, WHAT_IF, Features
from inference_assets.config.what_if import WhatIf
from inference_assets.engine.frame import Frame
from inference_assets.engine.table import Table
from inference_assets.engine.types import Types, changed_types, type_name
from inference_assets.errors import DataError
from inference_assets.lake.slices import BUCKET
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.inputs.binding import Input, find_columns, input_columns
from inference_assets.models.inputs.readings import use_of
from inference_assets.scoring.curves import check_what_if
from inference_assets.scoring.details import Details
from inference_assets.steps.messages import PredictionsRequest
from inference_assets.steps.predictions.labels import LABEL, label_column

_ROWS_LOOKED_AT = 1000


def product_rows(rows: Frame, features: Features, product: str) -> Frame:
    return (
        rows.where_text_equals(features.product_column, product)
        if features.product_column
        else rows
    )


def input_rows(
    rows: Frame, features: Features, product: str, ensemble: Ensemble, extras: Sequence[str] = ()
) -> Frame:
    """Only the columns that are scored or copied, and a balanced layout's bucket."""
    needed = [*features.output_columns, *ensemble.bind(names := rows.columns).values()]
    needed += [BUCKET] if BUCKET in names else []
    own = product_rows(rows, features, product)
    if features.label:
        own = own.with_columns({LABEL: label_column(rows, features.label)})
        needed = [*needed, LABEL]
    return own.select(dict.fromkeys([*needed, *(name for name in extras if name in names)]))


def staged_columns(features: Features) -> list[str]:
    return [*features.output_columns, *([LABEL] if features.label else [])]


def lacking_inputs(ensemble: Ensemble, columns: Sequence[str], required: bool = True) -> list[str]:
    """Name the inputs that none of the columns is for: the required ones, or else the optional.

    A member that would be left with no input at all requires its optional ones.
    """
    routing = (Input(name) for route in ensemble.routes for name in route.when)
    found = find_columns((*ensemble.bundle.inputs, *routing), columns)
    present = {each for each, column in found.items() if column is not None}
    needed = {each for each in found if each.required}
    needed.update(*(inputs for _, inputs in ensemble.members_given_nothing(present)))
    lacking = (each for each in found if each not in present and (each in needed) == required)
    return list(dict.fromkeys(each.name for each in lacking))


def all_null_inputs(rows: Frame, ensemble: Ensemble) -> list[str]:
    """Look for them after the models have failed, when no task has counted the nulls."""
    names = input_columns(ensemble.bind(rows.columns))
    first = rows.select(names).head(_ROWS_LOOKED_AT)
    suspects = [name for name in names if first[name].null_count == len(first)]
    return [name for name in suspects if rows.where_null(name, False).is_empty()]


def text_columns(binding: Mapping[Input, str]) -> set[str]:
    """Name the columns that a model takes as text, even where they hold only digits."""
    return {
        name
        for wanted, name in binding.items()
        if wanted.dtype == "string"
        or (wanted.known_labels is not None and pa.types.is_string(wanted.known_labels.type))
    }


def converted_inputs(binding: Mapping[Input, str], types: Types) -> list[str]:
    """Name the columns that earlier releases gave a model in another form than its training's.

    They are part of the work's id, so that a date which was published so is scored again.
    """

    def is_converted(wanted: Input, stored: pa.DataType) -> bool:
        if pa.types.is_nested(stored) or wanted.tensor:
            return False
        is_unsigned = wanted.dtype is None or wanted.labels is not None
        if is_unsigned and pa.types.is_decimal(stored) and not stored.scale:
            return True
        is_another_kind = wanted.use not in ("any", use_of(stored))
        is_cast_alike = not is_unsigned and wanted.use != "text"
        return is_another_kind and not is_cast_alike

    return sorted({name for wanted, name in binding.items() if is_converted(wanted, types[name])})


def as_checked(rows: Frame, features: Features, output: pa.DataType, details: Details) -> Frame:
    """Give the rows the columns that a product's own checks see, before any is scored."""
    added = {PREDICTION: output} | details.types_for(output)
    nulls = {name: pa.scalar(None, dtype) for name, dtype in added.items()}
    return rows.select(features.output_columns).with_columns(nulls)


def validate_curves(
    ensemble: Ensemble,
    what_if: WhatIf,
    columns: Sequence[str],
    output: pa.DataType,
    predictions: Table,
) -> None:
    """Refuse curves that the models cannot draw, or that the product's table cannot hold."""
    check_what_if(ensemble, what_if, ensemble.bind(columns), columns, output)
    # One column cannot hold a grid of numbers on some dates and a grid of labels on others.
    curves = Details(what_if=what_if).types_for(output)
    for was, now in changed_types(curves, predictions.types).values():
        raise DataError(
            f"{WHAT_IF} now gives {type_name(now)}, but {predictions.location} holds "
            f"{type_name(was)}. Give the product another `name`, and so a new table, or change "
            "the grid."
        )


def lay_out_again(request: PredictionsRequest) -> str:
    if (scenario := request.config.layout.scenario) == "none":
        return "Score again."
    return f"Materialize features_{scenario} for {request.date}, then score again."
