"""Make a challenger's manifest from the champion's, without resolving the champion's models."""

from collections.abc import Callable, Sequence

from pydantic import ValidationError

from inference_assets.config.ensemble import EnsembleConfig, Member
from inference_assets.config.member_uri import REGISTERED
from inference_assets.config.mistakes import describe_mistakes
from inference_assets.config.replacing import Replacement, Replacing
from inference_assets.config.secrets import refuse_secret_params
from inference_assets.errors import ConfigError, did_you_mean, some_of
from inference_assets.models.registry.manifest import (
    Manifest,
    PinnedModel,
    in_lower_case,
    refuse_double_use,
)

_IDENTITY = {"uri", "name", "version", "content_id"}


def with_replacements(
    champion: Manifest, declared: Replacing, resolve: Callable[[str], PinnedModel]
) -> Manifest:
    """`resolve` pins the one model that a URI names."""
    members_beside(champion, declared)  # This refuses bad settings before the registry is asked.
    models = list(champion.models)
    for position, replacement in _by_position(champion, declared).items():
        refuse_secret_params(replacement.model, replacement.params or {})
        identity = resolve(replacement.model).model_dump(include=_IDENTITY)
        settings = _settings(replacement, champion.caseless)
        models[position] = models[position].model_copy(update=identity | settings)
    manifest = champion.model_copy(update={"models": tuple(models)})
    refuse_double_use(manifest)
    return manifest


def members_beside(champion: Manifest, declared: Replacing) -> tuple[Member, ...]:
    """Return a member for each model, with the replacement's URI or else the champion's pinned one.

    They are held to the rules of any ensemble's weights and outputs.
    """
    members: list[dict[str, object]] = [
        {"model": model.uri, "output": model.output} for model in champion.models
    ]
    for position, replacement in _by_position(champion, declared).items():
        checked = {"model", "weight", "output"}
        members[position] |= replacement.model_dump(include=checked, exclude_none=True)
    try:
        whole = {"combine": champion.combine, "members": members}
        return EnsembleConfig.model_validate(whole).members
    except ValidationError as error:
        mistakes = describe_mistakes(error).strip()
        raise ConfigError(f"`replace` does not fit the champion: {mistakes}") from error


def models_by_uri(members: Sequence[Member], manifest: Manifest) -> dict[str, PinnedModel]:
    """Return what each member's URI was pinned to, if a pin has one member for each model."""
    if len(members) != len(manifest.models):
        return {}
    return {
        member.model: model
        for member, model in zip(members, manifest.models, strict=True)
        if model.name in (member.model, (p := REGISTERED.fullmatch(member.model)) and p["name"])
    }


def _by_position(champion: Manifest, declared: Replacing) -> dict[int, Replacement]:
    """A model that the champion uses several times is replaced in every place."""
    keys: dict[int, str] = {}
    for key in declared.replace:
        positions = [at for at, model in enumerate(champion.models) if _names(key, model)]
        if not positions:
            names = dict.fromkeys(model.name for model in champion.models)
            near = did_you_mean(key, names) or f" Use one of {some_of(names)}."
            raise ConfigError(f"`replace` names {key!r}, which is no model of the champion.{near}")
        for position in positions:
            if (other := keys.setdefault(position, key)) != key:
                raise ConfigError(f"`replace` names one model as {other!r} and {key!r}. Keep one.")
    return {position: declared.replace[key] for position, key in keys.items()}


def _names(key: str, model: PinnedModel) -> bool:
    # Unity Catalog's names have three parts, and no case.
    is_caseless = key.count(".") == 2 and key.lower() == model.name.lower()
    return is_caseless or key in (model.name, model.uri)


def _settings(replacement: Replacement, caseless: tuple[str, ...]) -> dict[str, object]:
    """Return the fields that the replacement sets, as a pinned model holds them."""
    given = {name: value for name, value in replacement if name != "model" and value is not None}
    if (when := replacement.when) is not None:
        given["when"] = {} if isinstance(when, str) else in_lower_case(when, caseless)
        given["otherwise"] = when == "otherwise"
    if replacement.inputs == {}:
        given["inputs"] = None
    return given
