"""A reader's options, of which the secret ones come from the environment."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from inference_assets.config.features import Features, Source
from inference_assets.errors import ConfigError

_PASSWORD_IN_URL = re.compile(r"(?i)\b(?:password|pwd)=([^;&]+)")


def reader_options(source: Source, defaults: Mapping[str, str]) -> dict[str, str]:
    """Spark ignores the case of their names, so the user's replace a default in any case."""
    given = dict(source.options)
    for option, variable in source.options_from_env.items():
        if variable not in os.environ:
            raise ConfigError(
                f"features.source.options_from_env.{option} names the environment variable "
                f"{variable}, which is not set. Set it where the step runs."
            )
        given[option] = os.environ[variable]
    known = {name.casefold(): name for name in defaults}
    return {**defaults, **{known.get(name.casefold(), name): given[name] for name in given}}


def passwords_in_config(source: Source) -> list[str]:
    named = [value for name, value in source.options.items() if name.casefold() == "password"]
    return named + _PASSWORD_IN_URL.findall(";".join(source.options.values()))


def read_query(path: Path, key: str = "sql") -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise ConfigError(
            f"{path} cannot be read: {error}. features.source.{key} must name a UTF-8 file."
        ) from error


def with_option(features: Features, name: str, value: str) -> Features:
    """The user's own setting wins."""
    source = features.source
    if name.casefold() not in map(str.casefold, source.options):
        source = source.model_copy(update={"options": source.options | {name: value}})
    return features.model_copy(update={"source": source})
