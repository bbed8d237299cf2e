"""A config as Dagster sees it: its names, its partitions and the assets above it."""

import datetime as dt
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import dagster as dg

from inference_assets.compute.deployment import COMPUTE
from inference_assets.compute.resource import ComputeResource
from inference_assets.config.schema import Config
from inference_assets.lake.storage import location_of
from inference_assets.orchestration.calendar import partitions_of
from inference_assets.orchestration.freshness import freshness_policy

SOURCE = "source"


@dataclass(frozen=True)
class Project:
    config: Config
    # The team's own assets that `features` depends on.
    deps: Sequence[Any] = ()
    # Whether only a command's own runs use the definitions, and no UI or daemon.
    is_for_a_command: bool = False

    @cached_property
    def partitions(self) -> dg.TimeWindowPartitionsDefinition:
        """An upstream asset's, if they differ only in the last one, so that a job can hold both."""
        own = partitions_of(self.config)
        for dep in self.deps:
            theirs = getattr(dep, "partitions_def", None)
            if isinstance(theirs, dg.TimeWindowPartitionsDefinition) and all(
                getattr(theirs, name) == getattr(own, name)
                for name in ("start", "end", "cron_schedule", "fmt", "timezone")
            ):
                return theirs
        return own

    @cached_property
    def freshness_policy(self) -> dg.FreshnessPolicy | None:
        """When the predictions are due. Only the daemon evaluates it, and it is slow to build."""
        return None if self.is_for_a_command else freshness_policy(self.config)

    @property
    def compute_key(self) -> str:
        return self.config.scoped(COMPUTE)

    def compute(self, context: Any) -> ComputeResource:
        return getattr(context.resources, self.compute_key)

    def key(self, name: str) -> dg.AssetKey:
        return dg.AssetKey([*self.config.key_prefix, name])

    def group(self, name: str) -> str:
        """Among a team's own groups, a config is easier to see as one."""
        return "_".join(self.config.key_prefix).replace("-", "_") or name

    def selection(self, names: Iterable[str]) -> dg.AssetSelection:
        return dg.AssetSelection.assets(*map(self.key, names))

    def has_date(self, date: dt.date) -> bool:
        return self.partitions.has_partition_key(date.isoformat())

    def location(self, table: str) -> dict[str, str]:
        """As an asset's metadata."""
        place, is_path = location_of(self.config, table), isinstance(self.config.storage, str)
        return {"table": place, "dagster/uri" if is_path else "dagster/table_name": place}

    def asset(
        self,
        name: str,
        group: str,
        after: Iterable[str] = (),
        checks: Mapping[str, str] = {},
        blocking: Iterable[str] = (),
        **options: Any,
    ) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
        """`after` names our own assets above it, and `checks` maps names to descriptions."""
        # No backfill policy: with one, even a single date comes as a range, and checks lose it.
        return dg.asset(
            key=self.key(name),
            deps=[*map(self.key, after), *options.pop("deps", ())],
            group_name=self.group(group),
            partitions_def=self.partitions,
            check_specs=self.check_specs(name, checks, blocking),
            **self.step_options,
            **options,
        )

    def spec(self, name: str, group: str, after: Iterable[str], **options: Any) -> dg.AssetSpec:
        """The same as `asset`, for one that may share its step with others."""
        return dg.AssetSpec(
            key=self.key(name),
            deps=list(map(self.key, after)),
            group_name=self.group(group),
            partitions_def=self.partitions,
            **options,
        )

    def check_specs(
        self, name: str, checks: Mapping[str, str], blocking: Iterable[str] = ()
    ) -> list[dg.AssetCheckSpec]:
        with warnings.catch_warnings():
            # Dagster marks this as unfinished. A check is of no use here without its date.
            warnings.filterwarnings("ignore", ".*partitions_def", dg.PreviewWarning)
            about: dict[str, Any] = {"asset": self.key(name), "partitions_def": self.partitions}
            return [
                dg.AssetCheckSpec(check, description=text, blocking=check in blocking, **about)
                for check, text in checks.items()
            ]

    @property
    def step_options(self) -> dict[str, Any]:
        pool = self.config.scoped("inference") if self.config.key_prefix else None
        return {"required_resource_keys": {self.compute_key}, "pool": pool}


@dataclass(frozen=True)
class ProductAsset:
    """One of a product's assets, which `orchestration.products` gives a step."""

    spec: dg.AssetSpec
    # What the Launchpad can set for it.
    settings: type[dg.Config]
    checks: Sequence[dg.AssetCheckSpec] = ()
    # These apply where it has a step of its own.
    op_tags: Mapping[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.spec.key.path[-1]
