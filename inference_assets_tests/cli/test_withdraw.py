"""A withdrawn date, as readers, later runs and the other commands find it."""

import re
from importlib import import_module
from pathlib import Path

import dagster as dg
import pandas as pd
import pyarrow as pa
import pytest

from inference_assets import read_predictions
from inference_assets.errors import DataError, WithdrawnError
from inference_assets.orchestration.calendar import partitions_of
from inference_assets.orchestration.history import open_history
from inference_assets.steps import early_outcomes, messages
from inference_assets.steps.attempts import Attempts
from inference_assets.steps.challengers import step as challengers_step
from inference_assets.steps.evaluation import step as evaluation_step
from inference_assets_tests.project import DAY, NEXT_DAY, feature_rows
from inference_assets_tests.registry import train_booster
from inference_assets_tests.traces import files_with

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]
ROWS, NEXT_ROWS = feature_rows(40, products="A"), feature_rows(40, NEXT_DAY, 1, "A")
REASON = "Ann O'Dobson's prices were wrong"
MANUAL = Path(__file__).parents[2] / "docs" / "how-to" / "check-each-morning.md"


@pytest.fixture(autouse=True)
def no_layout(project):
    project.settings["layout"]["scenario"] = "none"


def withdraw(project, date=DAY, product="A"):
    about = {"products": [product], "reason": REASON, "deletes": True}
    return project.step(messages.WithdrawRequest, date, **about).result


def erase(project, key=0):
    project.step(messages.PruneRequest, keys={"id": [str(key)]}, deletes=True)


def status(project, date=DAY):
    return project.step(messages.StatusRequest, dates=[date]).result["states"][0]


def test_the_date_leaves_every_table_and_stays_away_until_something_changes(project, registry):
    project.settings["quality"]["max_rejected_share"] = 0.5
    project.settings["labels"] = {"source": {"format": "csv", "path": "late.csv"}, "column": "y"}
    ROWS[["id", "day", "y"]].to_csv(project.folder / "late.csv", index=False)
    project.members({"model": project.model, "when": {"half": "low"}})
    project.challenge(next=project.model)
    project.write(pd.concat([ROWS, NEXT_ROWS]))
    for date in (DAY, NEXT_DAY):
        project.score(date)
        project.challengers(date)
    project.step(messages.EvaluationRequest, product="A")
    version = project.table("predictions_a").version

    assert (withdraw(project), withdraw(project)) == ({"A": 27}, {"A": 0})
    assert project.table("predictions_a").version == version + 1
    for name in ("predictions_a", "rejected_a", "challengers_a"):
        assert set(project.read(name).day) == {NEXT_DAY}
    assert project.read("evaluations", "metric").empty
    found = status(project)
    assert (found.state, found.reason, found.has_predictions) == ("withdrawn", REASON, False)
    with pytest.raises(DataError, match="'A' was withdrawn for 2026-01-01"):
        project.step(messages.ExplainRequest, product="A", keys={"id": ["0"]})
    with pytest.raises(DataError, match="'A' was withdrawn for 2026-01-01"):
        project.step(messages.EvaluationRequest, product="A")
    assert Attempts(project.engine.storage(project.config), "A").published_ensembles().keys() == {
        NEXT_DAY
    }
    with pytest.raises(WithdrawnError, match="--force"):
        project.score()
    assert status(project).state == "withdrawn"

    project.write(pd.concat([ROWS.assign(x=ROWS.x + 0.01), NEXT_ROWS]))
    assert (project.score().rows, status(project).state) == (27, "published")
    project.write(pd.concat([ROWS, NEXT_ROWS]))
    with pytest.raises(WithdrawnError):
        project.score()
    project.members(registry.add(train_booster(seed=1)))
    assert project.score().rows == 40


