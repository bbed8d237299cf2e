"""Read CSV without letting Spark's guesses change a value."""

from pyspark.sql import Column, DataFrame, Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import (
    DataType,
    DateType,
    DoubleType,
    FractionalType,
    IntegralType,
    NumericType,
    StringType,
    StructField,
    StructType,
)

from inference_assets.config.features import Features
from inference_assets.errors import DataError
from inference_assets.lake.columns import as_text, column
from inference_assets.lake.csv_numbers import (
    check_declared,
    needs_rewriting,
    rewritten,
    survey_commas,
)
from inference_assets.lake.options import reader_options

_DEFAULT_OPTIONS = {
    "header": "true",
    # A line that does not fit is an error, not a row of nulls.
    "mode": "FAILFAST",
    # Compare each file's header with the first, instead of trusting the columns' positions.
    "enforceSchema": "false",
    # As spreadsheets write it: quotes are doubled, and may hold line breaks.
    "escape": '"',
    "multiLine": "true",
    "ignoreLeadingWhiteSpace": "true",
    "ignoreTrailingWhiteSpace": "true",
}
# What Java puts in place of bytes that the encoding does not have.
_UNDECODED = "\ufffd"


def read_csv(spark: SparkSession, features: Features) -> DataFrame:
    source = features.source
    given = {name.casefold() for name in source.options}
    defaults = dict(_DEFAULT_OPTIONS)

    def load(schema: StructType | str | None = None, **options: str) -> DataFrame:
        reader = spark.read.options(**reader_options(source, defaults | options))
        return reader.load(source.path, "csv", schema)

    if source.ddl:
        schema = load(source.ddl).schema
        text = load(_retyped(schema, dict.fromkeys(schema.names, StringType())))
    else:
        text = load(inferSchema="false")
        _check_header(text.columns, features)
        # Spark's check of headers refuses pandas' nameless index, and one file needs no check.
        if _nameless(text.columns) and len(text.inputFiles()) == 1:
            defaults["enforceSchema"] = "true"
            text = load(inferSchema="false")
        schema = load(inferSchema="true").schema
    doubtful = [field for field in schema if _may_be_misread(field, features, "locale" in given)]
    undecoded, has_blank_rows, surveys = _survey(text, doubtful, features)
    if undecoded and not given & {"encoding", "charset"}:
        raise _not_utf8(undecoded, features)

    types: dict[str, DataType] = {}
    numbers: dict[str, Column] = {}
    mark = source.options.get("decimal")
    for field, found in zip(doubtful, surveys, strict=True):
        name = field.name
        if _is_date(name, features):
            if "dateformat" in given:  # 20260131 is inferred as a number, whatever the format
                types[name] = DateType()
        elif found.is_changed and not source.ddl:
            types[name] = StringType()
        elif needs_rewriting(found.commas, mark):
            types[name] = StringType()
            number = field.dataType if source.ddl else DoubleType()
            numbers[name] = rewritten(column(name), str(mark)).cast(number)
        elif source.ddl:
            check_declared(field, found.commas)
        elif found.commas.example is not None:
            types[name] = StringType()
    rows = load(_retyped(schema, types)).withColumns(numbers)
    return rows.where(~_is_blank(rows)) if has_blank_rows else rows


def with_landed_numbers(rows: DataFrame, landed: StructType, features: Features) -> DataFrame:
    """Types are inferred from every date, so a word on one date would turn them all to text."""
    was = {field.name.casefold(): field.dataType for field in landed}
    for name, dtype in rows.dtypes:
        if dtype == "string" and isinstance(old := was.get(name.casefold()), NumericType):
            text, number = column(name), column(name).try_cast(old)
            changed = number.isNull() | text.rlike(_changed_as_a_number(name, features))
            if found := rows.where(text.isNotNull() & changed).select(text).take(1):
                raise DataError(
                    f"The column {name!r} has landed as {old.simpleString()}, but holds "
                    f"{found[0][0]!r} on this date. Mend it, or set features.source.options."
                    "nullValue or .decimal. To make it text, use a new `storage`."
                )
            rows = rows.withColumn(name, number)
    return rows


def _check_header(names: list[str], features: Features) -> None:
    if any(_UNDECODED in name or "\0" in name for name in names):
        raise _not_utf8(",".join(names), features)
    if names and _nameless(names) == names[1:] and len(features.output_columns) > 1:
        raise DataError(
            f"The first line of {features.source.path} reads as the one column {names[0]!r}. Set "
            "features.source.options.sep to the separator, or remove the lines above the header."
        )


def _nameless(names: list[str]) -> list[str]:
    return [name for place, name in enumerate(names) if name == f"_c{place}"]


def _not_utf8(example: str, features: Features) -> DataError:
    return DataError(
        f"{features.source.path} is not UTF-8: it reads as {example[:60]!r}. Save it as UTF-8, or "
        "set features.source.options.encoding, such as ISO-8859-1 or UTF-16."
    )


def _may_be_misread(field: StructField, features: Features, has_locale: bool) -> bool:
    if features.source.ddl:
        return isinstance(field.dataType, FractionalType) and not has_locale
    if _is_date(field.name, features):
        return isinstance(field.dataType, IntegralType)
    if isinstance(field.dataType, StringType):
        return "decimal" in features.source.options
    return isinstance(field.dataType, NumericType) or _is_identity(field.name, features)


def _survey(
    text: DataFrame, doubtful: list[StructField], features: Features
) -> tuple[str | None, bool, list[Row]]:
    """In one pass: a line that was not decoded, whether a row is blank, and each column's facts."""
    line = F.concat_ws(",", *map(as_text, text.columns))
    columns = [
        F.struct(
            # A code like 02134, or a key like 1e5.
            F.bool_or(as_text(name).rlike(_changed_as_a_number(name, features))).alias(
                "is_changed"
            ),
            survey_commas(as_text(name)).alias("commas"),
        )
        for name in (field.name for field in doubtful)
    ]
    undecoded = F.max(F.when(line.contains(_UNDECODED), line))
    (found,) = text.agg(undecoded, F.bool_or(_is_blank(text)), *columns).collect()
    return found[0], found[1], list(found[2:])


def _is_blank(rows: DataFrame) -> Column:
    """A spreadsheet saves an empty row as a line of separators."""
    return F.concat_ws("", *map(as_text, rows.columns)) == ""


def _retyped(schema: StructType, types: dict[str, DataType]) -> StructType:
    return StructType([StructField(f.name, types.get(f.name, f.dataType)) for f in schema])


def _is_date(name: str, features: Features) -> bool:
    return name.casefold() == (features.date_column or "").casefold()


def _changed_as_a_number(name: str, features: Features) -> str:
    return r"^(?!(0|-?[1-9]\d*)$)" if _is_identity(name, features) else r"^(0\d|\+\d+$)"


def _is_identity(name: str, features: Features) -> bool:
    return name.casefold() in {*map(str.casefold, features.identity)} - {features.date.casefold()}
