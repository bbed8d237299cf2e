"""Read JSON, as an object a line or as one array a file."""

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from inference_assets.errors import DataError, InferenceError
from inference_assets.sources.options import reader_options
from inference_assets.spark.sources.folders import load_files, load_without_markers
from inference_assets.spark.sources.format import SparkFiles

_OPENS_AN_ARRAY = r"^\s*\[(?!.*\]\s*$)"
_BETWEEN_VALUES = " \t\r\n,\ufeff"


class Json(SparkFiles):
    def explain(self, said: str) -> InferenceError | None:
        if "MALFORMED_RECORD" not in said:
            return None
        return DataError(
            f"{self.source.path} is not valid JSON, as an object a line or one array a file. Mend "
            "it, or set features.source.options, such as encoding, multiLine or allowComments."
        )

    def _read(self) -> DataFrame:
        return _read_json(self.spark, self)


def _read_json(spark: SparkSession, reader: Json) -> DataFrame:
    source = reader.source
    options = reader_options(source, {"mode": "FAILFAST", "multiLine": ""})

    def texts(is_whole: bool) -> DataFrame:
        whole = options | {"wholetext": str(is_whole)}
        read = load_without_markers(spark, source.path, "text", whole)
        return read.where(F.col("value").rlike(r"\S"))

    if not options["multiLine"]:
        first = texts(is_whole=False).select(F.col("value").rlike(_OPENS_AN_ARRAY)).first()
        options["multiLine"] = "true" if first and first[0] else "false"
    if options["mode"].upper() == "FAILFAST":
        is_whole = options["multiLine"].lower() == "true"
        _require_one_value(texts(is_whole), options, is_whole)
    return load_files(spark, reader, source.path, options, source.ddl)


def _require_one_value(texts: DataFrame, options: dict[str, str], is_whole: bool) -> None:
    """Spark takes the first value of a line or a file, and drops the rest without a word."""
    text = F.btrim("value", F.lit(_BETWEEN_VALUES))
    # The parser reaches `end` only if exactly one value stands before it.
    wrapped = F.concat(F.lit('{"value":'), text, F.lit('\n,"end":true}'))
    syntax = {name: value for name, value in options.items() if name.lower().startswith("allow")}
    is_cut = F.from_json(wrapped, "end boolean", syntax or None)["end"].isNull()
    is_utf16 = text.contains("\0")  # which the text reader cannot decode
    bad = texts.where(text.rlike(r"^[\[{]") & is_cut & ~is_utf16)
    if found := bad.select("_metadata.file_path").first():
        raise DataError(
            f"{found[0]} is not valid JSON as one value a {'file' if is_whole else 'line'}, so "
            "rows would be lost. Save every file with an object a line, or every file as one "
            "array. features.source.options.multiLine says which, and is best left out."
        )
