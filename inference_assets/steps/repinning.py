"""Keep a date's versions through a change of the config, and say which versions did change."""

from collections.abc import Iterator

from inference_assets.config.ensemble import EnsembleConfig, Member
from inference_assets.config.member_uri import REGISTERED
from inference_assets.config.params import with_params
from inference_assets.lake.pins import Pin
from inference_assets.models.registry.manifest import Manifest, PinnedModel
from inference_assets.models.registry.patterns import NamePattern

_VERSION_FIELDS = {"uri", "version", "content_id"}


def with_pinned_versions(now: Manifest, pin: Pin, declared: EnsembleConfig) -> Manifest:
    """Give each member whose `model` has not changed the versions that the date has pinned.

    `now` is what the members name in the registry today. A member that has not changed at all
    does not gain the models that were registered since, either.
    """
    before = pin.members if pin.members is not None else _presumed_members(now, pin, declared)
    uris, kept = {member.model for member in before}, list[PinnedModel]()
    for model in now.models:
        own = [member for member in declared.members if _names(member, model)]
        if not own or any(member.model not in uris for member in own):
            kept.append(model)
        elif pinned := _counterpart(model, pin.manifest):
            kept.append(model.model_copy(update=pinned.model_dump(include=_VERSION_FIELDS)))
        elif any(each.name == model.name for each in pin.manifest.models):
            kept.append(model)  # It is pinned at several versions, and so is not a new model.
        elif not all(member in before and _has_models(member, pin.manifest) for member in own):
            kept.append(model)
    return now.model_copy(update={"models": tuple(kept)}) if kept else now


def version_changes(pinned: Manifest, now: Manifest) -> Iterator[tuple[str, str, str]]:
    """Yield each model that differs, with its versions and their params in both."""
    before, after = _versions(pinned), _versions(now)
    for name in sorted(before.keys() | after.keys()):
        old, new = before.get(name, {}), after.get(name, {})
        if old != new:
            was, named = (", ".join(each.values()) or "none" for each in (old, new))
            yield name, was, named


def _versions(manifest: Manifest) -> dict[str, dict[str, str]]:
    versions: dict[str, dict[str, str]] = {}
    for model in manifest.models:
        key = with_params(model.content_id, model.params)
        shown = with_params(model.version or model.uri, model.params)
        versions.setdefault(model.name, {})[key] = shown
    return versions


def _names(member: Member, model: PinnedModel) -> bool:
    if member.output != model.output:
        return False
    parts = REGISTERED.fullmatch(member.model)
    if not (parts and model.version):
        return member.model == model.name
    # Unity Catalog gives its names in lower case.
    fits = any(NamePattern(parts["name"], lower).fits(model.name) for lower in (False, True))
    return fits and parts["version"] in (None, model.version)


def _has_models(member: Member, manifest: Manifest) -> bool:
    return any(_names(member, model) for model in manifest.models)


def _counterpart(model: PinnedModel, manifest: Manifest) -> PinnedModel | None:
    """One name can be pinned at two versions, for different outputs, rows or params."""
    namesakes = [each for each in manifest.models if each.name == model.name]
    alike = [each for each in namesakes if (each.output, each.when) == (model.output, model.when)]
    candidates = [each for each in alike if each.params == model.params] or alike or namesakes
    return candidates[0] if len({each.content_id for each in candidates}) == 1 else None


def _presumed_members(now: Manifest, pin: Pin, declared: EnsembleConfig) -> tuple[Member, ...]:
    """Some stored pins lack their members. If only versions differ, a `model` is what changed."""

    def settings(manifest: Manifest) -> object:
        return manifest.model_dump(exclude={"models": {"__all__": _VERSION_FIELDS}})

    if settings(now) == settings(pin.manifest):
        return ()
    is_fixed = [(p := REGISTERED.fullmatch(m.model)) and p["version"] for m in declared.members]
    pairs = zip(declared.members, is_fixed, strict=True)
    return tuple(member for member, has_a_version in pairs if not has_a_version)
