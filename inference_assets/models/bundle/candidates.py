"""Read a logged model's trees, and take its original's answers on rows that try their splits."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from inference_assets.digest import digest
from inference_assets.models.bundle.contents import Reading
from inference_assets.models.inputs.batch import ALL_ROWS, Batch
from inference_assets.models.inputs.binding import Input
from inference_assets.models.inputs.transformed import FeatureMatrix
from inference_assets.models.pyfunc.calls import predict_rows
from inference_assets.models.pyfunc.logged import LoggedModel
from inference_assets.models.pyfunc.missing_text import missing_text
from inference_assets.models.pyfunc.parts import is_library_code
from inference_assets.models.pyfunc.wrappers import Unwrapped
from inference_assets.trees.forest import Forest, UnsupportedModel
from inference_assets.trees.model import TreeModel
from inference_assets.trees.read import label_types, read_model
from inference_assets.trees.verify import probe_rows

# A model of more features is tried only on a sparse matrix, if it takes one.
_MOST_DENSE_FEATURES = 5000
_ABOUT_ZERO = 2e-35


@dataclass(frozen=True)
class Candidate:
    """A model that may run on the kernel."""

    inputs: tuple[Input, ...]
    trees: TreeModel
    # A column for each feature of the trees, and what the original gives for those rows.
    probe: list[np.ndarray]
    expected: np.ndarray
    reading: Reading | None = None
    has_inverse: bool = False


def candidate_of(model: LoggedModel, inputs: tuple[Input, ...]) -> Candidate:
    return _wrapped(model, inputs, model.parts) if model.is_wrapped else _bare(model, inputs)


def _bare(model: LoggedModel, inputs: tuple[Input, ...]) -> Candidate:
    forest = (trees := read_model(model.native, model.method)).whole()
    if forest.feature_count != len(inputs):
        raise UnsupportedModel("its inputs are not one column for each feature")
    # MLflow marks a column that held a null as optional, but trees cannot do without it.
    inputs = tuple(replace(wanted, required=True) for wanted in inputs)
    # MLflow lets no NaN into a tensor of integers.
    is_tensor = model.schema is not None and model.schema.is_tensor_spec()
    whole = is_tensor and inputs[0].dtype in ("integer", "long")
    probe = probe_rows(replace(forest, accepts_missing=False) if whole else forest)
    columns = {str(at): each for at, each in enumerate(map(_typed_column, inputs, probe.T))}
    batch = Batch(pa.record_batch(columns), dict(zip(inputs, columns, strict=True)))
    given = predict_rows(model, batch, inputs, ALL_ROWS, lambda output, *_: np.asarray(output))
    order = np.concatenate([batch.positions(rows) for rows, _ in given]).argsort()
    expected = np.concatenate([output for _, output in given])[order]
    return Candidate(inputs, trees, [batch.numbers(wanted) for wanted in inputs], expected)


def _typed_column(wanted: Input, values: np.ndarray) -> pa.Array:
    """Probe values as a table would hold them, so that the check covers the casts too."""
    if wanted.labels is not None:
        return pa.array(wanted.labels).take(pa.array(values, from_pandas=True).cast(pa.int32()))
    if wanted.dtype == "boolean":
        return pa.array(values > 0.5, mask=np.isnan(values))
    if wanted.dtype in ("integer", "long"):
        limit = 2**31 - 1 if wanted.dtype == "integer" else 2**53
        up = np.arange(len(values)) % 2 == 1  # so that whole numbers fall on both sides of a split
        return pa.array(np.where(up, np.ceil(values), np.floor(values)).clip(-limit, limit))
    return pa.array(values)


def _wrapped(model: LoggedModel, inputs: tuple[Input, ...], parts: Unwrapped) -> Candidate:
    """The transformers will run as they are, so it is all that follows them that is tried."""
    wide = read_model(parts.estimator, model.method)
    (trees, used), first = wide.narrowed(), wide.forests[0]
    reading = reading_of(first, used, _transform_id(model, inputs, parts))
    columns, expected = list[list[np.ndarray]](), []
    for features in probe_forms(trees, used, first, parts.estimator):
        expected.append(model.call(getattr(parts.estimator, model.method), features))
        whole = model.call(getattr(parts.rest, model.method), features)
        if not pd.DataFrame(whole).equals(pd.DataFrame(model.call(parts.invert, expected[-1]))):
            raise UnsupportedModel("it does not give what its last estimator gives")
        columns += FeatureMatrix(features, len(whole), reading).blocks()
    probe = list(np.hstack(columns))
    return Candidate(inputs, trees, probe, np.concatenate(expected), reading, bool(parts.inverses))


def reading_of(forest: Forest, used: list[int], transform: str = "") -> Reading:
    return Reading(
        transform=transform,
        library=forest.library,
        count=forest.feature_count,
        names=forest.feature_names,
        categories=cast(Any, forest.categories),
        used=tuple(used),
    )


def _transform_id(model: LoggedModel, inputs: tuple[Input, ...], parts: Unwrapped) -> str:
    # Modules of one name may differ between models, and a pickle holds only their names.
    own = None if model.has_own_code else parts.transformers_id()
    how_called = inputs, model.schema, missing_text(model.native), is_library_code(model.native)
    return digest(own or model.uri, repr(how_called))


def probe_forms(trees: TreeModel, used: list[int], forest: Forest, estimator: Any) -> list[Any]:
    """Return rows that try the splits, in each form that transformers may give.

    `trees` are narrowed to the features `used`, and `forest` has all of the estimator's features.
    """
    from scipy import sparse

    probe = probe_rows(trees.whole())
    is_frame, count = forest.feature_names or forest.categories, forest.feature_count
    forms = []
    if not (is_frame or type(estimator).__name__.startswith("Hist")):
        # LightGBM reads -1e-35 as zero only in a dense matrix, and no transformer gives it.
        stored = sparse.csr_matrix(np.where(np.abs(probe) > _ABOUT_ZERO, probe, 0))
        places = np.array(used, np.int32)[stored.indices]
        forms.append(sparse.csr_matrix((stored.data, places, stored.indptr), (len(probe), count)))
    if count <= _MOST_DENSE_FEATURES or not forms:
        dense = np.zeros((len(probe), count))
        dense[:, used] = probe
        forms.append(_as_frame(dense, forest, label_types(estimator)) if is_frame else dense)
    return forms


def _as_frame(values: np.ndarray, forest: Forest, types: dict[int, str]) -> pd.DataFrame:
    frame = pd.DataFrame(values, columns=forest.feature_names)
    for at, labels in forest.categories.items():
        codes = np.nan_to_num(values[:, at], nan=-1).astype(int).clip(max=len(labels) - 1)
        frame.isetitem(at, pd.Categorical.from_codes(codes, pd.Index(labels, dtype=types.get(at))))
    return frame
