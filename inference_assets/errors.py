"""Errors that a user can mend. Each message names the cause and the remedy."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

MASK = "***"
_LOGIN = re.compile(
    r"(?i)(://[^/:@\s]*:)[^/\s]+(?=@)"
    r"|([?&;](?:password|pwd|(?:access_)?token|secret|api_?key|sig|x-(?:amz|goog)-signature)=)"
    r"[^;&\s'\")]+"
    r"|(authorization['\"]?: ['\"]?(?:basic|bearer) )[^\s'\"]+"
)


class InferenceError(Exception):
    """The root of this package's errors."""


class ConfigError(InferenceError):
    """The config or a command's arguments are wrong."""


class DataError(InferenceError):
    """The rows or a table are not what the config says."""


class ModelError(InferenceError):
    """A model cannot be found, loaded or scored."""


class PredictError(ModelError):
    """A model failed on a batch, perhaps because of only some of its rows."""


class ThrottledError(ModelError):
    """The service behind a model kept refusing calls."""


class SetupError(InferenceError):
    """The machine lacks something that Spark or a model needs."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or nothing if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def some_of(values: Iterable[object], limit: int = 8) -> str:
    """The first few values, for a message."""
    listed = list(values)
    shown = ", ".join(repr(value) for value in listed[:limit])
    return shown if len(listed) <= limit else f"{shown} and {len(listed) - limit:,} more"


def first_line(error: BaseException) -> str:
    """Another library's error without the stack that Spark and others append, or a URL's login."""
    line = next(iter(str(error).strip().splitlines()), type(error).__name__)
    return without_logins(line)


def without_logins(text: str) -> str:
    """Mask the passwords and signatures that can be told by their place in a URL or a header."""
    return _LOGIN.sub(lambda found: f"{found[1] or found[2] or found[3]}{MASK}", text)
