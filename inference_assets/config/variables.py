"""Fill `${NAME}` and `${NAME:-default}` from the environment, in the keys that take them."""

import os
import re
from typing import Any

from inference_assets.config.secrets import refuse_secret_params
from inference_assets.errors import ConfigError

_SOURCE = r"(features|labels)/source/(tables/[^/]*/)?(path|table|sql|dates_sql|options/(?i:url))"
_MEMBER = r"products/[^/]*/(ensemble|challengers/[^/]*)/(members/\d+|replace/[^/]*)"
_PARAM = re.compile(rf"{_MEMBER}/params/.*", re.DOTALL)
_TAKES_VARIABLES = re.compile(
    rf"(storage|state_dir|mlflow|compute|clusters)(/.*)?|quality/experiment|{_SOURCE}"
    rf"|{_MEMBER}(/model)?|{_PARAM.pattern}",
    re.DOTALL,
)
# Spark and the shell have other forms of their own, such as ${env:NAME}.
_HAS_OTHER_FORMS = re.compile(r"(compute|clusters)/.*(spark_config|new_cluster)/.*", re.DOTALL)
_VARIABLE = re.compile(r"\$\$\{|\$\{(?:(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^{}]*))?\})?")


def with_variables(value: Any, keys: tuple[str, ...] = ()) -> Any:
    if isinstance(value, dict):
        return {k: with_variables(v, (*keys, str(k))) for k, v in value.items()}
    if isinstance(value, list):
        return [with_variables(v, (*keys, str(at))) for at, v in enumerate(value)]
    if not (isinstance(value, str) and "${" in value):
        return value
    path, key = "/".join(each.replace("/", "_") for each in keys), ".".join(keys)
    if not _TAKES_VARIABLES.fullmatch(path):
        return value
    if _PARAM.fullmatch(path):  # Only here is the variable's name known, which may tell a secret.
        names = [found["name"] for found in _VARIABLE.finditer(value) if found["name"]]
        refuse_secret_params(key, {name: os.environ.get(name) for name in names})
    is_strict = not _HAS_OTHER_FORMS.fullmatch(path)
    return _VARIABLE.sub(lambda found: _filled(found, key, is_strict), value)


def _filled(found: re.Match[str], key: str, is_strict: bool) -> str:
    name, default = found.group("name", "default")
    if name is None:
        if is_strict and found[0] == "${":
            raise ConfigError(
                f"{key} has a ${{ that starts no variable. Write ${{NAME}}, ${{NAME:-default}}, "
                "or $${ for the text itself."
            )
        return "${"
    if (text := os.environ.get(name) or default) is None:
        raise ConfigError(
            f"{key} needs the environment variable {name}, which is not set or is empty. Set it, "
            f"give a default with ${{{name}:-default}}, or write $${{ for the text itself."
        )
    return text
