"""Each product's predictions."""

from inference_assets.config.quality import DEFAULT_LEVELS
from inference_assets.config.schema import Config
from inference_assets.errors import ConfigError
from inference_assets.models.pyfunc.probe import ROWS_SCORED_ALIKE
from inference_assets.orchestration.ensembles import ensemble_name
from inference_assets.orchestration.features import Redo, layout_name
from inference_assets.orchestration.following import after_our_assets
from inference_assets.orchestration.project import SOURCE, ProductAsset, Project
from inference_assets.steps import checks

_CHECKS = {
    checks.KEYS_ACCOUNTED_FOR: "Each input key is scored or rejected, once.",
    checks.PREDICTIONS_FINITE: "No prediction is NaN or infinite.",
    checks.FEW_ROWS_REJECTED: "No more rows are rejected than quality allows.",
    ROWS_SCORED_ALIKE: "A row's prediction does not change with the other rows.",
    checks.ROWS_AS_EXPECTED: "The product has about as many rows as its baseline.",
    checks.KEYS_UNIQUE: "No key repeats within a slice of the product.",
    checks.INPUTS_PRESENT: "No input is gone from the source, or has lost all its values.",
    checks.INPUTS_STABLE: "Each input's values, nulls and labels are like the baseline's.",
    checks.PREDICTIONS_STABLE: "The predictions are spread as on a date of the baseline.",
    checks.NULL_RATES_STABLE: "Each input is null about as often as on a date of the baseline.",
}


def predictions_name(config: Config, product: str) -> str:
    return f"predictions_{config.suffix(product)}"


def predictions_asset(project: Project, product: str) -> ProductAsset:
    declared, scenario = project.config.products[product], project.config.layout.scenario
    for taken in declared.checks.keys() & _CHECKS.keys():
        raise ConfigError(f"products.{product}.checks.{taken} is a built-in check. Rename yours.")
    levels = {name: DEFAULT_LEVELS.get(name, "block") for name in _CHECKS}
    levels |= {name: "block" if own.blocking else "warn" for name, own in declared.checks.items()}
    levels |= project.config.check_levels(product)
    spec = project.spec(
        name := predictions_name(project.config, product),
        "predictions",
        # Dagster marks an asset stale only for a change in one right above it, hence the source.
        after=[SOURCE, layout_name(scenario), ensemble_name(project.config, product)],
        freshness_policy=project.freshness_policy,
        automation_condition=after_our_assets(project),
        kinds={project.config.engine, "deltalake"},
        description=f"Product {product}'s predictions, one row per key, with its ensemble_id.",
        metadata=project.location(name)
        | ({"cluster": declared.cluster} if declared.cluster else {}),
    )
    described = _CHECKS | {check: own.text for check, own in declared.checks.items()}
    blocking = [check for check, level in levels.items() if level == "block"]
    return ProductAsset(spec, Redo, project.check_specs(name, described, blocking))
