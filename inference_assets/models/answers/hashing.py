"""Identify what a member is asked: the member, and one row's inputs.

Users' tables hold both ids, so a change to either recipe makes them pay for every answer again.
"""

from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.config.what_if import WhatIf
from inference_assets.digest import digest
from inference_assets.models.bundle.contents import Bundle
from inference_assets.models.inputs.binding import Input
from inference_assets.models.inputs.readings import readings_for

# Among a billion rows, the chance that any two share 160 bits is under one in 10**30.
_HASH_BYTES = 20
_BYTES = pa.large_binary()
_NOTHING = pa.scalar(b"", _BYTES)

# For each of a member's inputs, its column and then that column's other readings. None is absent.
InputColumns = tuple[tuple[str | None, ...], ...]


def member_id(bundle: Bundle, member: int) -> str:
    """Identify all that decides a member's answer besides the row, and nothing of its ensemble."""
    model, runner = bundle.manifest.models[member], bundle.runners[member]
    names = [bundle.inputs[at].known_as or bundle.inputs[at].name for at in runner.inputs]
    settings = model.model_dump(mode="json", include={"params", "image"}, exclude_defaults=True)
    return digest(model.content_id, names, settings, runner.predict, runner.class_columns)


def curve_id(member: str, varied: Sequence[bool], what_if: WhatIf) -> str:
    """Identify a member's curves. `varied` tells which of its inputs take the grid's values."""
    return digest(member, varied, what_if.values, what_if.times, what_if.spellings)


def columns_of(bundle: Bundle, member: int, binding: Mapping[Input, str]) -> InputColumns:
    def with_readings(wanted: Input) -> tuple[str | None, ...]:
        if (name := binding.get(wanted)) is None:
            return (None,)
        return name, *(binding.get(Input(each)) for each in readings_for(name, wanted.use))

    return tuple(with_readings(bundle.inputs[at]) for at in bundle.runners[member].inputs)


def input_hashes(rows: pa.RecordBatch, columns: InputColumns) -> pa.Array:
    """Hash each row's values and their types. The columns' names play no part."""
    inputs = [rows[name] for name, *_ in columns if name]
    types = digest([name and _type_name(rows[name].type) for name, *_ in columns])
    parts = [pa.repeat(pa.scalar(types.encode(), _BYTES), len(rows))]
    if numbers := [values for values in inputs if _is_number(values.type)]:
        parts.append(_side_by_side(numbers))
    parts += [
        part for values in inputs if not _is_number(values.type) for part in _delimited(values)
    ]
    # Another date may add a reading to the table, so an absent one must equal a null.
    for position, (_, *readings) in enumerate(columns):
        for kind, name in enumerate(readings):
            if name:
                label = pa.scalar(f"{position}.{kind};".encode(), _BYTES)
                labelled = _joined([label, *_delimited(rows[name])])
                parts.append(pc.if_else(rows[name].is_valid(), labelled, None))
    encoded = _joined(parts).to_numpy(zero_copy_only=False)
    return pa.array([sha256(row).digest()[:_HASH_BYTES] for row in encoded], pa.binary())


def _is_number(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_integer(dtype) or pa.types.is_floating(dtype))


def _side_by_side(columns: Sequence[pa.Array]) -> pa.Array:
    """Give each row its numbers' bits and nulls. NumPy does that far quicker than a join."""
    fields = list[np.ndarray]()
    for values in columns:
        bits = values.view(pa.type_for_alias(f"uint{values.type.bit_width}"))
        fields += values.is_null().to_numpy(zero_copy_only=False), bits.fill_null(0).to_numpy()
    records = np.rec.fromarrays(fields)
    buffers = [None, pa.py_buffer(records.view(np.uint8))]
    return pa.Array.from_buffers(pa.binary(records.itemsize), len(records), buffers).cast(_BYTES)


def _delimited(values: pa.Array) -> Iterator[pa.Array]:
    """Yield each value's length, or -1 for a null, and its bytes, so that no two run together."""
    content = _as_bytes(values)
    yield _as_bytes(pc.binary_length(content).fill_null(-1).cast(pa.int32()))
    yield content


def _as_bytes(values: pa.Array) -> pa.Array:
    dtype = values.type
    if pa.types.is_dictionary(dtype):
        return _as_bytes(values.dictionary_decode())
    if pa.types.is_boolean(dtype):
        return _as_bytes(values.cast(pa.uint8()))
    if pa.types.is_struct(dtype):
        fields = [part for field in values.flatten() for part in _delimited(field)]
        return pc.if_else(values.is_valid(), _joined(fields), None)
    if pa.types.is_fixed_size_list(dtype):
        return _as_bytes(values.cast(pa.list_(dtype.value_type)))
    if pa.types.is_nested(dtype):
        lists = pa.concat_arrays([values])  # A slice would hold the items of all its batch.
        items = _joined(list(_delimited(lists.values)))
        offsets = lists.offsets.cast(pa.int64())
        joined = pc.binary_join(pa.LargeListArray.from_arrays(offsets, items), _NOTHING)
        return pc.if_else(values.is_valid(), joined, None)
    if not pa.types.is_null(dtype) and (pa.types.is_primitive(dtype) or pa.types.is_decimal(dtype)):
        values = values.view(pa.binary(dtype.byte_width))
    return values.cast(_BYTES)


def _joined(parts: Sequence[pa.Array | pa.Scalar]) -> pa.Array:
    return pc.binary_join_element_wise(*parts, _NOTHING, null_handling="replace")


def _type_name(dtype: pa.DataType) -> str:
    """Name a type alike on both engines, which differ in their names for a list's items."""
    if pa.types.is_dictionary(dtype):
        return _type_name(dtype.value_type)
    if pa.types.is_struct(dtype):
        return str([(field.name, _type_name(field.type)) for field in dtype])
    if pa.types.is_map(dtype):
        return f"map<{_type_name(dtype.key_type)}, {_type_name(dtype.item_type)}>"
    if pa.types.is_nested(dtype):
        return f"list<{_type_name(dtype.value_type)}>"
    return str(dtype).removeprefix("large_")
