"""The base of every section of the config."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    ValidationInfo,
    model_serializer,
    model_validator,
)

from inference_assets.config.limits import MOST_COLUMNS
from inference_assets.errors import did_you_mean, some_of


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = cls._keys()
        for key in given:
            if key not in known:
                raise ValueError(f"unknown key {key!r}.{cls._remedy_for(str(key))}")
        return {key: value for key, value in given.items() if value is not None}

    @classmethod
    def _keys(cls) -> dict[str, Any]:
        return {field.alias or name: field.annotation for name, field in cls.model_fields.items()}

    @classmethod
    def _remedy_for(cls, key: str) -> str:
        for name, kind in cls._keys().items():
            if isinstance(kind, type) and issubclass(kind, Section) and key in kind._keys():
                return f" Put it under `{name}`."
        return did_you_mean(key, cls._keys()) or f" Use {some_of(cls._keys(), 20)}."


class AliasedSection(Section):
    """Dumped with the keys that it is read with, which pydantic 2.10 has no setting for."""

    @model_serializer(mode="wrap")
    def _with_aliases(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        aliases = {name: field.alias for name, field in type(self).model_fields.items()}
        return {aliases.get(key) or key: value for key, value in dump(self).items()}


def beside_config(location: str, info: ValidationInfo) -> str:
    """Make a path absolute, from the config's folder. A URI stays as it is."""
    if ":/" in location or not info.context:
        return location
    try:
        return str((info.context["folder"] / Path(location).expanduser()).resolve())
    except (OSError, RuntimeError, ValueError) as error:
        raise ValueError(f"{location!r} is no usable path ({error}). Correct it.") from error


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _as_names(value: Any) -> Any:
    if len(names := as_list(value)) > MOST_COLUMNS:
        raise ValueError(f"{len(names):,} columns, and the limit is {MOST_COLUMNS:,}. List fewer.")
    return names


Text = Annotated[str, StringConstraints(min_length=1)]
Names = Annotated[tuple[Text, ...], BeforeValidator(_as_names)]
Location = Annotated[Text, AfterValidator(beside_config)]
