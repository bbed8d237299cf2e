"""What a model recorded of the frame that it was trained on, however deep it is wrapped."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.errors import InferenceError, ModelError, some_of
from inference_assets.models.inputs.batch import ALL_ROWS, Batch
from inference_assets.models.inputs.binding import ARROW_TYPES, Input, Label
from inference_assets.models.inputs.encoders import encoders_behind_own_code
from inference_assets.models.inputs.from_text import NUMBER, as_pandas_reads
from inference_assets.models.inputs.lightgbm_columns import settle_columns
from inference_assets.models.inputs.names import Names, position_of
from inference_assets.models.pyfunc.calls import predict_rows
from inference_assets.models.pyfunc.logged import LoggedModel
from inference_assets.models.pyfunc.outputs import as_column
from inference_assets.models.pyfunc.parts import is_library_code, library_of, parts_of
from inference_assets.trees.read import declared_inputs, label_types, unlabelled_categories

_TRIAL_ROWS = 64


def own_names(model: LoggedModel) -> tuple[Names | None, bool]:
    """Its names for its columns, and whether LightGBM has stored them."""
    outer = list(getattr(model.native, "feature_names_in_", ()))
    if outer or is_library_code(model.native):
        for booster in _boosters(model.native):
            # A wrapper copies its booster's names, which may be mere placeholders.
            if list(getattr(booster, "feature_names_in_", ())) == outer:
                return declared_inputs(booster)[0], library_of(booster) == "lightgbm"
    return declared_inputs(model.native)[0], False


def with_categories(
    model: LoggedModel, inputs: tuple[Input, ...], trained_on: Names | None
) -> tuple[Input, ...]:
    """Mark the columns that were pandas categories in training, with their labels."""
    names, is_known = [each.known_as or each.name for each in inputs], is_library_code(model.native)
    found = list(inputs)
    for part in _boosters(model.estimator):
        if library_of(part) == "lightgbm":
            settle_columns(part, inputs if model.schema else (), model.input_example)
    is_bare = bool(declared_inputs(model.native)[1])
    for part in [model.native] if is_bare else _boosters(model.estimator):
        if (is_known or part is model.native) and (unlabelled := unlabelled_categories(part)):
            raise ModelError(
                f"{model.uri} does not store the labels of {some_of(unlabelled)}, so a value could "
                "be scored as another category. Train it on pandas categories with XGBoost 3.1 or "
                "later, or wrap it in a PythonModel that sets the categories."
            )
        own, categories = declared_inputs(part)
        types = label_types(part) if categories else {}
        by_position = own is None or is_bare or own == trained_on
        for at, labels in categories.items():
            place = at if by_position else _place(cast(Names, own)[at], names)
            if place is not None and place < len(found):
                known = (*(found[place].labels or ()), *cast(tuple[Label, ...], labels))
                found[place] = replace(
                    found[place], labels=tuple(dict.fromkeys(known)), label_type=types.get(at)
                )
    labelled = tuple(found)
    return (
        labelled if labelled == inputs or is_bare or is_known else _needed(model, inputs, labelled)
    )


def with_text_for_encoders(model: LoggedModel, inputs: tuple[Input, ...]) -> tuple[Input, ...]:
    """Mark as text the untyped inputs that must be so to reach an encoder behind its own code.

    That code may make labels such as "02134" of numbers, or pass them on. A trial shows which.
    """
    if all(wanted.trained_type or wanted.tensor for wanted in inputs):
        return inputs
    labels = {at: own.array for _, _, at, own in encoders_behind_own_code(model.estimator, inputs)}
    random = np.random.default_rng(0)

    def arrives(at: int, given: pa.Array, expected: pa.Array) -> bool:
        rows = np.arange(_TRIAL_ROWS)
        known = {place: own.take(rows % len(own)) for place, own in (labels | {at: given}).items()}
        columns = {
            str(place): known[place] if place in known else _made_up(wanted, random)
            for place, wanted in enumerate(inputs)
        }
        batch = Batch(pa.record_batch(columns), dict(zip(inputs, columns, strict=True)))
        with suppress(InferenceError):
            predict_rows(model, batch, inputs, ALL_ROWS, partial(as_column, dtype=None))
        received = (values for each, _, values in batch.received if each.name == inputs[at].name)
        return expected.take(rows % len(expected)).to_pylist() in (v.to_pylist() for v in received)

    found = list(inputs)
    for at, own in labels.items():
        if inputs[at].trained_type or inputs[at].tensor or own.type != pa.string():
            continue
        numbers = own.filter(pc.match_substring_regex(own, f"^{NUMBER}$"))
        is_needed = len(numbers) and not arrives(at, as_pandas_reads(numbers), numbers)
        if is_needed and arrives(at, numbers, numbers):
            found[at] = replace(inputs[at], example_type="string")
    return tuple(found)


def _boosters(model: object) -> Iterator[Any]:
    """These two libraries refuse text where they were trained on a category."""
    held: set[int] = set()
    for part in parts_of(model):
        if library_of(part) in ("lightgbm", "xgboost") and id(part) not in held:
            held |= set(map(id, parts_of(part)))
            if getattr(part, "__sklearn_is_fitted__", lambda: True)():
                yield part


def _place(name: str, names: list[str]) -> int | None:
    """A ColumnTransformer puts its step's name before a column's."""
    place = position_of(name, names)
    return position_of(name.partition("__")[2], names) if place is None else place


def _needed(
    model: LoggedModel, plain: tuple[Input, ...], labelled: tuple[Input, ...]
) -> tuple[Input, ...]:
    """The model's own code may make a category, or pass a column on. A trial shows which."""
    chosen = tuple(
        b if _could_hold(a, b.labels) else a for a, b in zip(plain, labelled, strict=True)
    )
    random = np.random.default_rng(0)
    columns = {str(at): _made_up(wanted, random) for at, wanted in enumerate(chosen)}

    def answers(inputs: tuple[Input, ...]) -> pa.Array | None:
        batch = Batch(pa.record_batch(columns), dict(zip(inputs, columns, strict=True)))
        try:
            return predict_rows(model, batch, inputs, ALL_ROWS, partial(as_column, dtype=None))[0][
                1
            ]
        except InferenceError:
            return None

    if (expected := answers(chosen)) is None:
        return plain
    for at in (at for at, wanted in enumerate(chosen) if wanted.labels):
        without = (*chosen[:at], plain[at], *chosen[at + 1 :])
        if (found := answers(without)) is not None and found.equals(expected):
            chosen = without
    return chosen


def _could_hold(wanted: Input, labels: tuple[Label, ...] | None) -> bool:
    """A column that the signature calls a number is not itself a category of words."""
    return wanted.dtype in (None, "string") or not any(
        isinstance(each, str) for each in labels or ()
    )


def _made_up(wanted: Input, random: np.random.Generator) -> pa.Array:
    if wanted.labels:
        return pa.array(wanted.labels).take(random.integers(len(wanted.labels), size=_TRIAL_ROWS))
    numbers = pa.array(random.integers(4, size=_TRIAL_ROWS))
    dtype = ARROW_TYPES[wanted.dtype or "double"]
    return numbers.cast(pa.string() if pa.types.is_binary(dtype) else dtype)
