"""The forms that a member's `model` can take."""

import re

from inference_assets.config.limits import MOST_WILDCARDS

REGISTERED = re.compile(
    r"models:/(?P<name>.+?)"
    r"(?:@(?P<alias>[\w-]+)|/(?P<version>\d+)|/(?P<stage>(?i:production|staging|archived|latest)))"
)
# A run's model and a logged model's id are found without the registry.
UNREGISTERED = re.compile(r"runs:/.+|models:/m-[0-9a-f]+")
WILDCARD = re.compile(r"(\*+|\{[^{}]+\})")


def check_uri(uri: str) -> str:
    if not (REGISTERED.fullmatch(uri) or UNREGISTERED.fullmatch(uri)):
        raise ValueError(
            f"{uri!r} does not name a model version.{_suggestion(uri)} "
            "Write models:/NAME@ALIAS, models:/NAME/VERSION or models:/NAME/STAGE."
        )
    if len(WILDCARD.findall(uri)) > MOST_WILDCARDS:
        raise ValueError(
            f"a name can hold {MOST_WILDCARDS} of * and {{Column}}. Spell more of it out."
        )
    return uri


def _suggestion(uri: str) -> str:
    """For a missing or mistyped scheme, a missing alias, or an alias after a slash."""
    name = re.sub(r"^models?:/*", "", uri)
    for guess in (name, re.sub(r"/([A-Za-z]+)$", r"@\1", name), f"{name}@champion"):
        if ":" not in guess and REGISTERED.fullmatch(f"models:/{guess}"):
            return f" Did you mean {f'models:/{guess}'!r}?"
    return ""
