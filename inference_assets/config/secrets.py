"""Know the secrets of a config and of the environment, and mask them in text."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeVar
from urllib.parse import quote, unquote

from inference_assets.errors import MASK, ConfigError, without_logins

if TYPE_CHECKING:
    from inference_assets.config.schema import Config

T = TypeVar("T")

# The names of options, Spark settings and environment variables that hold a secret.
_SECRET_NAME = re.compile(
    r"(?i)password|passwd|passphrase|[._-]pwd$|secret|token(?!iz|s)|authorization|credentials$"
    r"|connection[._-]?string|(access|account|api|private|master|sas|encryption)[._-]?key"
)
# Names such as these only say where a secret is, or how it is used.
_ABOUT_A_SECRET = re.compile(r"(?i)(enabled|provider|type|endpoint|file|path|url|dir|scope)$")
# A password may hold any character, and a port is followed by a path.
_SECRETS_IN_A_VALUE = re.compile(
    r"(?i)://[^/:@\s]*:(?!\d+(?:[/;?]|$))(\S+)@|:thin:[^/@\s]+/(\S+)@"
    r"|\bhttps?://([^/:@\s]{16,}):?@"  # A token may stand in the place of the user's name.
    r"|\b(?:password|pwd|token|secret|sig|account_?key|api_?key)=([^;&\s]+)"
)
# A parser cuts a password that is not escaped at these, and its error then quotes one piece.
_ENDS_OF_A_URLS_PARTS = re.compile(r"[/?#@:]")
_SHORTEST_PIECE = 4
# A shorter secret is masked only as a whole word. Otherwise it would blot out other words.
_SHORTEST_WITHIN_WORDS = 8
# Language models have params such as `eos_token` and `token_limit`, whose values are not like this.
_LIKE_A_TOKEN = re.compile(r"(?i)(bearer )?[\w.~+/=:-]{16,}")


class Secrets:
    def __init__(self, values: Iterable[str]) -> None:
        spellings = {
            spelling
            for value in values
            for spelling in (value, unquote(value), quote(value, safe=""), json.dumps(value)[1:-1])
            if spelling.strip()
        }
        ways = [
            re.escape(each)
            if len(each) >= _SHORTEST_WITHIN_WORDS
            else rf"(?<![A-Za-z0-9]){re.escape(each)}(?![A-Za-z0-9])"
            for each in sorted(spellings, key=len, reverse=True)
        ]
        self._pattern = re.compile("|".join(ways)) if ways else None

    @classmethod
    def of(cls, config: "Config | None" = None) -> Self:
        """Without a config, only the environment's variables are known, by their names."""
        found = [
            secret
            for name, value in os.environ.items()
            for secret in _secrets_in(name, value)
            # A variable of some other program must not mask a word such as "true" or "1".
            if len(secret) >= _SHORTEST_WITHIN_WORDS or name.startswith("MLFLOW_")
        ]
        if config is None:
            return cls(found)
        variables = [*getattr(config.compute, "secrets", ())]
        for source in config.inputs.values():
            variables += source.options_from_env.values()
            found += _secrets_in("", source.options) + _secrets_in("", source.path)
        for value in filter(None, map(os.environ.get, variables)):
            found += [value, *_secrets_in("", value)]
        settings = config.model_dump(include={"storage", "mlflow", "compute", "clusters"})
        settings["compute"].pop("secrets", None)  # These are the places of secrets.
        return cls(found + _secrets_in("", settings))

    def mask(self, value: T) -> T:
        """Mask a text, or each text within lists and mappings."""
        masked: Any = value
        if isinstance(value, str):
            masked = without_logins(self._pattern.sub(MASK, value) if self._pattern else value)
        elif isinstance(value, list):
            masked = list(map(self.mask, value))
        elif isinstance(value, dict):
            masked = {name: self.mask(each) for name, each in value.items()}
        return masked


def secret_settings(settings: Mapping[str, T]) -> dict[str, T]:
    """Pick the settings that hold a secret. Dagster stores a resource's settings with each run."""
    return {name: value for name, value in settings.items() if _secrets_in(name, value)}


def public_settings(settings: Mapping[str, T]) -> dict[str, T]:
    return {name: value for name, value in settings.items() if not _secrets_in(name, value)}


def refuse_secret_params(owner: str, params: Mapping[str, object]) -> None:
    for name, value in params.items():
        if _is_secret_param(name, value):
            raise ConfigError(
                f"{name!r} of {owner} holds a secret, and params are stored in the pin. Remove "
                "it, and let the model read it from an environment variable."
            )


def _is_secret_param(name: str, value: object) -> bool:
    """Tell by its name, by its form, and by the environment's own secrets."""
    if isinstance(value, Mapping):
        return any(_is_secret_param(str(key), inner) for key, inner in value.items())
    if isinstance(value, list | tuple):
        return any(_is_secret_param(name, inner) for inner in value)
    is_a_word = "token" in name.lower() and not _LIKE_A_TOKEN.fullmatch(str(value))
    return bool(_secrets_in("" if is_a_word else name, value)) or Secrets.of().mask(value) != value


def _secrets_in(name: str, value: object) -> list[str]:
    return list(_walk(name, value))


def _walk(name: str, value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        for inner_name, inner in value.items():
            yield from _walk(str(inner_name), inner)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _walk(name, inner)
    elif isinstance(value, str) and value.lower() not in ("", "true", "false"):
        if value.startswith("{{secrets/"):  # Databricks fills this in on the cluster.
            return
        if _SECRET_NAME.search(name) and not _ABOUT_A_SECRET.search(name):
            yield value
        for password, *others in _SECRETS_IN_A_VALUE.findall(value):
            yield from filter(None, [password, *others])
            pieces = _ENDS_OF_A_URLS_PARTS.split(password)
            yield from (piece for piece in pieces if len(piece) >= _SHORTEST_PIECE)
