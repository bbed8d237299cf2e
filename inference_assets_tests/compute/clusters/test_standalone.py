import os
import shutil
import time

import numpy as np
import psutil
import pytest
from pyspark import TaskContext

from inference_assets_tests.driver import Driver
from inference_assets_tests.project import DAY, Project, engine_on, feature_rows
from inference_assets_tests.registry import Registry


def troublemaker(orders):
    """A model that carries out each order in the folder once, from within a scoring task."""

    def predict(frame):
        import inference_assets

        if TaskContext.get() is not None:
            assert ".zip" in inference_assets.__file__
            for order in orders.glob("*.todo"):
                try:
                    order.rename(order.with_suffix(".done"))
                except FileNotFoundError:
                    continue
                if order.stem == "hang":
                    time.sleep(3600)
                next(p for p in psutil.Process(os.getpid()).parents() if p.name() == "java").kill()
        time.sleep(len(frame) / 200)
        return frame.x

    return predict


@pytest.mark.slow
def test_a_lost_executor_and_a_straggler_change_nothing(spark, servers, tmp_path):
    (store := tmp_path / "mlflow").mkdir()
    (orders := tmp_path / "orders").mkdir()
    project = Project(engine_on(spark, tmp_path), Registry(store), tmp_path / "my project")
    project.members(project.model, project.registry.add_function(troublemaker(orders)))
    project.write(rows := feature_rows(2000, products="A"))
    project.pin()
    shutil.rmtree(store)  # so that nothing can ask the registry
    project.settings["compute"] = {
        "kind": "spark",
        "master": servers.master(hosts=("127.0.0.1", "127.0.0.2")),  # a speculative copy needs two
        "speculation": True,
        "spark_config": servers.driver_settings
        | {
            "spark.speculation.task.duration.threshold": "20s",
            "spark.speculation.efficiency.enabled": "false",
            "spark.speculation.quantile": "0.5",
        },
    }
    expected = (project.booster.predict(rows[["x", "y"]]) + rows.x) / 2
    # The first is scored out of a shuffle, whose files go with the executor.
    runs = [("none", "kill", "spread and scored"), ("liquid_salted", "hang", "scored")]
    with Driver() as driver:
        for scenario, order, outcome in runs:
            shutil.rmtree(project.table("predictions_a").location, ignore_errors=True)
            project.settings["layout"] = {"scenario": scenario, "spread": scenario == "none"}
            (orders / f"{order}.todo").touch()
            driver.start(project, DAY)
            assert driver.finish()["outcome"] == outcome
            assert (orders / f"{order}.done").exists()
            got = project.read("predictions_a")
            assert got.id.tolist() == rows.id.tolist()
            np.testing.assert_allclose(got.prediction, expected, 1e-9)
