"""One line of `doctor`."""

from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel

from inference_assets.errors import InferenceError, first_line


class Finding(BaseModel):
    name: str
    state: Literal["ok", "warning", "FAILED", "skipped"]
    message: str


class Caution(Exception):
    """A run may still work."""


class Unchecked(Exception):
    """It cannot be told from here."""


def finding(name: str, check: Callable[[], str], remedy: str = "") -> Finding:
    """`remedy` is for the errors of other libraries, which name none."""
    try:
        return Finding(name=name, state="ok", message=check())
    except Caution as warning:
        return Finding(name=name, state="warning", message=str(warning))
    except Unchecked as reason:
        return Finding(name=name, state="skipped", message=str(reason))
    except InferenceError as error:
        return Finding(name=name, state="FAILED", message=str(error))
    except Exception as error:  # the other checks are still worth making
        message = f"{type(error).__name__}: {first_line(error).rstrip('.')}. {remedy}"
        return Finding(name=name, state="FAILED", message=message.strip())


def has_failed(findings: list[Finding]) -> bool:
    return any(each.state == "FAILED" for each in findings)
