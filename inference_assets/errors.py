"""Errors that a user can mend. Each message names the cause and the remedy."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from difflib import get_close_matches

MASK = "***"
# These are in the environment, which threads share and our workers take from their caller.
_WITHOUT_CONFIG = "INFERENCE_ASSETS_WITHOUT_CONFIG"
_KEEPS_EVIDENCE = "INFERENCE_ASSETS_KEEPS_EVIDENCE"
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


class WithdrawnError(DataError):
    """A run would publish predictions that a person has withdrawn."""


class ModelError(InferenceError):
    """A model cannot be found, loaded or scored."""


class PredictError(ModelError):
    """A model failed on a batch, perhaps because of only some of its rows."""


class ThrottledError(ModelError):
    """The service behind a model kept refusing calls."""


class SetupError(InferenceError):
    """The machine lacks something that Spark or a model needs."""


def without_config() -> AbstractContextManager[None]:
    """Let remedies name the arguments of `score`, and not the keys of a config."""
    return _variable_set(_WITHOUT_CONFIG)


def keeping_evidence() -> AbstractContextManager[None]:
    """Let no remedy advise a step that replaces the predictions which are being looked into."""
    return _variable_set(_KEEPS_EVIDENCE)


def overwriting(remedy: str, otherwise: str = "") -> str:
    """Give a remedy that replaces a date's rows, pins or predictions, unless they are evidence."""
    return otherwise if _KEEPS_EVIDENCE in os.environ else remedy


@contextmanager
def _variable_set(name: str) -> Iterator[None]:
    os.environ[name] = "1"
    try:
        yield
    finally:
        os.environ.pop(name, None)


def setting(key: str, argument: str) -> str:
    """Name a setting in a remedy as this user would give it."""
    return argument if _WITHOUT_CONFIG in os.environ else key


def source_setting(key: str = "") -> str:
    return setting(f"features.source.{key}".rstrip("."), "INPUT")


def source_option(name: str = "") -> str:
    return setting(f"features.source.options.{name}".rstrip("."), f"--option {name}".rstrip())


def combine_setting(how: str) -> str:
    return setting(f"`combine: {how}`", f"--combine {how}")


def timezone_setting(zone: str = "") -> str:
    key = f"`features.timezone: {zone}`" if zone else "`features.timezone`"
    return setting(key, f"--timezone {zone}".rstrip())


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
