"""What is installed for a job, and when a conflict is found."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import dagster as dg
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import inference_assets
from inference_assets.compute.databricks.libraries import OWN_REQUIREMENTS, libraries
from inference_assets.errors import ModelError
from inference_assets.orchestration.graph import build_definitions
from inference_assets.steps.messages import EnsembleRequest, PredictionsRequest
from inference_assets_tests.compute.databricks.project import DATE, serve
from inference_assets_tests.compute.databricks.scripted import MANIFEST, order_of


def added(by_model, chosen=()):
    return set(libraries(by_model, chosen).requirements) - set(libraries({}, ()).requirements)


def test_models_requirements_are_merged_and_spark_and_dagster_are_left_out():
    first = ["mlflow[databricks]==3.0.1", "LightGBM>=4", "pyspark==3.5.0", "delta_spark", "dagster"]
    second = ["mlflow==3.8.0", "lightgbm==4.6.0", "numpy==2.1.3", "pywin32; os_name == 'nt'"]
    assert added({"a": first, "b": second}) == {
        "lightgbm==4.6.0",
        "numpy==2.1.3",
        "mlflow<4,>=3,>=3.0.1,>=3.8.0",
    }


@pytest.mark.parametrize(
    ("one", "other", "said"),
    [
        ("lightgbm==4.5.0", "lightgbm==4.6.0", "lightgbm==4.5.0 for 'a', but .*4.6.0 for 'b'"),
        ("scipy<1.10", "SciPy~=1.14", "scipy<1.10 for 'a', but scipy~=1.14 for 'b'"),
    ],
)
def test_a_conflict_names_both_sides_and_can_be_overruled(one, other, said):
    by_model, choice = {"a": [one], "b": [other]}, f"{Requirement(one).name}==2.2"
    with pytest.raises(ModelError, match=said):
        libraries(by_model, ())
    assert choice in added(by_model, [choice])


def test_our_floors_win_over_an_older_runtimes_models():
    found = libraries({"a": ["numpy==1.26.4", "pandas==1.5.3", "pydantic==2.10.6"]}, ())
    assert {"numpy>=2", "pandas<3,>=2.2", "pydantic==2.10.6"} <= set(found.requirements)
    assert [said.split()[0] for said in found.warnings] == ["numpy==1.26.4", "pandas==1.5.3"]


def test_what_the_runtime_has_needs_no_upgrade_and_is_allowed():
    root = Path(inference_assets.__file__).parents[1]
    has = (root / "runtime-constraints.txt").read_text().partition("# What a job")[0]
    versions = dict(line.split("==") for line in has.splitlines() if "==" in line)
    ours = tomllib.loads((root / "pyproject.toml").read_text())["project"]["dependencies"]
    asked = [*OWN_REQUIREMENTS, *(line for line in ours if line.startswith("pyspark"))]
    known = [each for each in map(Requirement, asked) if each.name in versions]
    assert {"pydantic", "pyspark"} <= {each.name for each in known}
    assert [each for each in known if versions[each.name] not in each.specifier] == []


def test_a_line_that_is_not_a_package_is_left_out_with_a_warning():
    lines = ["--extra-index-url https://me:secret@example.invalid/simple", "ours==1.0"]
    found = libraries({"a": lines}, ["/Volumes/c/s/v/ours-1.0-py3-none-any.whl"])
    assert [line for line in found.requirements if "ours" in line] == [found.requirements[-1]]
    (warning,) = found.warnings
    assert "--extra-index-url" in warning
    assert "secret" not in warning


def test_all_that_a_task_imports_is_installed_or_comes_with_the_runtime_or_a_model():
    root, imported = Path(inference_assets.__file__).parent, set()
    # These need `deltalake`, so a module that a task loads may import them only where it uses them.
    local_only = {"inference_assets.spark.local_table", "inference_assets.engine.snapshots"}
    skipped = {root.parent / f"{name.replace('.', '/')}.py" for name in local_only}
    for package in (
        "steps",
        "scoring",
        "layouts",
        "sources",
        "lake",
        "engine",
        "spark",
        "models",
        "trees",
        "config",
        "advice/overview",
    ):
        for path in {*(root / package).rglob("*.py")} - skipped:
            for node in ast.parse(path.read_text()).body:
                if isinstance(node, ast.Import | ast.ImportFrom):
                    name = getattr(node, "module", "") or node.names[0].name
                    assert name not in local_only, path
                    assert not name.startswith("inference_assets.arrow"), path
                    imported.add(name.split(".")[0])
    imported |= {"croniter", "jinja2", "scipy"}  # `report` and `evaluate` load these on demand.
    imported -= {*sys.stdlib_module_names, "inference_assets", "pyspark", "py4j", "delta"}
    imported -= {"lightgbm", "xgboost", "sklearn", "pydantic_core"}
    installed, sources = {Requirement(r).name for r in OWN_REQUIREMENTS}, packages_distributions()
    assert [m for m in imported if not installed & set(map(canonicalize_name, sources[m]))] == []


def jobs_of(workspace):
    return [(run.name.split()[0], "lightgbm==4.6.0" in run.requirements) for run in workspace.runs]


def test_the_models_that_were_looked_up_are_pinned_and_scored_with_their_libraries(
    workspace, config
):
    serve(config, EnsembleRequest, products=["D"])
    serve(config, PredictionsRequest, product="D")
    serve(config, PredictionsRequest, product="A")  # pinned by other compute, so there is no note
    assert jobs_of(workspace) == [
        ("ensemble", False),
        ("ensemble", True),
        ("predictions", True),
        ("requirements", False),
        ("predictions", True),
    ]
    given = workspace.execute.orders[1]["request"]["manifests"]
    assert given == {"D": MANIFEST.model_dump(mode="json")}


@pytest.mark.parametrize(("unpacked", "packing"), [(set(), []), ({"A", "D"}, [("ensemble", True)])])
def test_one_job_pins_every_product_and_at_most_one_more_packs_them(
    workspace, config, unpacked, packing
):
    workspace.execute.unpacked = unpacked
    result = (
        build_definitions(config)
        .resolve_job_def("daily")
        .execute_in_process(
            partition_key=DATE,
            asset_selection=[dg.AssetKey("ensemble_a"), dg.AssetKey("ensemble_d")],
        )
    )
    assert len(result.get_asset_materialization_events()) == 2
    assert jobs_of(workspace) == [("ensemble", False), *packing]


def test_products_whose_libraries_fail_together_are_packed_apart(workspace, config):
    scripted = workspace.execute
    workspace.execute = lambda run: (
        "Library installation failed."
        if len(order_of(run)["request"]["manifests"]) > 1
        else scripted(run)
    )
    assert serve(config, EnsembleRequest, products=["A", "D"]).parts == {}
    assert serve(config, EnsembleRequest, products=["D"]).parts["D"].data_version == MANIFEST.id


@pytest.mark.parametrize(
    ("kind", "fields"),
    [(EnsembleRequest, {"products": ["D"]}), (PredictionsRequest, {"product": "D"})],
)
def test_a_conflict_starts_no_cluster_and_pins_nothing(workspace, config, kind, fields):
    workspace.execute.requirements["models:/n/1"] = ["lightgbm==4.5.0"]
    with pytest.raises(ModelError, match="cannot share one environment"):
        serve(config, kind, **fields)
    (run,) = workspace.runs
    assert "environment_key" in run.task
