"""The uploaded code, on real Spark and Delta."""

from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import mlflow.pyfunc
import pandas as pd
import pytest
from mlflow.models import infer_signature

from inference_assets.cli.planning import make_plan, run_comparison
from inference_assets.compute.deployment import resources_for
from inference_assets.compute.dispatch import run_step
from inference_assets.errors import DataError
from inference_assets.orchestration.graph import build_definitions
from inference_assets.spark.table import SparkTable
from inference_assets.steps.messages import (
    EnsembleRequest,
    FeaturesRequest,
    PlanRequest,
    PredictionsRequest,
)
from inference_assets_tests.compute.databricks.runtime import Runtime
from inference_assets_tests.project import DAY, NEXT_DAY, feature_rows
from inference_assets_tests.registry import train_booster, training_frame

# As code, since the cluster's Python may be unable to read this one's pickles.
DOUBLING = """
import mlflow

class Doubling(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        return model_input.x * 2

mlflow.models.set_model(Doubling())
"""


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    started = Runtime(tmp_path_factory.mktemp("runtime"))
    yield started
    started.close()


@pytest.fixture
def move(project, workspace, runtime):
    """A project with a SQL source and two engines, and a function that moves it to Databricks."""
    project.write_parquet(feature_rows(products="A"))
    query = f"SELECT * FROM parquet.`{project.folder}/files` WHERE day = :run_date"
    (project.folder / "features.sql").write_text(query)
    project.settings["features"]["source"] = {"sql": "features.sql"}
    (code := project.folder / "doubling.py").write_text(DOUBLING)
    signature = infer_signature(training_frame(2))
    saved = project.registry.save(mlflow.pyfunc, python_model=str(code), signature=signature)
    project.members(project.model, project.registry.register(saved))
    workspace.execute = runtime.execute

    def to_databricks(storage):
        project.settings["storage"] = storage
        project.settings["compute"] = {"kind": "databricks", "volume": str(workspace.volume)}
        project.settings["clusters"] = {"a": {"workers": 1, "cores": 2, "node_type": "m5.large"}}
        project.settings["products"]["A"]["cluster"] = "a"
        return project.config

    return to_databricks


def test_the_predictions_equal_the_local_ones(project, workspace, runtime, move):
    project.settings["layout"]["scenario"] = "none"
    here = {"config": project.config, "date": DAY}
    project.settings["layout"] = {}
    config = move({"schema": "spark_catalog.default"})

    def registry_gone_by_scoring(run):
        if run.name.startswith("predictions"):
            order = run.pipes_path("context")
            order.write_text(order.read_text().replace(project.registry.uri, "unreachable://"))
        return runtime.execute(run)

    def score_locally():
        run_step(project.engine, FeaturesRequest(**here))
        run_step(project.engine, EnsembleRequest(**here, products=["A"]))
        run_step(project.engine, PredictionsRequest(**here, product="A"))

    workspace.execute = registry_gone_by_scoring
    job = build_definitions(config).resolve_job_def("daily")
    with ThreadPoolExecutor() as meanwhile:
        scored = meanwhile.submit(score_locally)
        result = job.execute_in_process(partition_key=str(DAY))
        scored.result()

    table = SparkTable(project.spark, str(runtime.folder / "spark-warehouse" / "predictions_a"))
    remote = table.read().native.toArrow().to_pandas()
    local = project.read("predictions_a")
    assert len(local) == 300
    pd.testing.assert_frame_equal(
        remote.sort_values("id", ignore_index=True), local, rtol=0, atol=0
    )
    assert {run.name.split()[0]: "new_cluster" in run.task for run in workspace.runs} == {
        "features": False,
        "ensemble": False,
        "layout": True,
        "predictions": True,
    }
    assert {check.passed for check in result.get_asset_check_evaluations()} == {True}
    (made,) = result.asset_materializations_for_node("predictions_a")
    assert made.metadata["databricks_run"] == dg.MetadataValue.url(f"{workspace.url}/run/4")
    assert [row.data["engine"] for row in made.metadata["members"].records] == ["kernel", "pyfunc"]
    assert not list((workspace.volume / "tmp").iterdir())


@pytest.mark.slow
def test_a_users_mistake_in_the_task_reads_as_it_does_locally(workspace, move):
    config = move("remote")
    with (
        dg.build_resources(resources_for(config)) as resources,
        pytest.raises(DataError, match=f"^The source has no rows for {NEXT_DAY}"),
    ):
        resources.compute.run(FeaturesRequest(config=config, date=NEXT_DAY))
    assert workspace.runs[0].state["result_state"] == "FAILED"


