import dagster as dg
import pytest

from inference_assets.orchestration.history import open_history
from inference_assets_tests.project import DAY, feature_rows

pytestmark = pytest.mark.parametrize("kind", ["arrow"])


def test_a_missing_challenger_is_not_green_and_a_scored_one_gets_a_verdict(project, command):
    def run(name):
        project.save()
        code, said, errors = command(name, "--date", DAY, "--config", project.path)
        assert code == 0, errors
        return " ".join(said.split())

    project.write(rows := feature_rows(products="A"))
    project.challenge(absent="models:/nowhere@challenger")
    assert "The challenger absent was not scored" in run("run")
    project.assert_predicted(rows)
    with open_history(project.config) as history:
        key = dg.AssetKey("challengers_a")
        assert not history.get_materialized_partitions(key)
        (seen,) = history.fetch_observations(key, 2).records
        assert seen.asset_observation.metadata["not_scored"].value == ["absent"]

    project.challenge(absent="models:/nowhere@challenger", twin=project.model)
    assert "challenger twin: 300 rows" in run("run")
    project.settings["labels"] = {"source": {"format": "delta", "path": "source"}, "column": "y"}
    project.settings["quality"]["segments"] = "half"
    said = run("evaluate")
    assert "A: twin has the same models as the champion. A: Keep the champion." in said
    assert "half is high 100" in said and "no clear difference" in said
