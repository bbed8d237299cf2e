"""The products' models on a date: those that are pinned, and those that the members name now."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from inference_assets.config.databricks import Databricks
from inference_assets.config.ensemble import EnsembleConfig, Member
from inference_assets.config.replacing import Replacing
from inference_assets.config.schema import Config
from inference_assets.errors import ConfigError, ModelError, some_of
from inference_assets.lake.pins import Owner, Pin, pinned_dates, pins_on
from inference_assets.models.bundle.store import BundleStore
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.registry.apart import Resolver
from inference_assets.models.registry.manifest import Manifest, PinnedModel
from inference_assets.models.registry.replacing import (
    members_beside,
    models_by_uri,
    with_replacements,
)
from inference_assets.steps.engine import Engine
from inference_assets.steps.repinning import with_pinned_versions


class Ensembles:
    """Without a `challenger`, a method is about the product's champion."""

    def __init__(self, engine: Engine, config: Config, date: dt.date) -> None:
        self.config, self.date, self.table = config, date, engine.storage(config).ensembles
        volume = config.compute.volume if isinstance(config.compute, Databricks) else None
        shared = Path(volume, "models") if volume else None
        self.store = BundleStore(Path(config.state_dir), config.mlflow, shared)

    @cached_property
    def pins(self) -> dict[Owner, list[Pin]]:
        return pins_on(self.table, self.date)

    def last_pin(self, product: str, challenger: str | None = None) -> Pin | None:
        return next(reversed(self.pins.get(Owner(product, challenger), [])), None)

    def pinned(self, product: str, challenger: str | None = None) -> Manifest | None:
        """Return None if there is no pin, or the members have changed in the config since.

        Those of a challenger with `replace` also change when the champion's pin does.
        """
        pin = self.last_pin(product, challenger)
        is_current = pin and pin.config_id == self._config_id(product, challenger)
        return pin.manifest if pin and is_current else None

    def _config_id(self, product: str, challenger: str | None) -> str:
        declared = self.config.products[product].declared(challenger)
        if isinstance(declared, Replacing):
            return declared.id_beside(self.in_force(product).id)
        return declared.id

    def resolved(self, product: str, challenger: str | None = None) -> Manifest:
        """What the members name now. A date that is pinned never gets here, or imports MLflow."""
        declared = self.config.products[product].declared(challenger)
        if isinstance(declared, Replacing):
            return self._replaced(product, declared, {})
        return self._resolver.pin(declared)

    def _replaced(
        self, product: str, declared: Replacing, kept: Mapping[str, PinnedModel]
    ) -> Manifest:
        """Only the replacements are resolved, and not those that `kept` has by their URI."""

        def resolve(uri: str) -> PinnedModel:
            alone = EnsembleConfig(members=(Member(model=uri),))
            return kept.get(uri) or self._resolver.pin(alone).models[0]

        return with_replacements(self.in_force(product), declared, resolve)

    @cached_property
    def _resolver(self) -> Resolver:
        self.store.expect_models()
        return Resolver(self.config.mlflow)

    def to_pin(self, product: str, challenger: str | None = None) -> Manifest:
        """Resolve the members, and keep the date's versions of those that have not changed."""
        pin = self.last_pin(product, challenger)
        declared = self.config.products[product].declared(challenger)
        if isinstance(declared, Replacing):
            kept = models_by_uri(pin.members or (), pin.manifest) if pin else {}
            return self._replaced(product, declared, kept)
        now = self.resolved(product, challenger)
        return with_pinned_versions(now, pin, declared) if pin else now

    def in_force(self, product: str, challenger: str | None = None) -> Manifest:
        """What a run of the date would use. Nothing is pinned."""
        return self.pinned(product, challenger) or self.to_pin(product, challenger)

    def with_id(self, product: str, ensemble_id: str) -> Manifest:
        """One that was pinned for the product on any date, as its champion or a challenger."""
        own = [pin for owner, pins in self.pins.items() if owner.product == product for pin in pins]
        if found := next((pin for pin in own if pin.manifest.id == ensemble_id), None):
            return found.manifest
        for date in pinned_dates(self.table, product=product, ensemble_id=ensemble_id)[-1:]:
            for pins in pins_on(self.table, date).values():
                for pin in pins:
                    if pin.manifest.id == ensemble_id:
                        return pin.manifest
        known = f" {self.date} has had {some_of({p.manifest.id: 0 for p in own})}." if own else ""
        raise ConfigError(
            f"No ensemble {ensemble_id!r} was ever pinned for {product!r}.{known} Take an "
            f"ensemble_id from {self.table.location}."
        )

    def next_pin(self, owner: Owner, manifest: Manifest, is_rollback: bool = False) -> Pin:
        old, declared = self.last_pin(*owner), self.config.products[owner.product]
        replaced = old.manifest.id if old and is_rollback else None
        number = old.number + 1 if old else 1
        own = declared.declared(owner.challenger)
        if isinstance(own, Replacing):
            members = members_beside(self.in_force(owner.product), own)
        else:
            members = own.members
        return Pin(manifest, self._config_id(*owner), number, replaced, members)

    def put_in_force(self, owner: Owner, pin: Pin) -> None:
        """Use a pin that is about to be stored, so that challengers follow the new champion."""
        self.pins.setdefault(owner, []).append(pin)

    def top_reason_count(self, product: str, ensemble: Ensemble, pin: Pin | None) -> int | None:
        """Refuses a member that has none, unless that would stop a rollback."""
        if (explain := self.config.products[product].explain) is None:
            return None
        try:
            _ = ensemble.explainer
        except ModelError:
            if pin and pin.rolled_back_from:
                return None
            raise
        return explain.top

    def store_for(self, product: str, challenger: str | None = None) -> BundleStore:
        """A challenger's store borrows the models that its champion has packed."""
        if challenger is None:
            return self.store
        pin = self.last_pin(product)
        return replace(self.store, champion=pin.manifest if pin else self.in_force(product))

    def packed(
        self, product: str, manifest: Manifest | None = None, challenger: str | None = None
    ) -> Ensemble:
        manifest = manifest or self.in_force(product, challenger)
        scoring, store = self.config.products[product].scoring, self.store_for(product, challenger)
        ensemble = Ensemble(store.folder(manifest, scoring), threads=1, scoring=scoring)
        ensemble.archive = store.archive(manifest)
        return ensemble
