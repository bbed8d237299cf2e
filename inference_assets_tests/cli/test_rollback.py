import datetime as dt
from uuid import uuid4

import dagster as dg
import pandas as pd
import pytest

from inference_assets.orchestration.history import open_history
from inference_assets.steps.messages import EnsembleRequest, RollbackRequest
from inference_assets_tests.project import DAY, feature_rows
from inference_assets_tests.registry import train_booster

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]
DAYS = [DAY + dt.timedelta(n) for n in range(3)]


@pytest.fixture
def versions(project, registry):
    """Registers the next version, and gives what each date's predictions came from."""

    class Versions:
        name, boosters = uuid4().hex, []

        def add(self):
            self.boosters.append(train_booster(seed=len(self.boosters)))
            project.members(registry.add(self.boosters[-1], self.name))

        def published(self):
            sums = project.read("predictions_a").groupby("day").prediction.sum()
            known = [each.predict(feature_rows(20)[["x", "y"]]).sum() for each in self.boosters]
            return [1 + known.index(pytest.approx(each)) for each in sums]

    project.settings["layout"]["scenario"] = "none"
    project.write(pd.concat([feature_rows(20, day, products="A") for day in DAYS]))
    return Versions()


@pytest.fixture
def roll_back(project, command):
    def run(first, last=None, *options):
        project.save()
        dates = "--date", DAYS[first], "--to", DAYS[last or first]
        return command("rollback", *dates, "--config", project.path, *options)

    return run


def test_a_range_goes_back_to_the_last_other_ensemble_and_keeps_it(project, versions, roll_back):
    versions.add()
    project.score(DAYS[0])
    code, _, said = roll_back(0)
    assert code == 1 and "had no other ensemble" in said
    versions.add()
    for day in DAYS[1:]:
        project.score(day)
    assert roll_back(1)[0] == 0  # as a range that was killed after its first date
    code, said, _ = roll_back(1, 2)
    assert code == 0 and versions.published() == [1, 1, 1]
    assert "from version 2 to 1" in said and "New dates still follow the alias" in said
    assert project.score(DAYS[2]).metadata["outcome"] == "unchanged"
    assert "stays with" in roll_back(2)[1] and versions.published() == [1, 1, 1]

    pins = project.read("ensembles", ["run_date", "pin"]).query("run_date == @DAYS[2]")
    assert pins.rolled_back_from.tolist() == [None, pins.ensemble_id.iloc[0]]
    with open_history(project.config) as history:
        event = history.get_latest_materialization_event(dg.AssetKey("ensemble_a"))
        assert "rollback" in history.get_run_by_id(event.run_id).tags
        assert (
            event.asset_materialization.metadata["rolled_back_from"].value
            == pins.ensemble_id.iloc[0]
        )
    project.pin(DAYS[2], refresh_models=True)
    project.predict(DAYS[2])
    assert versions.published() == [1, 1, 2]


def test_a_date_goes_back_through_its_own_pins_whatever_the_members_are_now(
    project, versions, roll_back
):
    ids = []
    for _ in range(3):
        versions.add()
        if len(ids) == 2:
            project.members(
                {"model": f"models:/{versions.name}/3", "when": {"half": ["low", "high"]}}
            )
        ids.append(project.pin(refresh_models=True).data_version)
    project.predict()
    for _ in range(2):  # as after a kill that came just after the commit
        code, said, _ = roll_back(0)
        assert code == 0 and versions.published() == [2]
    assert "To go further back, use --ensemble" in said
    assert roll_back(0, 0, "--ensemble", ids[0])[0] == 0 and versions.published() == [1]
    assert project.score().metadata["outcome"] == "unchanged"
    code, _, said = roll_back(0, 0, "--ensemble", "0' or 1")
    assert code == 1 and ids[2] in said

    project.settings["products"]["A"]["checks"] = {"never": "prediction < 0"}
    assert roll_back(0, 0, "--ensemble", ids[2])[0] == 4 and versions.published() == [1]
    del project.settings["products"]["A"]["checks"]
    assert roll_back(0)[0] == 0 and versions.published() == [3]


def test_a_range_gets_the_same_models_whether_or_not_it_was_cut_short(project, versions):
    ids = []
    for days in (DAYS[:1], DAYS[1:2], DAYS[1:]):
        versions.add()
        ids += {project.pin(day, refresh_models=True).data_version for day in days}

    def choices():
        chosen = project.step(RollbackRequest, DAYS[2], product="A", dates=DAYS[1:]).result
        return [each["to"] for each in chosen.values()]

    assert choices() == [ids[1], ids[1]]
    project.step(EnsembleRequest, DAYS[1], products=["A"], restored={"A": ids[1]})
    assert choices() == [ids[1], ids[1]]


def test_a_pruned_date_goes_back_to_a_model_without_reasons(project, registry, roll_back, command):
    project.settings["layout"]["scenario"] = "none"
    project.write_parquet(rows := feature_rows(20, products="A"))
    project.members(registry.add_function(lambda frame: frame.x))
    project.score()
    project.members(project.model)
    project.settings["products"]["A"]["explain"] = {}
    project.score()
    project.save()
    command("prune", "--before", DAYS[1], "--also=features", "--yes", "--config", project.path)
    assert project.read("features").empty
    code, said, errors = roll_back(0)
    assert code == 0 and "cannot be explained" in said + errors
    found = project.read("predictions_a")
    assert found.prediction.tolist() == rows.x.tolist() and found.reasons.isna().all()


def test_a_date_goes_back_after_someone_has_compacted_and_vacuumed_its_rows(
    project, versions, roll_back, command
):
    project.write_parquet(feature_rows(20, products="A"))
    for _ in range(2):
        versions.add()
        project.save()
        assert command("run", "--date", DAY, "--refresh-models", "--config", project.path)[0] == 0
    features = project.folder / "warehouse" / "features"
    before = set(features.rglob("*.parquet"))
    deltalake = pytest.importorskip("deltalake")
    deltalake.DeltaTable(features).optimize.z_order(["id"])
    deltalake.DeltaTable(features).vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert not before & set(features.rglob("*.parquet"))
    code, said, errors = roll_back(0)
    assert (code, versions.published()) == (0, [1]), said + errors
