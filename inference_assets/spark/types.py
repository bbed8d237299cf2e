"""Spark's types as Arrow's, in which the steps compare them, and back."""

import json

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from inference_assets.engine.types import PLAIN_TYPES


def types_of(rows: DataFrame) -> dict[str, pa.DataType]:
    return {field.name: arrow_type(field.dataType) for field in rows.schema}


def arrow_type(dtype: T.DataType) -> pa.DataType:
    if isinstance(dtype, T.StructType):
        return pa.struct([(field.name, arrow_type(field.dataType)) for field in dtype])
    if isinstance(dtype, T.ArrayType):
        return pa.list_(arrow_type(dtype.elementType))
    if isinstance(dtype, T.MapType):
        return pa.map_(arrow_type(dtype.keyType), arrow_type(dtype.valueType))
    if isinstance(dtype, T.DecimalType):
        return pa.decimal128(dtype.precision, dtype.scale)
    if (name := dtype.simpleString()) in PLAIN_TYPES:
        return PLAIN_TYPES[name]
    return pa.opaque(pa.binary(), name, T.StructField("value", dtype).json())


def spark_type(dtype: pa.DataType) -> T.DataType:
    if isinstance(dtype, pa.OpaqueType):
        return T.StructField.fromJson(json.loads(dtype.vendor_name)).dataType
    if pa.types.is_struct(dtype):
        return T.StructType([T.StructField(field.name, spark_type(field.type)) for field in dtype])
    if pa.types.is_map(dtype):
        return T.MapType(spark_type(dtype.key_type), spark_type(dtype.item_type))
    if pa.types.is_list(dtype):
        return T.ArrayType(spark_type(dtype.value_type))
    return from_arrow_type(dtype, prefer_timestamp_ntz=True)
