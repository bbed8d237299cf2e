"""Tell which columns were LightGBM's pandas categories, from a signature and an input example."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from inference_assets.models.inputs.binding import Input
from inference_assets.models.inputs.names import position_of
from inference_assets.trees.read import declared_inputs, settle_categories

# The Python types of the labels that a column of each of MLflow's types has.
_LABEL_TYPES = {
    "string": str,
    "boolean": bool,
    "integer": int,
    "long": int,
    "float": float,
    "double": float,
}


def settle_columns(booster: Any, signed: Sequence[Input], example: object) -> None:
    """`signed` are the inputs whose types a signature gives."""
    own = declared_inputs(booster)[0] or ()
    types = {each.known_as or each.name: _LABEL_TYPES.get(each.dtype or "") for each in signed}
    columns = dict(example.items()) if isinstance(example, pd.DataFrame) else {}

    def of_feature(at: int, by_name: dict[Any, Any]) -> Any:
        place = position_of(own[at], list(map(str, by_name))) if own else None
        return None if place is None else list(by_name.values())[place]

    def could_hold(at: int, labels: tuple[object, ...]) -> bool:
        if (kind := of_feature(at, types)) and not all(type(each) is kind for each in labels):
            return False
        values = of_feature(at, columns)
        return values is None or bool(values.dropna().isin(labels).all())

    settle_categories(booster, could_hold)
