"""Resolve members against the MLflow registry."""

import json
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import mlflow
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from inference_assets.config.ensemble import EnsembleConfig, Member
from inference_assets.config.limits import MOST_MODELS
from inference_assets.config.member_uri import REGISTERED, UNREGISTERED, WILDCARD
from inference_assets.config.secrets import refuse_secret_params
from inference_assets.digest import digest
from inference_assets.errors import ConfigError, ModelError, did_you_mean, first_line
from inference_assets.models.registry.manifest import (
    Manifest,
    PinnedModel,
    in_lower_case,
    refuse_double_use,
)
from inference_assets.models.registry.patterns import NamePattern
from inference_assets.models.registry.runs import pin_run_model

_REQUESTS_AT_ONCE = 8


def _registered(member: Member) -> re.Match[str] | None:
    return None if UNREGISTERED.fullmatch(member.model) else REGISTERED.fullmatch(member.model)


def _other_remedy(member: Member, name: str) -> str:
    if not WILDCARD.search(member.model):
        return "change the member"
    return f"leave the model out with `exclude: [{json.dumps(name, ensure_ascii=False)}]`"


def content_id_of(model: ModelVersion) -> str:
    return digest(model.name, str(model.version), model.source, model.creation_timestamp)


class Registry:
    """MLflow's current registry, which is asked each question once however many ensembles ask."""

    def __init__(self) -> None:
        self._versions: dict[tuple[str | None, ...], ModelVersion] = {}

    @cached_property
    def _client(self) -> mlflow.MlflowClient:
        return mlflow.MlflowClient()

    @cached_property
    def _is_unity_catalog(self) -> bool:
        return bool(mlflow.get_registry_uri().startswith(("databricks-uc", "uc:")))

    def pin(self, ensemble: EnsembleConfig) -> Manifest:
        """Resolve every member to the exact versions that it names now."""
        models = self.models_of(ensemble.members)
        patterns = (parts["name"] for parts in map(_registered, ensemble.members) if parts)
        named = {column for name in patterns for column in NamePattern(name).columns}
        caseless = sorted(named) if self._is_unity_catalog else []
        models = tuple(
            m.model_copy(update={"when": in_lower_case(m.when, caseless)}) for m in models
        )
        manifest = Manifest(combine=ensemble.combine, models=models, caseless=tuple(caseless))
        refuse_double_use(manifest)
        return manifest

    def models_of(self, members: Iterable[Member]) -> tuple[PinnedModel, ...]:
        try:
            _ = self._client  # before the threads would each make one
            matches = self._match_all(members)
            with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
                return tuple(threads.map(lambda match: self._resolve(*match), matches))
        except MlflowException as error:
            raise ModelError(
                f"The model registry did not answer: {first_line(error)} "
                "Check MLflow's tracking_uri and registry_uri, and your credentials."
            ) from error

    @cached_property
    def _names(self) -> list[str]:
        # Unity Catalog refuses filters, so names are matched on our side.
        names: list[str] = []
        # The client would add a filter for prompts, to which a server before 2.21 answers nothing.
        store, token = self._client._get_registry_client().store, None
        while True:
            page = store.search_registered_models(None, 1000, None, token)
            names += [model.name for model in page]
            if not (token := page.token):
                return sorted(names)

    def _match_all(self, members: Iterable[Member]) -> list[tuple[Member, str, dict[str, str]]]:
        """Names only, so that too many are refused before each costs a request."""
        matches = []
        for member in members:
            refuse_secret_params(member.model, member.params)
            matches += [(member, name, keys) for name, keys in self._matches(member).items()]
            if len(matches) > MOST_MODELS:
                raise ConfigError(
                    f"With {member.model!r}, the members match {len(matches):,} models, and an "
                    f"ensemble's limit is {MOST_MODELS:,}. Narrow their names."
                )
        return matches

    def _resolve(self, member: Member, name: str, keys: dict[str, str]) -> PinnedModel:
        uri, version, content_id = name, None, digest(name)
        if parts := _registered(member):
            wanted = (name, *parts.group("alias", "version", "stage"))
            if (found := self._versions.get(wanted)) is None:
                found = self._versions[wanted] = self._version(member, *wanted)
            version, content_id = str(found.version), content_id_of(found)
            uri = f"models:/{name}/{version}"
        elif name.startswith("runs:/"):
            uri, content_id = pin_run_model(self._client, name)
        return PinnedModel(
            uri=uri,
            name=name,
            version=version,
            content_id=content_id,
            weight=1.0 if member.weight is None else member.weight,
            when=member.condition | {column: (value,) for column, value in keys.items()},
            inputs=None if member.inputs == {} else member.inputs,
            image=member.image,
            predict=member.predict,
            output=member.output,
            otherwise=member.when == "otherwise",
            params=member.params,
            reuse=member.reuse,
        )

    def _matches(self, member: Member) -> dict[str, dict[str, str]]:
        if not (parts := _registered(member)):
            return {member.model: {}}
        if (pattern := NamePattern(parts["name"], self._is_unity_catalog)).is_exact:
            return {pattern.text: {}}
        excluded = [NamePattern(name, self._is_unity_catalog) for name in member.exclude]
        when = in_lower_case(member.condition, pattern.columns if self._is_unity_catalog else ())
        names = self._names
        if excluded:
            names = [name for name in names if not any(each.fits(name) for each in excluded)]
        matches = {
            name: keys
            for name, keys in pattern.matches(names)
            if all(value in when.get(column, (value,)) for column, value in keys.items())
        }
        if not matches and excluded and any(map(pattern.fits, self._names)):
            raise ModelError(f"`exclude` leaves {member.model!r} no model. Exclude fewer names.")
        if not matches:
            raise self._matches_nothing(member, pattern.text)
        return matches

    def _version(
        self, member: Member, name: str, alias: str | None, version: str | None, stage: str | None
    ) -> ModelVersion:
        try:
            if stage:
                return self._newest_in(member, name, stage)
            if alias:
                return self._client.get_model_version_by_alias(name, alias)
            return self._client.get_model_version(name, str(version))
        except MlflowException as error:
            if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                raise
            if name not in self._names:
                raise self._matches_nothing(member, name) from error
            lack = f"alias {alias!r}" if alias else f"version {version or stage}"
            near = did_you_mean(alias or "", self._client.get_registered_model(name).aliases)
            raise ModelError(
                f"The model {name!r}, matched by {member.model!r}, has no {lack}.{near} "
                f"Add it in the registry, or {_other_remedy(member, name)}."
            ) from error

    def _newest_in(self, member: Member, name: str, stage: str) -> ModelVersion:
        if self._is_unity_catalog:
            raise ModelError(
                f"{member.model!r} names a stage, and Unity Catalog has none. Give the version an "
                "alias, and write models:/NAME@ALIAS."
            )
        stages = None if stage.lower() == "latest" else [stage]
        # The client's own method only adds a notice, for each model, that stages are deprecated.
        if not (found := self._client._get_registry_client().get_latest_versions(name, stages)):
            raise ModelError(
                f"The model {name!r}, matched by {member.model!r}, has no version in the stage "
                f"{stage!r}. Move one there in the registry, or {_other_remedy(member, name)}."
            )
        return max(found, key=lambda each: int(each.version))

    def _matches_nothing(self, member: Member, name: str) -> ModelError:
        return ModelError(
            f"{member.model!r} matches none of the {len(self._names):,} registered models."
            f"{did_you_mean(name, self._names)} Correct the name, register the model, or check "
            "MLflow's tracking_uri and registry_uri."
        )
