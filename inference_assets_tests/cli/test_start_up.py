import subprocess
import sys

import pandas as pd
import pytest

from inference_assets_tests.project import DAY, NEXT_DAY, feature_rows

TELLING_OF_MLFLOW = """
import atexit, sys
from inference_assets.cli import main
atexit.register(lambda: print("imported MLflow:", "mlflow" in sys.modules))
main()"""


@pytest.mark.parametrize("kind", ["arrow"])
def test_a_worker_resolves_the_members_and_reports_their_mistakes(project, command):
    project.write(pd.concat([feature_rows(), rows := feature_rows(40, NEXT_DAY)]))
    project.save()
    assert command("run", "--date", DAY, "--config", project.path)[0] == 0

    project.members("models:/unregistered@champion", product="B")
    project.save()
    ended = subprocess.run(
        [sys.executable, "-c", TELLING_OF_MLFLOW, "run", "--date", str(NEXT_DAY)],
        cwd=project.folder,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (ended.returncode, ended.stdout.splitlines()[-1]) == (1, "imported MLflow: False")
    assert "'models:/unregistered@champion' matches none" in ended.stderr
    scored = project.read("predictions_a").query("day == @NEXT_DAY")
    expected = project.booster.predict(rows.query("line == 'A'")[["x", "y"]])
    assert scored.prediction.tolist() == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["arrow"])
def test_a_pickled_model_may_name_pyspark_although_mlflow_is_kept_from_it(project):
    from pyspark import TaskContext

    project.write(rows := feature_rows(20, products="A"))
    project.members(project.registry.add_function(lambda frame: frame.x + bool(TaskContext.get())))
    project.score()
    assert project.read("predictions_a").prediction.tolist() == rows.x.tolist()
