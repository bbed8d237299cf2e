"""Parquet's timestamps in nanoseconds, which Spark reads only as whole numbers."""

from collections.abc import Collection

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, LongType, MapType, StructType

from inference_assets.config.column_names import ColumnNames
from inference_assets.sources.files import nanoseconds_in_a_key
from inference_assets.spark.columns import column, refusal, with_columns

NANOS_AS_LONG = "spark.sql.legacy.parquet.nanosAsLong"


def in_microseconds(rows: DataFrame, stored: pa.Schema, keys: Collection[str]) -> DataFrame:
    casts = {}
    for field in stored:
        if "timestamp[ns" in str(field.type):
            value, dtype = column(field.name), rows.schema[field.name].dataType
            casts[field.name] = _converted(value, dtype, field.type)
            if isinstance(dtype, LongType) and field.name in ColumnNames(keys):
                stop = refusal(nanoseconds_in_a_key(field.name))
                casts[field.name] = F.when(value % 1000 != 0, stop).otherwise(casts[field.name])
    return with_columns(rows, casts)


def _converted(value: Column, dtype: DataType, stored: pa.DataType) -> Column:
    if isinstance(dtype, StructType):
        fields = (
            _converted(value[f.name], f.dataType, stored[f.name].type).alias(f.name) for f in dtype
        )
        return F.when(value.isNotNull(), F.struct(*fields))
    if isinstance(dtype, ArrayType):
        return F.transform(
            value, lambda item: _converted(item, dtype.elementType, stored.value_type)
        )
    if isinstance(dtype, MapType):
        value = F.transform_keys(value, lambda k, _: _converted(k, dtype.keyType, stored.key_type))
        return F.transform_values(
            value, lambda _, v: _converted(v, dtype.valueType, stored.item_type)
        )
    if not (isinstance(dtype, LongType) and pa.types.is_timestamp(stored)):
        return value
    micros = F.call_function("div", value - F.pmod(value, F.lit(1000)), F.lit(1000))
    if stored.tz:
        return F.timestamp_micros(micros)
    seconds = micros.cast("decimal(18, 0)") * F.expr("0.000001")
    return F.expr("TIMESTAMP_NTZ '1970-01-01 00:00:00'") + F.make_dt_interval(secs=seconds)