def test_kills_before_the_rows_lose_neither_a_withdrawal_nor_its_undoing(project, monkeypatch):
    project.write(ROWS)
    project.score()
    with monkeypatch.context() as patch:
        patch.setattr(Attempts, "add", lambda *_: None)
        withdraw(project)
    assert status(project).state == "withdrawn"
    with pytest.raises(WithdrawnError):
        project.score()
    withdraw(project)
    assert (status(project).state, status(project).reason) == ("withdrawn", REASON)
    with monkeypatch.context() as patch:
        patch.setattr(Attempts, "add", lambda *_: None)
        project.predict(force=True)
    assert project.score().metadata["outcome"] == "unchanged"
    project.assert_predicted(ROWS)
    states = project.read("attempts", "recorded_at").state.tolist()
    assert states == ["published", "withdrawn", "withdrawn", "published"]


def test_an_erasure_removes_the_reason_and_the_date_stays_withdrawn(project, prune):
    project.write(ROWS)
    project.score()
    withdraw(project)
    assert files_with(["Dobson"], project.folder / "warehouse" / "attempts")
    assert files_with(["Dobson"], project.folder / "warehouse" / "predictions_a") == {}
    prune("--key", "id=1000", "--yes")
    assert files_with(["Dobson"], project.folder) == {}
    with pytest.raises(WithdrawnError):
        project.score()


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
@pytest.mark.parametrize("is_erased_first", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_erasure_does_not_pass_for_a_mended_source(project, is_erased_first):
    project.write(ROWS)
    project.score()
    if is_erased_first:
        erase(project)
    withdraw(project)
    if not is_erased_first:
        erase(project)
    project.write(ROWS[ROWS.id != 0])
    with pytest.raises(WithdrawnError, match=r"removing wrong rows.*--force"):
        project.score()
    assert (status(project).state, len(project.read("predictions_a"))) == ("withdrawn", 0)
    assert project.predict(force=True).rows == 39
    assert project.score().metadata["outcome"] == "unchanged"


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_a_withdrawn_date_does_not_score_those_who_were_erased(project):
    project.write(ROWS)
    project.score()
    withdraw(project)
    for key in 0, 0, 1, 0:  # Each person counts once, however often they are erased.
        erase(project, key)
    project.write(ROWS[ROWS.id != 1])
    with pytest.raises(DataError, match="left 2026-01-01 with 38 rows, but the source has 39"):
        project.predict(force=True)
    project.write(ROWS[ROWS.id > 1])
    assert project.predict(force=True).rows == 38


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_fewer_rows_need_force_only_until_the_date_is_mended(project):
    project.write(ROWS)
    project.score()
    withdraw(project)
    project.write(ROWS[1:])
    with pytest.raises(WithdrawnError, match=r"removing wrong rows.*--force"):
        project.score()
    project.write(mended := ROWS.assign(x=ROWS.x + 0.01))
    assert project.score().rows == 40
    project.write(mended[1:])
    assert project.score().rows == 39


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_a_fingerprint_of_an_unknown_engine_is_no_proof_of_a_mend(project):
    project.write(ROWS)
    project.score()
    attempts = Attempts(project.engine.storage(project.config), "A")
    (record,) = attempts.between(DAY, DAY)
    attempts.add(record.repeated().model_copy(update={"fingerprint": "other", "hashing": None}))
    withdraw(project)
    with pytest.raises(WithdrawnError, match="--force"):
        project.score()


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
@pytest.mark.parametrize("step", ["features", "challengers", "evaluation"])
def test_a_step_that_a_withdrawal_overtakes_leaves_nothing(project, monkeypatch, step):
    def withdraw_after(module, name):
        def overtaken(*arguments):
            monkeypatch.setattr(module, name, real)
            result = real(*arguments)
            withdraw(project)
            return result

        real = getattr(module, name)
        monkeypatch.setattr(module, name, overtaken)

    project.settings["labels"] = {"source": {"format": "csv", "path": "late.csv"}, "column": "y"}
    ROWS[["id", "day", "y"]].to_csv(project.folder / "late.csv", index=False)
    project.write(ROWS)
    project.score()
    if step == "features":
        project.write(ROWS[1:])
        project.features()
        project.write(ROWS)
        withdraw_after(early_outcomes, "is_of_the_rows")
        project.features()
    elif step == "challengers":
        project.challenge(next=project.model)
        withdraw_after(challengers_step, "audit")
        assert "was withdrawn" in project.challengers().checks[0].description
    else:
        withdraw_after(evaluation_step, "_segment_records")
        with pytest.raises(DataError, match="was withdrawn"):
            project.step(messages.EvaluationRequest, product="A")
    assert status(project).state == "withdrawn"
    assert project.table("challengers_a").is_blank and project.table("evaluations").is_blank


@pytest.mark.slow
def test_a_source_without_dates_does_not_give_a_withdrawn_date_later_rows(project):
    del project.settings["features"]["date_column"]
    for rows, date in (ROWS, DAY), (NEXT_ROWS, NEXT_DAY):
        project.write(rows.drop(columns="day"))
        project.score(date)
    withdraw(project)
    with pytest.raises(WithdrawnError):
        project.score()


def test_latest_is_the_newest_whole_date_and_the_manuals_query_agrees(project):
    def latest():
        query = re.findall(r"```sql\n(.*?)```", MANUAL.read_text(), re.DOTALL)[0]
        attempts = project.read("attempts", "recorded_at")[
            ["run_date", "product", "state", "recorded_at"]
        ]
        if project.spark:
            project.spark.createDataFrame(attempts).createOrReplaceTempView("attempts")
            (found,) = project.spark.sql(query).first()
        else:
            [(found,)] = import_module("duckdb").sql(query).fetchall()
        read = read_predictions(project.path, "latest", "A", "day", project.spark)
        assert set((read.toArrow() if project.spark else read)["day"].to_pylist()) == {found}
        return found

    project.members(project.model, product="B")
    project.write(pd.concat([feature_rows(40), feature_rows(40, NEXT_DAY)]))
    project.score()
    with pytest.raises(DataError, match="No date is published for every product"):
        read_predictions(project.path, "latest", "A", spark=project.spark)
    project.score(product="B")
    project.score(NEXT_DAY)
    assert latest() == DAY
    project.score(NEXT_DAY, "B")
    project.write(feature_rows(4, NEXT_DAY))
    assert project.score(NEXT_DAY).blockers and latest() == NEXT_DAY
    withdraw(project, NEXT_DAY, "B")
    assert latest() == DAY


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_the_command_asks_first_and_dagster_shows_the_date_in_red(project, command):
    def shown():
        key, partitions = dg.AssetKey("predictions_a"), partitions_of(project.config)
        with open_history(project.config) as instance:
            return instance.get_status_by_partition(key, [str(DAY)], partitions)[str(DAY)].name

    project.write(ROWS)
    project.save()
    options = "--date", DAY, "--config", project.path
    code, _, errors = command("withdraw", *options, "--yes")
    assert code == 1 and "nothing to withdraw" in errors
    command("run", *options)
    assert "40 predictions would be withdrawn" in command("withdraw", *options)[1]
    assert (len(project.read("predictions_a")), shown()) == (40, "MATERIALIZED")

    assert command("withdraw", *options, "--reason", REASON, "--yes")[0] == 0
    assert (len(project.read("predictions_a")), shown()) == (0, "FAILED")
    code, _, errors = command("run", *options)
    assert code == 4 and "was withdrawn" in errors
    code, printed, _ = command("status", *options)
    assert code == 1 and "withdrawn" in printed and REASON in printed
    assert files_with(["Dobson"], project.config.state_dir) == {}
    assert (command("run", *options, "--force")[0], shown()) == (0, "MATERIALIZED")
    project.assert_predicted(ROWS)


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_rows_of_format_1_open_whole_and_can_be_withdrawn(project):
    from deltalake import DeltaTable, write_deltalake

    project.write(ROWS)
    project.score()
    table = DeltaTable(folder := project.folder / "warehouse" / "attempts")
    rows = table.to_pyarrow_table(engine="datafusion").drop_columns(
        ["hashing", "step", "reason", "format_version"]
    )
    rows = rows.append_column("format_version", pa.array([1], pa.int32()))
    write_deltalake(folder, rows, mode="overwrite", schema_mode="overwrite")
    assert (project.score().metadata["outcome"], status(project).state) == (
        "unchanged",
        "published",
    )
    withdraw(project)
    with pytest.raises(WithdrawnError):
        project.score()
    assert project.read("attempts", "recorded_at").format_version.tolist() == [1, 2]
