"""Call a model again when the service behind it is busy or out of reach."""

import random
import re
import time
from collections.abc import Callable, Iterator
from itertools import count
from typing import TypeVar

from inference_assets.config.scoring import Scoring
from inference_assets.errors import PredictError, ThrottledError, first_line

T = TypeVar("T")

_BUSY = {429, 503}
_UNREACHABLE = {408, 502, 504}
_SAYS_BUSY = re.compile(
    r"too ?many ?requests|rate.?limit|throttl(ed|ing)|REQUEST_LIMIT_EXCEEDED"
    r"|service unavailable|\b(HTTP|status|code|error|failed|too many)\W{1,3}(429|503)\b",
    re.IGNORECASE,
)
# Python's own, and those of the same name in requests, httpx, urllib3 and clients built on them.
_NO_ANSWER = re.compile(r"Connect(ion)?Error$|Timeout(Error|Exception)?$|^gaierror$")
_LONGEST_WAIT_SECONDS = 60
_LONGEST_RETRY_AFTER_SECONDS = 600


class Backoff:
    def __init__(self, scoring: Scoring) -> None:
        self._scoring = scoring
        # Over all of the ensemble's calls so far.
        self.retries, self.seconds = 0, 0.0
        self.begin()

    def begin(self) -> None:
        """Start a batch."""
        self._expects_an_answer = True

    def call(self, uri: str, predict: Callable[[], T]) -> T:
        for attempt in count():
            try:
                return predict()
            except PredictError as error:
                causes = list(_causes(error))
                is_busy, is_last = any(map(_is_busy, causes)), attempt == self._scoring.retries
                if is_busy and is_last:  # the rows are not at fault, so none is rejected
                    raise self._throttled(uri, causes[0]) from error
                if not is_busy and not any(map(_is_silent, causes)):
                    raise
                if not is_busy and (is_last or not self._expects_an_answer):
                    # A row may be the cause, and looking for it takes many calls.
                    self._expects_an_answer = False
                    raise _unanswered(uri, causes[0]) from causes[0]
                self._wait(attempt, max(map(_retry_after, causes)))
        raise AssertionError("unreachable")

    def _wait(self, attempt: int, at_least: float) -> None:
        longest = min(self._scoring.backoff_seconds * 2**attempt, _LONGEST_WAIT_SECONDS)
        # At random, or the tasks that were refused together would come back together.
        seconds = max(at_least, longest / 2) + random.uniform(0, longest / 2)
        self.retries, self.seconds = self.retries + 1, self.seconds + seconds
        time.sleep(seconds)

    def _throttled(self, uri: str, cause: BaseException) -> ThrottledError:
        return ThrottledError(
            f"The service behind {uri} was still throttling after {self._scoring.retries} retries "
            f"({first_line(cause)}). In the product's `scoring`, lower max_tasks or batch_size, "
            "or raise retries."
        )


def is_the_services_fault(error: BaseException) -> bool:
    """Such an error says nothing about the rows, and the call is worth making again."""
    return any(_is_busy(cause) or _is_silent(cause) for cause in _causes(error))


def _unanswered(uri: str, cause: BaseException) -> PredictError:
    return PredictError(
        f"The service behind {uri} did not answer ({type(cause).__name__}: {first_line(cause)}). "
        "Check that it is running and that the workers can reach it, then try again. To wait "
        "longer for it, raise scoring.retries."
    )


def _causes(error: BaseException) -> Iterator[BaseException]:
    cause = error.__cause__
    for _ in range(10):  # a chain can be a loop
        if cause is None:
            return
        yield cause
        cause = cause.__cause__ or cause.__context__


def _statuses(error: BaseException) -> set[int]:
    holders, names = (error, getattr(error, "response", None)), ("status_code", "status", "code")
    found = (getattr(holder, name, None) for holder in holders for name in names)
    return {status for status in found if isinstance(status, int)}


def _is_busy(error: BaseException) -> bool:
    # These quote a row's own text, which may say anything.
    message = "" if isinstance(error, ValueError | LookupError | TypeError) else first_line(error)
    return bool(_statuses(error) & _BUSY or _SAYS_BUSY.search(f"{type(error).__name__} {message}"))


def _is_silent(error: BaseException) -> bool:
    kinds = (kind.__name__ for kind in type(error).__mro__)
    return bool(_statuses(error) & _UNREACHABLE) or any(map(_NO_ANSWER.search, kinds))


def _retry_after(error: BaseException) -> float:
    headers = getattr(getattr(error, "response", error), "headers", None) or {}
    asked = str(headers.get("Retry-After"))
    return min(int(asked), _LONGEST_RETRY_AFTER_SECONDS) if asked.isdecimal() else 0
