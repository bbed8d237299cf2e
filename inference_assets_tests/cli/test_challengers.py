from pathlib import Path

import dagster as dg
import pytest

from inference_assets.orchestration.history import open_history
from inference_assets_tests.project import DAY, feature_rows
from inference_assets_tests.registry import train_booster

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


@pytest.mark.slow
def test_the_commands_take_a_challenger_that_replaces_a_model(project, registry, command):
    def run(name, *options):
        project.save()
        code, said, errors = command(name, *options, "--config", project.path)
        assert code == 0, errors
        return " ".join(said.split())

    project.write(rows := feature_rows(products="A"))
    project.members(project.model, old := registry.add(train_booster(seed=1)))
    replace = {
        old.removeprefix("models:/").removesuffix("@champion"): registry.add(project.booster)
    }
    project.settings["products"]["A"]["challengers"] = {"next": {"replace": replace}}
    project.settings["labels"] = {"source": {"format": "delta", "path": "source"}, "column": "y"}
    assert "whole command" in run("plan", "--date", DAY)
    bundles = list(Path(project.config.state_dir, "bundles").glob("*/"))
    assert "scored with the champion" in run("run", "--date", DAY)
    project.assert_predicted(rows, table="challengers_a")
    assert "published" in run("status", "--date", DAY)
    assert "A: next" in run("evaluate", "--date", DAY)

    run("prune", "--yes")
    assert len(bundles) == 2 and set(bundles[0].parent.glob("*/")) == set(bundles)
