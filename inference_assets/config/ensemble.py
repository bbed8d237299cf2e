"""An ensemble as the user declares it, before any registry is asked."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    field_validator,
    model_validator,
)

from inference_assets.config.image import Image
from inference_assets.config.limits import MOST_MODELS, MOST_WILDCARDS
from inference_assets.config.member_uri import WILDCARD, check_uri
from inference_assets.config.params import Params
from inference_assets.config.section import Names, Section, Text, as_list
from inference_assets.digest import digest

Combine = Literal["mean", "sum", "median", "vote", "none"]
Predict = Literal["probability", "label"]
Inputs = Annotated[
    Annotated[Names, Tag("<list>")] | Annotated[dict[Text, Text], Tag("<map>")],
    Discriminator(lambda given: "<map>" if isinstance(given, dict) else "<list>"),
]


def _as_texts(value: Any) -> list[str | None]:
    items = as_list(value)
    if not items or any(isinstance(item, dict | list | tuple) for item in items):
        raise ValueError("expected the rows' values. Write one value, a list of them, or null.")
    return [None if item is None else str(item) for item in items]


Values = Annotated[tuple[str | None, ...], BeforeValidator(_as_texts)]
When = Annotated[
    Annotated[dict[Text, Values], Tag("<map>")] | Annotated[Literal["otherwise"], Tag("<word>")],
    Discriminator(lambda given: "<word>" if isinstance(given, str) else "<map>"),
]


class Member(Section):
    model: Annotated[Text, AfterValidator(check_uri)]
    when: When = {}
    weight: float | None = Field(default=None, allow_inf_nan=False)
    inputs: Inputs | None = None
    image: Image | None = None
    predict: Predict | None = None
    output: Text | None = None
    exclude: Names = ()
    params: Params = {}
    reuse: bool = False

    @property
    def condition(self) -> dict[str, tuple[str | None, ...]]:
        return {} if isinstance(self.when, str) else self.when

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if self.output and not re.fullmatch(r"\w+", self.output):
            raise ValueError(f"output: {self.output!r}. Use only letters, digits and _, as in p10.")
        if self.exclude and not WILDCARD.search(self.model):
            raise ValueError("exclude narrows a name with * or {Column}, and this has none.")
        for name in self.exclude:
            if re.search(r"^models:|[@{]", name) or name.count("*") > MOST_WILDCARDS:
                raise ValueError(f"exclude: {name!r}. Write a model's bare name, such as old_*.")
        return self

    @model_validator(mode="before")
    @classmethod
    def _accept_a_bare_uri(cls, given: Any) -> Any:
        return {"model": given} if isinstance(given, str) else given


class EnsembleConfig(Section):
    combine: Combine = "mean"
    members: tuple[Member, ...]
    std: bool = False

    @field_validator("members", mode="before")
    @classmethod
    def _check_count(cls, given: Any) -> Any:
        if isinstance(given, list | tuple) and len(given) > MOST_MODELS:
            raise ValueError(
                f"{len(given):,} members, and the limit is {MOST_MODELS:,}. List fewer, or "
                "divide the rows among more products."
            )
        return given

    @model_validator(mode="after")
    def _check_members(self) -> Self:
        if not self.members:
            raise ValueError("members is empty. List at least one model.")
        weights = [member.weight for member in self.members if member.weight is not None]
        if weights and self.combine == "median":
            raise ValueError("a median has no weights. Remove them, or combine with mean or sum.")
        if weights and self.combine == "none":
            raise ValueError("`combine: none` has no weights. Remove them, or use mean or sum.")
        if self.combine in ("mean", "vote") and any(weight <= 0 for weight in weights):
            raise ValueError(
                f"the weights of a {self.combine} must be above zero. Change them, or use sum."
            )
        return self

    @model_validator(mode="after")
    def _check_outputs(self) -> Self:
        names = {member.output for member in self.members}
        if None in names and len(names) > 1:
            nameless = next(member.model for member in self.members if not member.output)
            raise ValueError(f"{nameless} has no `output`, and other members do. Give it one.")
        if len({str(name).casefold() for name in names}) < len(names):
            raise ValueError("two outputs differ only in case. Spell them alike, or rename one.")
        return self

    @property
    def id(self) -> str:
        """Defaults are left out, so a key added in a later release unpins no date.

        So is `std`, which changes neither the models nor their predictions.
        """
        return digest(self.model_dump(mode="json", exclude={"std"}, exclude_defaults=True))
