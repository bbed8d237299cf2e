"""Spark ML's vectors, which Spark stores as structs, as the arrays that a model takes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.errors import ConfigError

_FIELDS = ["type", "size", "indices", "values"]
_SPARSE = 0
_MOST_NUMBERS = 2**28


def is_vector(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_struct(dtype) and dtype.names == _FIELDS)


def vectors_as_arrays(vectors: pa.Array) -> pa.Array:
    """A sparse vector is filled out with zeros."""
    kinds, sizes, indices, values = vectors.flatten()
    is_sparse = pc.equal(kinds, _SPARSE).fill_null(False)
    if not is_sparse.true_count:
        return values
    stored = pc.list_value_length(values).fill_null(0)
    lengths = pc.if_else(is_sparse, sizes, stored).to_numpy()
    starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    if starts[-1] > _MOST_NUMBERS:
        raise ConfigError(
            f"A batch of sparse vectors would fill {starts[-1] * 8 / 1e9:,.0f} GB as arrays. Set "
            f"scoring.batch_size to {max(1, _MOST_NUMBERS // lengths.max()):,} or less."
        )
    rows = np.repeat(np.arange(len(vectors)), stored.to_numpy())
    places = np.arange(len(rows)) - (np.cumsum(stored.to_numpy()) - stored.to_numpy())[rows]
    places[is_sparse.to_numpy(zero_copy_only=False)[rows]] = indices.filter(is_sparse).flatten()
    numbers = np.zeros(starts[-1])
    numbers[starts[rows] + places] = values.flatten().to_numpy(zero_copy_only=False)
    return pa.ListArray.from_arrays(starts.astype(np.int32), numbers, mask=vectors.is_null())
