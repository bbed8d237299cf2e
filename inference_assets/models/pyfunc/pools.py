"""Call CatBoost on a `Pool` made from Arrow's columns. Its own way through a frame is slower."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.errors import DataError, first_line
from inference_assets.models.inputs.batch import Batch, RowIndex
from inference_assets.models.inputs.binding import Input
from inference_assets.models.inputs.names import position_of
from inference_assets.models.inputs.pandas_values import for_pandas
from inference_assets.models.pyfunc.logged import Convert, LoggedModel
from inference_assets.models.pyfunc.output_types import is_number, nan_as_null

T = TypeVar("T")

# CatBoost has no missing category. These are the texts that `astype(str)` makes of one.
_MISSING_AS_TEXT = ("nan", "None", "<NA>")
# People fill nulls with these, but each could also be a label of its own.
_FILLERS = (
    *("", "NA", "N/A", "NaN", "na", "n/a", "null", "NULL", "none", "?", "-1", "-999", "-9999"),
    *(
        spelt(word)
        for word in ("missing", "unknown")
        for spelt in (str.lower, str.title, str.upper)
    ),
)
_NO_LABEL = "a label that no model has seen"


class PoolCalls:
    def __init__(self, model: LoggedModel, inputs: Sequence[Input]) -> None:
        self._model, self._inputs, self._threads = model, inputs, model.threads or -1
        if len(inputs) != len(own := model.native.feature_names_):  # a signature may have more
            names = [each.known_as or each.name for each in inputs]
            places = (position_of(name, names) for name in own)
            self._inputs = [inputs[at] for at in places if at is not None]
        self._places = {
            "cat_features": model.native.get_cat_feature_indices(),
            "text_features": model.native.get_text_feature_indices(),
            "embedding_features": model.native.get_embedding_feature_indices(),
        }
        # For each category that has held a null, the markers that the model has learnt.
        self._markers: dict[int, list[str]] = {}

    def predict(
        self, batch: Batch, rows: RowIndex, convert: Convert[T]
    ) -> list[tuple[RowIndex, T]]:
        count, places = len(batch.positions(rows)), range(len(self._inputs))
        others = {at for own in self._places.values() for at in own}
        # CatBoost has its own way from a time to a number.
        others |= {at for at in places if pa.types.is_temporal(batch.column(self._inputs[at]).type)}
        numbers = np.empty((len(places), count), np.float32)
        with np.errstate(over="ignore"):
            for at in set(places) - others:
                numbers[at] = batch.numbers(self._inputs[at], rows)
        features: Any = numbers.T
        if others:
            # The categories come last, since telling their labels takes a row of the others.
            categories = self._places["cat_features"]
            columns = {
                at: self._other(batch, at, rows) if at in others - {*categories} else numbers[at]
                for at in places
            }
            features = pd.DataFrame(columns, copy=False)
            for at in categories:
                features[at] = self._category(batch, at, rows, features)
            features = self._without_null_categories(features)
        return [(rows, convert(self._model.call(self._answer, features), count, self._model.uri))]

    def _answer(self, features: Any) -> Any:
        return self._model.function(self._pool(features), thread_count=self._threads)

    def _pool(self, features: Any) -> Any:
        from catboost import Pool

        names = self._model.native.feature_names_
        return Pool(features, feature_names=names, thread_count=self._threads, **self._places)

    def _without_null_categories(self, features: pd.DataFrame) -> pd.DataFrame:
        for at in self._places["cat_features"]:
            if (column := features[at]).hasnans:
                marker = self._marker(features, at)
                labels = column.cat.categories.union([marker], sort=False)
                features[at] = column.cat.set_categories(labels).fillna(marker)
        return features

    def _marker(self, features: pd.DataFrame, at: int) -> str:
        """The label that stood for a null in training."""
        if at not in self._markers:
            markers = (*_MISSING_AS_TEXT, *_FILLERS)
            self._markers[at] = self._model.call(partial(self._learnt, at, markers), features)
        if not (learnt := self._markers[at]) or learnt[0] in _MISSING_AS_TEXT:
            return learnt[0] if learnt else _MISSING_AS_TEXT[0]
        raise DataError(
            f"{self._inputs[at].name!r} is null, and CatBoost has no missing category. "
            f"{self._model.uri} knows the label {learnt[0]!r}, which may or may not have stood for "
            "one. Fill the nulls in the source as you did for training."
        )

    def _learnt(self, at: int, candidates: Sequence[str], features: pd.DataFrame) -> list[str]:
        """The model keeps only hashes, but a label that it knows leads to other leaves."""
        labels = [_NO_LABEL, *candidates]
        trial = features.iloc[[0] * len(labels)].reset_index(drop=True)
        for each in self._places["cat_features"]:
            trial[each] = labels if each == at else _NO_LABEL
        leaves = self._model.native.calc_leaf_indexes(self._pool(trial))
        return [
            label for label, own in zip(labels, leaves, strict=True) if (own != leaves[0]).any()
        ]

    def _other(self, batch: Batch, at: int, rows: RowIndex) -> Any:
        wanted = self._inputs[at]
        (values,) = batch.typed([wanted], rows).values()
        return for_pandas(values, wanted, None)

    def _category(self, batch: Batch, at: int, rows: RowIndex, features: pd.DataFrame) -> Any:
        """Without a signature, 007 or NA stays as it is written if the model has learnt it so."""
        wanted = self._inputs[at]
        if (written := batch.written(wanted, rows)) is None:
            return _categories(batch.typed([wanted], rows)[wanted], wanted.name)
        candidates = written.drop_null().unique().to_pylist()
        learnt = self._model.call(partial(self._learnt, at, candidates), features)
        # CatBoost takes no fraction as a category, so in training that was text too.
        is_fraction = pc.match_substring_regex(written, r"\.\d*[1-9]").fill_null(False)
        is_kept = pc.or_(pc.is_in(written, pa.array(learnt, pa.string())), is_fraction)
        labels = written.to_numpy(zero_copy_only=False, writable=True)
        if len(rest := np.flatnonzero(~is_kept.to_numpy(zero_copy_only=False))):
            values = batch.typed([wanted], batch.positions(rows)[rest])[wanted]
            labels[rest] = _categories(values, wanted.name)
        return pd.Categorical(labels)


def _categories(values: pa.Array, name: str) -> pd.Categorical:
    """CatBoost knows a category by its text, so 7 must not become 7.0 beside a null."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    encoded = pc.dictionary_encode(values, null_encoding="encode")
    labels = nan_as_null(encoded.dictionary)
    try:
        texts = (labels.cast(pa.int64()) if is_number(labels.type) else labels).cast(pa.string())
    except pa.ArrowException as error:
        raise DataError(
            f"CatBoost takes {name!r} as a category, which is text or a whole number: "
            f"{first_line(error)}. Correct the column in the source."
        ) from error
    distinct = texts.dictionary_encode()
    codes = distinct.indices.fill_null(-1).take(encoded.indices).to_numpy()
    return pd.Categorical.from_codes(codes, distinct.dictionary.to_pylist(), validate=False)
