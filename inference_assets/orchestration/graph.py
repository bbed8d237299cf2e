"""Every asset of a config, and its jobs, schedules and sensor."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from inference_assets.compute.deployment import executor_for, resources_for
from inference_assets.config.loading import find_config, load_config
from inference_assets.config.schema import SCENARIOS, Config
from inference_assets.errors import ConfigError
from inference_assets.lake.storage import location_of
from inference_assets.orchestration.automation import (
    daily_schedule,
    evaluating_schedule,
    observing_schedule,
)
from inference_assets.orchestration.challengers import challengers_name
from inference_assets.orchestration.comparison import comparison_asset
from inference_assets.orchestration.ensembles import ensemble_name
from inference_assets.orchestration.evaluations import evaluation_asset, evaluation_name
from inference_assets.orchestration.features import (
    FEATURES,
    features_asset,
    layout_asset,
    layout_name,
)
from inference_assets.orchestration.observed import REGISTRY, observed_assets
from inference_assets.orchestration.predictions import predictions_name
from inference_assets.orchestration.products import product_assets
from inference_assets.orchestration.project import SOURCE, Project
from inference_assets.orchestration.reloading import check_is_as_loaded
from inference_assets.orchestration.sample import SAMPLE_MODELS, SAMPLE_ROWS, sample_assets
from inference_assets.orchestration.sensor import new_date_sensor

DAILY_JOB = "daily"
OBSERVE_JOB = "observe"
EVALUATE_JOB = "evaluate"
# By storage and prefix, since merged definitions give us no other view of each other.
_LOADED: defaultdict[str, dict[tuple[str, ...], Path]] = defaultdict(dict)


def definitions_for(
    path: str | Path,
    key_prefix: str | Sequence[str] | None = None,
    deps: Iterable[Any] | None = None,
) -> dg.Definitions:
    """The assets of the config at `path`, to merge with your own by `Definitions.merge`.

    `key_prefix` starts every key and name, and defaults to the config's. `deps` are the assets, or
    their keys, that `features` depends on.
    """
    config = load_config(Path(path), key_prefix=key_prefix)
    _claim_storage(config, Path(path).resolve())
    is_one = isinstance(deps, str | dg.AssetKey | dg.AssetsDefinition | dg.AssetSpec | dg.AssetDep)
    given: Iterable[Any] = [deps] if is_one else deps or ()
    above = [dg.AssetKey.from_user_string(dep) if isinstance(dep, str) else dep for dep in given]
    definitions = _definitions(Project(config, above))
    check_is_as_loaded(definitions, config, Path(path).resolve(), key_prefix)
    return definitions


def load_definitions() -> dg.Definitions:
    """Load the config that INFERENCE_CONFIG names, or this folder's, as a code location."""
    config = load_config(path := find_config())
    check_is_as_loaded(definitions := build_definitions(config), config, path)
    return definitions


def build_definitions(config: Config) -> dg.Definitions:
    """For a code location of our own, where a run of any assets gets our executor."""
    return _definitions(Project(config), executor=executor_for(config))


def command_definitions(config: Config) -> dg.Definitions:
    """Build the definitions for a command's own runs, which no UI or daemon loads."""
    return _definitions(Project(config, is_for_a_command=True), executor=executor_for(config))


def needed_for(config: Config, products: Iterable[str]) -> list[str]:
    """The assets that score the products, which leaves out the other scenarios."""
    names = [SAMPLE_ROWS, SAMPLE_MODELS] if config.sample else []
    names += dict.fromkeys([FEATURES, layout_name(config.layout.scenario)])
    for product in products:
        names += [ensemble_name(config, product), predictions_name(config, product)]
        names += [challengers_name(config, product)] if config.products[product].challengers else []
    return names


def _claim_storage(config: Config, path: Path) -> None:
    loaded, prefix = _LOADED[location_of(config, "")], tuple(config.key_prefix)
    for theirs, other in loaded.items():
        if theirs != prefix and other != path:
            raise ConfigError(
                f"{path} and {other} have the same `storage`, and would replace each other's "
                "rows. Give each its own, such as warehouse/churn and warehouse/spend."
            )
    loaded[prefix] = path


def _definitions(project: Project, **options: Any) -> dg.Definitions:
    config, sample = project.config, project.config.sample

    def job(name: str, assets: Iterable[str], description: str) -> Any:
        selection, executor = project.selection(assets), executor_for(config)
        return dg.define_asset_job(
            config.scoped(name), selection, description=description, executor_def=executor
        )

    # The layouts and `compare` need Java. On Arrow the first are of no use, and the second is only
    # a command, so that Materialize all works without it.
    products, is_on_spark = config.products, config.engine == "spark"
    assets = [
        *(sample_assets(project, sample) if sample else []),
        features_asset(project, [SAMPLE_ROWS] if sample else []),
        *(layout_asset(project, scenario) for scenario in SCENARIOS if is_on_spark),
        *product_assets(project, [SAMPLE_MODELS] if sample else []),
        *(evaluation_asset(project, product) for product in config.label_columns),
        *([comparison_asset(project)] if is_on_spark or project.is_for_a_command else []),
    ]
    looks = "Look at the registry, and at one source date or else the newest few."
    daily = job(DAILY_JOB, needed_for(config, products), "Score every product for a date.")
    jobs = [daily, observe := job(OBSERVE_JOB, [SOURCE, REGISTRY], looks)]
    schedules = [daily_schedule(project, daily.name), observing_schedule(project, observe.name)]
    if names := [evaluation_name(config, product) for product in config.label_columns]:
        jobs.append(evaluate := job(EVALUATE_JOB, names, "Compare a date with its late labels."))
        schedules.append(evaluating_schedule(project, evaluate.name))
    return dg.Definitions(
        assets=[*assets, *observed_assets(project)],
        jobs=jobs,
        schedules=schedules,
        sensors=[new_date_sensor(project, daily.name)],
        resources=resources_for(config),
        **options,
    )
