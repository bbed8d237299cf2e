"""A challenger that is written as the champion with some of its models replaced."""

from typing import Annotated, Any, ClassVar

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from inference_assets.config.ensemble import EnsembleConfig, Inputs, Predict, When
from inference_assets.config.image import Image
from inference_assets.config.member_uri import WILDCARD, check_uri
from inference_assets.config.params import Params
from inference_assets.config.section import Section, Text
from inference_assets.digest import digest
from inference_assets.errors import did_you_mean


class Replacement(Section):
    """The model that takes another's place. A field that is None stays as the old model has it."""

    model: Text
    when: When | None = None
    weight: float | None = Field(default=None, allow_inf_nan=False)
    inputs: Inputs | None = None
    image: Image | None = None
    predict: Predict | None = None
    output: Text | None = None
    params: Params | None = None
    reuse: bool | None = None

    @field_validator("model")
    @classmethod
    def _check_model(cls, uri: str) -> str:
        if WILDCARD.search(uri):
            raise ValueError(
                f"{uri!r} is a pattern, and one model is replaced by one model. Name each in "
                "full, or give the challenger `members` in place of `replace`."
            )
        return check_uri(uri)

    @model_validator(mode="before")
    @classmethod
    def _accept_a_bare_uri(cls, given: Any) -> Any:
        return {"model": given} if isinstance(given, str) else given


class Replacing(Section):
    # The keys are the names of the champion's models, or the URIs of those without a name.
    replace: dict[Text, Replacement]
    # Only a champion publishes its members' spread.
    std: ClassVar[bool] = False

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict) or "replace" not in given:
            return given
        for key in filter(given.__contains__, ("members", "combine")):
            raise ValueError(
                f"`replace` takes the champion's members and `combine`, so `{key}` cannot stand "
                "beside it. Remove one of the two."
            )
        if not given["replace"]:
            raise ValueError(
                "`replace` is empty, so this would be the champion. Name a model to replace, as "
                'in {demand_07: "models:/demand_07@challenger"}.'
            )
        return given

    def id_beside(self, champion_id: str) -> str:
        """It changes with the champion's pinned models, since it takes the others from them."""
        replaced = self.model_dump(mode="json", exclude_defaults=True)["replace"]
        return digest(sorted(replaced.items()), champion_id)


def _form_of(given: Any) -> str:
    """A misspelt `replace` goes to its own form too, whose error then suggests the word."""
    keys = given if isinstance(given, dict) else ()
    is_meant = any(did_you_mean(str(key), ["replace"]) for key in keys)
    return "<replace>" if is_meant or isinstance(given, Replacing) else "<members>"


Challenger = Annotated[
    Annotated[EnsembleConfig, Tag("<members>")] | Annotated[Replacing, Tag("<replace>")],
    Discriminator(_form_of),
]
