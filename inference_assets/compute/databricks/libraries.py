"""What a job installs: this package's needs, its models' and the user's, made into one list."""

import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from itertools import combinations
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from inference_assets.errors import ConfigError, ModelError, some_of
from inference_assets.models.bundle.environment import belongs_to_the_runtime

# Wide, so that what the runtime has is kept where it will do.
OWN_REQUIREMENTS = (
    "cloudpickle",
    "croniter",
    f"dagster-pipes=={version('dagster-pipes')}",
    "filelock>=3.16",
    "google-crc32c>=1.5",
    "jinja2",
    "joblib>=1.4",
    "llvmlite>=0.44",
    "mlflow-skinny>=3,<4",
    "numpy>=2",
    "packaging",
    "pandas>=2.2,<3",
    "pillow>=10",
    "platformdirs",
    "protobuf",
    "pyarrow>=18",
    "pydantic>=2.10,<3",
    "pyyaml>=6",
    "scipy",
    "sqlglot>=30",
    "tenacity>=9",
    "threadpoolctl>=3.5",
)
_CLUSTER = {
    "sys_platform": "linux",
    "platform_system": "Linux",
    "os_name": "posix",
    "platform_machine": "x86_64",
    "python_version": "3.12",
    "python_full_version": "3.12.3",
}
_US = "inference-assets"


class Libraries(NamedTuple):
    requirements: list[str]
    warnings: list[str]


def libraries(by_model: Mapping[str, Sequence[str]], chosen: Sequence[str]) -> Libraries:
    """`chosen` replaces whatever else is asked of the same package."""
    overrides = {_chosen_name(line): line for line in chosen}
    askers: dict[str, dict[Requirement, list[str]]] = {}
    skipped: dict[str, list[str]] = {}
    ours = {each.name: each for each in map(Requirement, OWN_REQUIREMENTS)}
    overruled: dict[Requirement, list[str]] = {}
    for asker, lines in {_US: OWN_REQUIREMENTS, **by_model}.items():
        for line in lines:
            try:
                wanted = Requirement(line)
            except InvalidRequirement:  # an option or a file; an index's URL may hold a password
                skipped.setdefault(re.split("[ =]", line)[0], []).append(asker)
                continue
            if asker != _US and not _adapt(wanted):
                continue
            if wanted.name in ours and _clash([wanted, ours[wanted.name]]):
                overruled.setdefault(wanted, []).append(asker)
            else:
                askers.setdefault(wanted.name, {}).setdefault(wanted, []).append(asker)
    asked = {name: wishes for name, wishes in askers.items() if name not in overrides}
    if conflicts := [conflict for name in sorted(asked) if (conflict := _conflict(asked[name]))]:
        raise ModelError(
            "\n".join(["These models cannot share one environment:", *conflicts])
            + "\nLog them again with the same versions, or choose one in compute.requirements."
        )
    return Libraries(
        [*(_merged(list(asked[name])) for name in sorted(asked)), *overrides.values()],
        [
            f"{line!r} in the requirements of {some_of(models, 3)} is not a package, and was left "
            "out. Put what it stands for in compute.requirements."
            for line, models in skipped.items()
        ]
        + [
            f"{wanted} for {some_of(models, 3)} gave way to {ours[wanted.name]}, which scoring "
            "needs. If a model fails to load, log it again with that."
            for wanted, models in overruled.items()
            if wanted.name not in overrides
        ],
    )


def _chosen_name(line: str) -> str:
    try:
        is_wheel = line.startswith("/")
        name = parse_wheel_filename(line.split("/")[-1])[0] if is_wheel else Requirement(line).name
    except (InvalidRequirement, InvalidWheelFilename) as error:
        raise ConfigError(
            f"compute.requirements: {line!r} is not understood. Write a requirement such as "
            "lightgbm==4.6.0, or the path of a wheel in a Volume."
        ) from error
    if belongs_to_the_runtime(name):
        raise ConfigError(
            f"compute.requirements: a job uses the runtime's Spark, and no Dagster. Remove {line}."
        )
    return canonicalize_name(name)


def _adapt(wanted: Requirement) -> bool:
    """Fit a model's requirement to a cluster, and say whether it is to be installed."""
    applies = wanted.marker is None or wanted.marker.evaluate(_CLUSTER)
    wanted.name, wanted.marker = canonicalize_name(wanted.name), None
    if wanted.name in ("mlflow", "mlflow-skinny"):
        # Every model pins the MLflow that logged it, and a later one loads it.
        floors = [f">={pin.version}" for pin in wanted.specifier if pin.operator in ("==", ">=")]
        wanted.specifier = SpecifierSet(",".join([*floors, ">=3", "<4"]).replace(".*", ""))
        wanted.extras = set()  # mlflow[databricks] can bring a second Spark client
    return applies and not belongs_to_the_runtime(wanted.name)


def _conflict(wishes: Mapping[Requirement, list[str]]) -> str | None:
    pairs = [pair for pair in combinations(wishes, 2) if _clash(pair)]
    if not (pairs or _clash(list(wishes))):
        return None
    clashing = pairs[0] if pairs else wishes
    return "  " + ", but ".join(f"{each} for {some_of(wishes[each], 3)}" for each in clashing)


def _clash(wishes: Sequence[Requirement]) -> bool:
    return len({each.url for each in wishes} - {None}) > 1 or _versions(wishes).is_unsatisfiable()


def _versions(wishes: Sequence[Requirement]) -> SpecifierSet:
    return SpecifierSet({clause for each in wishes for clause in each.specifier})


def _merged(wishes: Sequence[Requirement]) -> str:
    merged = Requirement(wishes[0].name)
    merged.extras = {extra for each in wishes for extra in each.extras}
    merged.url = next((each.url for each in wishes if each.url), None)
    if merged.url is None:
        versions = _versions(wishes)
        exact = [pin for pin in versions if pin.operator == "==" and "*" not in pin.version]
        merged.specifier = SpecifierSet(exact) if exact else versions
    return str(merged)
