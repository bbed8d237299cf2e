"""Read JSON, as an object a line or as one array a file."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from inference_assets.errors import DataError, InferenceError
from inference_assets.sources.options import reader_options
from inference_assets.spark.sources.folders import load_files, load_without_markers
from inference_assets.spark.sources.format import SparkFiles

_OPENS_AN_ARRAY = r"^\s*\[(?!.*\]\s*$)"
_BETWEEN_VALUES = " \t\r\n,\ufeff"


class Json(SparkFiles):
    def explain(self, message: str) -> InferenceError | None:
        if "MALFORMED_RECORD" not in message:
            return None
        return DataError(
            f"{self.source.path} is not valid JSON, as an object a line or one array a file. Mend "
            "it, or set features.source.options, such as encoding, multiLine or allowComments."
        )

    def _read(self) -> DataFrame:
        source = self.source
        options = reader_options(source, {"mode": "FAILFAST", "multiLine": ""})

        def texts(is_whole: bool) -> DataFrame:
            whole = options | {"wholetext": str(is_whole)}
            read = load_without_markers(self.spark, source.path, "text", whole)
            encoding = self.options.get("encoding", "")
            if is_whole and encoding.upper().startswith(("UTF-16", "UTF-32")):
                # The text reader hands the bytes on as they are.
                read = read.withColumn("value", F.decode(F.col("value").cast("binary"), encoding))
            return read.where(F.col("value").rlike(r"\S"))

        if not options["multiLine"]:
            first = texts(is_whole=False).select(F.col("value").rlike(_OPENS_AN_ARRAY)).first()
            options["multiLine"] = "true" if first and first[0] else "false"
        if options["mode"].upper() == "FAILFAST":
            is_whole = options["multiLine"].lower() == "true"
            _require_one_value(texts(is_whole), options, is_whole)
        return load_files(self.spark, self, source.path, options, source.ddl)


def _require_one_value(texts: DataFrame, options: dict[str, str], is_whole: bool) -> None:
    """Spark takes the first value of a line or a file, and drops the rest without a word."""
    text = F.btrim("value", F.lit(_BETWEEN_VALUES))
    # The parser reaches `end` only if exactly one value stands before it.
    wrapped = F.concat(F.lit('{"value":'), text, F.lit('\n,"end":true}'))
    syntax = {name: value for name, value in options.items() if name.lower().startswith("allow")}
    is_cut = F.from_json(wrapped, "end boolean", syntax or None)["end"].isNull()
    is_undecoded = text.contains("\0")
    bad = texts.where((text.rlike(r"^[\[{]") & is_cut) | is_undecoded)
    if found := bad.select("_metadata.file_path", is_undecoded).first():
        if found[1]:
            raise DataError(
                f"{found[0]} is not UTF-8. Save it so, or if it is one array in UTF-16, set "
                "features.source.options to {encoding: UTF-16, multiLine: true}."
            )
        raise DataError(
            f"{found[0]} is not valid JSON as one value a {'file' if is_whole else 'line'}, so "
            "rows would be lost. Save every file with an object a line, or every file as one "
            "array. features.source.options.multiLine says which, and is best left out."
        )
