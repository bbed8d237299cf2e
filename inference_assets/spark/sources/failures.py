"""Find the user's mistake inside an error that Spark wrapped."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from inference_assets import errors
from inference_assets.models.workers.watchdog import explain_death
from inference_assets.spark.columns import REFUSED

IN_A_TASK = re.compile(
    r"FAILED_READ_FILE|USER_RAISED_|inference_assets\.errors\.|ModuleNotFoundError"
)
_DATABASE_ERROR = re.compile(r"\b[\w.]+\.\w*SQL\w*Exception: (.+)")
_OURS = re.compile(r"^inference_assets\.errors\.(\w+): (.+)$", re.MULTILINE)
_REFUSAL = re.compile(rf"USER_RAISED_EXCEPTION\] {REFUSED}(.+?){REFUSED}")
_NO_MODULE = re.compile(r"ModuleNotFoundError: No module named (\S+)")
_UNREADABLE_FILE = re.compile(
    r"\[(?:FAILED_READ_FILE|MALFORMED_|CANNOT_READ_FILE|CANNOT_MERGE_)[\w.]*\] (.+)"
)
# The SQL standard's class for data errors: a bad cast, a division by zero and the like.
_BAD_VALUE = re.compile(r"SQLSTATE: 22\w{3}")


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        text = str(error)
        if ours := _OURS.findall(text):
            kind, message = ours[-1]
            raise getattr(errors, kind)(message) from error
        if death := explain_death(text):
            raise death from error
        if "Python worker exited unexpectedly" in text:  # Serverless compute keeps no crash log.
            raise errors.ModelError(
                "A Python worker died. One of the models exited or crashed, took longer than "
                "scoring.timeout_seconds, or ran out of memory. The executor's log tells which."
            ) from error
        if refused := _REFUSAL.search(text):
            raise errors.DataError(refused[1]) from error
        if lacking := _NO_MODULE.search(text):
            raise errors.SetupError(
                f"The executors' Python has no module {lacking[1]}. Install it there, or name "
                "another Python as spark.pyspark.python."
            ) from error
        if causes := _UNREADABLE_FILE.findall(text):
            cause = " ".join(" ".join(dict.fromkeys(causes)).split())[:700]
            remedy = (
                "Check that it is whole and of its format. For CSV, set features.source.options, "
                "such as sep, quote or dateFormat."
            )
            if "TIMESTAMP(NANOS" in text or "PARQUET_COLUMN_DATA_TYPE_MISMATCH" in cause:
                remedy = "Remove features.source's `schema` and mergeSchema, which fix the types."
            raise errors.DataError(f"A file cannot be read. {cause} {remedy}") from error
        if refusal := database_failure(text):
            raise refusal from error
        if _BAD_VALUE.search(text):
            raise errors.DataError(
                f"{spark_message(error)} Mend the rows or the query in features.source."
            ) from error
        raise


def database_failure(message: str) -> errors.DataError | None:
    if not (refusal := _DATABASE_ERROR.search(message)):
        return None
    return errors.DataError(
        f"The database failed: {refusal[1]} Check it, and features.source.options."
    )


def spark_message(error: PySparkException | Py4JJavaError) -> str:
    if isinstance(error, Py4JJavaError):  # its own first line only says that a call failed
        return str(error.java_exception.toString()).splitlines()[0]
    return errors.first_line(error)