@pytest.mark.slow
def test_plan_and_compare(project, workspace, move):
    config, page = move("remote"), project.folder / "page.html"
    plan = make_plan(PlanRequest(config=config, date=DAY))
    assert (plan.rows, {each.product for each in plan.forecasts}) == (300, {"A"})
    assert run_comparison(config, DAY, None, page)
    assert "liquid_salted" in page.read_text()
    steps = [run.name.split()[0] for run in workspace.runs]
    assert steps == ["requirements", "plan", "requirements", "compare"]


@pytest.mark.slow
def test_serverless_scores_from_the_volume_and_says_what_it_refused(
    project, runtime, workspace, move
):
    project.settings["features"]["source"] = {"format": "parquet", "path": "files"}
    project.settings["features"]["source"]["options_from_env"] = {"pathGlobFilter": "WANTED"}
    (project.folder / "files" / "other.parquet").write_text("not Parquet")
    runtime.secrets["scope/glob"] = "rows.*"
    move("remote")
    del project.settings["products"]["A"]["cluster"]
    project.settings["compute"] |= {
        "secrets": {"WANTED": "scope/glob"},
        "spark_config": {"a.b": "c"},
    }
    result = (
        build_definitions(project.config)
        .resolve_job_def("daily")
        .execute_in_process(partition_key=str(DAY))
    )
    (made,) = result.asset_materializations_for_node("predictions_a")
    assert made.metadata["dagster/partition_row_count"].value == 300
    warnings = str(made.metadata["warnings"].value)
    assert "refused 'a.b'" in warnings and "chooses its own tasks" in warnings
    assert all("environment_key" in run.task for run in workspace.runs)


@pytest.mark.slow
def test_doctor_runs_a_tiny_job_on_each_kind_of_compute(project, workspace, move, command):
    move("remote")
    project.settings["clusters"]["a"] |= {"workers": 30, "cores": 60}
    project.save()
    code, said, errors = command("doctor", "--live", "--config", project.path)
    assert code == 0, said + errors
    for name in ("serverless", "a"):
        for check in ("storage", "source", "A: member", "tasks", "files"):
            assert f"ok       {name}: {check}:" in said
    assert [run.task.get("new_cluster", {}).get("num_workers") for run in workspace.runs] == [
        None,
        1,
    ]
    assert [*workspace.volume.iterdir(), *workspace.home.rglob("*.py")] == []
    assert list((project.folder / "remote").glob("scratch*")) == []


@pytest.mark.slow
def test_a_date_is_challenged_evaluated_rolled_back_and_erased(project, workspace, move, command):
    def run(*arguments):
        code, said, errors = command(*arguments, "--config", project.path)
        assert code == 0 and "Warning: challengers" not in said, said + errors
        return said

    project.members(project.registry.add(project.booster, "on_databricks"))
    project.challenge(next=project.registry.add(train_booster(seed=1)))
    project.settings["products"]["A"] |= {"explain": {}, "checks": {"sane": "prediction > 0"}}
    labels = f"SELECT id, day, x AS truth FROM parquet.`{project.folder}/files`"
    (project.folder / "labels.sql").write_text(labels)
    project.settings["labels"] = {"source": {"sql": "labels.sql"}, "column": "truth"}
    project.settings["layout"]["scenario"] = "none"
    move("warehouse")
    assert "300 rows scored," in run("run", "--date", DAY)
    project.registry.add(train_booster(seed=2), "on_databricks")
    project.settings["products"]["A"]["explain"] = {"top": 1}
    project.settings["products"]["A"]["what_if"] = {"column": "x", "times": [1]}
    project.write_parquet(rows := feature_rows(seed=1, products="A"))
    project.save()
    assert "scored with the champion" in run("run", "--date", DAY, "--refresh-models")
    assert "A: next, 300 rows" in run("evaluate", "--date", DAY)
    run("rollback", "--date", DAY)
    assert "These add up to the prediction" in run("explain", "--date", DAY, "--key", "id=7")
    assert "challengers_a: 1 rows with the key" in run("prune", "--key", "id=7", "--yes")
    project.assert_predicted(rows[rows.id != 7])
    published = project.read("predictions_a")
    curves = [only["prediction"] for (only,) in published.what_if]
    assert curves == pytest.approx(published.prediction.tolist())
    assert "new_cluster" in workspace.runs[-1].task
