"""Arrow has many types for what a Delta table stores as one."""

import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.config.column_names import ColumnNames
from inference_assets.engine.types import MOST_DIGITS

_LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType
_STORED_AS = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    **dict.fromkeys([pa.large_string(), pa.string_view()], pa.string()),
    **dict.fromkeys([pa.large_binary(), pa.binary_view()], pa.binary()),
}


def stored_type(dtype: pa.DataType, zone: str | None) -> pa.DataType:
    """The type that Spark would read in that zone. Without a zone, times stay as saved."""
    if isinstance(dtype, pa.BaseExtensionType):
        return stored_type(dtype.storage_type, zone)
    if pa.types.is_dictionary(dtype):
        return stored_type(dtype.value_type, zone)
    if pa.types.is_struct(dtype):
        return pa.struct([(field.name, stored_type(field.type, zone)) for field in dtype])
    if pa.types.is_map(dtype):
        return pa.map_(stored_type(dtype.key_type, zone), stored_type(dtype.item_type, zone))
    if isinstance(dtype, _LISTS):
        return pa.list_(stored_type(dtype.value_type, zone))
    if pa.types.is_decimal(dtype) and dtype.precision <= MOST_DIGITS:
        return pa.decimal128(dtype.precision, dtype.scale)
    if zone and pa.types.is_decimal(dtype):
        return pa.string()
    if pa.types.is_fixed_size_binary(dtype):
        return pa.binary()
    if zone and pa.types.is_timestamp(dtype):
        return pa.timestamp("us", dtype.tz and zone)
    if zone and (pa.types.is_duration(dtype) or pa.types.is_time(dtype)):
        return pa.int64() if pa.types.is_duration(dtype) else pa.string()
    return _STORED_AS.get(dtype, dtype)


def conformed(values: pa.Array, dtype: pa.DataType) -> pa.Array:
    """A safe cast, with Spark's rules for times, and nulls in the fields that a struct lacks."""
    was = values.type
    if was == dtype:
        return values
    if pa.types.is_null(was):
        return pa.nulls(len(values), dtype)
    if isinstance(was, pa.BaseExtensionType):
        return conformed(values.storage, dtype)
    if pa.types.is_struct(was):
        given = ColumnNames(dtype.names).rekey(dict(zip(was.names, values.flatten(), strict=True)))
        fields = [conformed(given.get(f.name, pa.nulls(len(values))), f.type) for f in dtype]
        return pa.StructArray.from_arrays(fields, fields=list(dtype), mask=values.is_null())
    if pa.types.is_map(was):
        maps = pa.concat_arrays([values])  # from its own first entry
        keys, items = conformed(maps.keys, dtype.key_type), conformed(maps.items, dtype.item_type)
        return pa.MapArray.from_arrays(maps.offsets, keys, items, dtype, mask=maps.is_null())
    if isinstance(was, _LISTS):
        lists = pa.concat_arrays([values.cast(pa.list_(was.value_type))])
        items = conformed(lists.values, dtype.value_type)
        return pa.ListArray.from_arrays(lists.offsets, items, dtype, mask=lists.is_null())
    if pa.types.is_timestamp(dtype) and not getattr(was, "tz", None) and dtype.tz:
        local = conformed(values, pa.timestamp(dtype.unit))
        return pc.assume_timezone(local, dtype.tz, ambiguous="earliest", nonexistent="latest")
    if pa.types.is_timestamp(was) and (was.unit, dtype.unit) == ("ns", "us"):
        return pc.floor_temporal(values.cast(pa.timestamp("ns")), unit="microsecond").cast(dtype)
    return values.cast(dtype)


def merged(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    """Return the type that has the fields of both, at any depth."""
    schemas = [pa.schema({"value": each}) for each in (one, _named_like(other, one))]
    return pa.unify_schemas(schemas, promote_options="permissive").types[0]


def _named_like(dtype: pa.DataType, known: pa.DataType) -> pa.DataType:
    """Fields are the same whatever their case."""
    if pa.types.is_struct(dtype) and pa.types.is_struct(known):
        by_name = ColumnNames(dtype.names).rekey({field.name: field for field in known})
        pairs = ((field, by_name.get(field.name, field)) for field in dtype)
        return pa.struct([(like.name, _named_like(own.type, like.type)) for own, like in pairs])
    if pa.types.is_map(dtype) and pa.types.is_map(known):
        return pa.map_(dtype.key_type, _named_like(dtype.item_type, known.item_type))
    if pa.types.is_list(dtype) and pa.types.is_list(known):
        return pa.list_(_named_like(dtype.value_type, known.value_type))
    return dtype
