"""The labels that a fitted model knows for a column, and the values that are not among them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


@dataclass(frozen=True)
class KnownLabels:
    """The labels that a model's encoder was fitted on, with the type that they had then."""

    # An Arrow stream of one column. Unlike JSON it keeps dates and widths, and it hashes quickly.
    stored: bytes
    # The markers of a missing value that the encoder, or an imputer before it, was fitted on.
    markers: tuple[str, ...] = ()
    # scikit-learn's encoders refuse a column of numbers where they were fitted on Python's objects.
    are_objects: bool = False

    @classmethod
    def of(
        cls, labels: Iterable[Any], markers: Iterable[str] = (), are_objects: bool = False
    ) -> "KnownLabels | None":
        """Returns None if there are no labels, or if they have no type in common."""
        try:
            values = pa.array(labels, from_pandas=True).drop_null().unique()
        except pa.ArrowException:
            return None
        if not len(values) or isinstance(values.type, pa.ExtensionType):
            return None
        column, sink = pa.record_batch({"labels": values}), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, column.schema) as writer:
            writer.write(column)
        return cls(
            sink.getvalue().to_pybytes(),
            tuple(sorted(markers)),
            are_objects and _kind(values.type) == "number",
        )

    @cached_property
    def array(self) -> pa.Array:
        """The labels, without the markers of a missing value."""
        return pa.ipc.open_stream(self.stored).read_next_batch().column(0)


def marker_names(labels: Iterable[Any]) -> set[str]:
    """Which of "None" and "nan" name a marker of a missing value that is among the labels."""
    return {
        str(each) for each in labels if each is None or (isinstance(each, float) and each != each)
    }


def is_among(values: pa.Array, labels: pa.Array) -> pa.Array:
    """Compare as an encoder does, to which 7 and 7.0 are one label and "7" is another."""
    if pa.types.is_dictionary(values.type):
        return is_among(values.dictionary, labels).take(values.indices).fill_null(False)
    if values.type == labels.type:
        return pc.is_in(values, labels)
    if _kind(values.type) != _kind(labels.type):
        return pa.repeat(False, len(values))
    types = (values.type, labels.type)
    if _kind(labels.type) != "number":
        common = labels.type
    else:
        common = pa.int64() if all(map(pa.types.is_integer, types)) else pa.float64()
    return pc.is_in(values.cast(common, safe=False), labels.cast(common, safe=False))


def _kind(dtype: pa.DataType) -> str:
    kinds = {
        "text": (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view),
        "number": (
            pa.types.is_integer,
            pa.types.is_floating,
            pa.types.is_decimal,
            pa.types.is_boolean,
        ),
        "time": (pa.types.is_timestamp, pa.types.is_date),
    }
    return next((kind for kind, tests in kinds.items() if any(t(dtype) for t in tests)), str(dtype))
