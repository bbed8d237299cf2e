"""Mask the secrets in whatever leaves a step: its report, its error, and Spark's log."""

import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from inference_assets.config.schema import Config
from inference_assets.config.secrets import Secrets
from inference_assets.errors import InferenceError
from inference_assets.steps.messages import Report

T = TypeVar("T")

# Later steps read these, and they hold nothing but what was counted.
_READ_LATER = ("census", "read_back")
# The parts of a report's result that are messages.
_MESSAGES = ("findings", "problems")


def with_secrets_masked(config: Config, work: Callable[[], T]) -> T:
    """Do the work. Dagster stores an error with all of its causes, in which a URL may be quoted."""
    log = Path(config.state_dir, "spark.log")
    logged_before = log.stat().st_size if log.exists() else 0
    secrets = Secrets.of(config)
    try:
        return work()
    except Exception as error:
        if (masked := _masked_error(error, secrets)) is None:
            raise
    finally:
        _mask_log(log, logged_before, secrets)
    raise masked  # Outside the handler, so that Python does not attach the original to it.


def masked_report(report: Report, secrets: Secrets) -> Report:
    shown = {name: value for name, value in report.metadata.items() if name not in _READ_LATER}
    messages = {name: value for name, value in report.result.items() if name in _MESSAGES}
    changes = {
        "warnings": secrets.mask(report.warnings),
        "checks": [
            check.model_copy(update=secrets.mask(dict(check)) | {"name": check.name})
            for check in report.checks
        ],
        "metadata": report.metadata | secrets.mask(shown),
        "result": report.result | secrets.mask(messages),
        "parts": {name: masked_report(part, secrets) for name, part in report.parts.items()},
    }
    return report.model_copy(update=changes)


def _masked_error(error: Exception, secrets: Secrets) -> InferenceError | None:
    """Make a copy whose one cause is the whole chain as text, or None if it holds no secret."""
    whole = "".join(traceback.format_exception(error))
    if (masked_whole := secrets.mask(whole)) == whole:
        return None
    message = secrets.mask(str(error))
    if isinstance(error, InferenceError):
        masked = type(error)(message)
    else:
        masked = InferenceError(f"{type(error).__name__}: {message}")
    masked.__cause__ = Exception(masked_whole)
    return masked


def _mask_log(log: Path, start: int, secrets: Secrets) -> None:
    """The JVM writes this file by itself, so what the step added to it is masked afterwards."""
    with suppress(OSError), log.open("r+b") as file:
        file.seek(start)
        added = file.read().decode(errors="surrogateescape")
        if (masked := secrets.mask(added)) != added:
            file.seek(start)
            file.write(masked.encode(errors="surrogateescape"))
            file.truncate()
