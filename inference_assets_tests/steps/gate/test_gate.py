"""Faults in the source, through a product's steps on each engine."""

import datetime as dt
import json
import shutil

import mlflow
import numpy as np
import pandas as pd
import pytest
from deltalake import DeltaTable
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from inference_assets.errors import ConfigError, DataError
from inference_assets.steps.attempts import Attempts
from inference_assets_tests.project import DAY, NEXT_DAY, failed, feature_rows
from inference_assets_tests.registry import train_booster

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]

# Monday to Friday.
DAYS = [dt.date(2026, 1, 5) + dt.timedelta(n) for n in range(5)]


def rows_on(date, count=400):
    return feature_rows(count, date, seed=date.day, products="A")


def blockers(report):
    return [check.name for check in report.blockers]


def attempts(project):
    return project.read("attempts", "recorded_at")


@pytest.fixture(autouse=True)
def no_layout(project):
    project.settings["layout"]["scenario"] = "none"


@pytest.fixture
def score(project):
    def score(rows, date=None, **fields):
        date = date or rows.day.iloc[0]
        project.write_parquet(rows, str(date))
        project.features(date)
        project.pin(date)
        return project.predict(date, **fields)

    return score


@pytest.fixture
def three_good_days(score):
    for date in DAYS[:3]:
        assert failed(score(rows_on(date))) == []


@pytest.mark.parametrize("source", ["parquet", "delta"])
def test_an_input_that_leaves_the_source_blocks_before_anything_is_scored(project, source):
    def write(rows):
        shutil.rmtree(project.folder / "source", ignore_errors=True)
        project.write_parquet(rows) if source == "parquet" else project.write(rows)

    write(rows := rows_on(DAY))
    project.score()
    write(rows.drop(columns="y"))
    report = project.score()
    assert blockers(report) == ["inputs_present"]
    assert "'A', the input 'y' is gone from the source" in report.blockers[0].description
    assert not project.table("scratch_staging_a_20260101").exists
    project.assert_predicted(rows)
    write(rows)
    assert project.score().metadata["outcome"] == "unchanged"
    assert attempts(project).state.tolist() == ["published", "stale", "blocked", "published"]


@pytest.mark.parametrize("refuses_nulls", [False, True])
def test_an_input_that_is_all_null_blocks(project, registry, score, refuses_nulls):
    if refuses_nulls:
        import mlflow.sklearn

        model = LinearRegression().fit(rows_on(DAY)[["x", "y"]], np.arange(400))
        project.members(registry.add(model, flavor=mlflow.sklearn))
    score(rows_on(DAY))
    report = score(rows_on(NEXT_DAY).assign(y=np.nan))
    assert "inputs_present" in blockers(report)
    assert "'y' is null in all 400 rows, where 100%" in str(report.blockers)


def test_a_date_that_shrinks_keeps_its_predictions(project):
    project.settings["features"]["source"] = {"format": "csv", "path": "rows.csv"}
    lines = (rows := rows_on(DAY, 2000)).to_csv(index=False).splitlines(keepends=True)
    (project.folder / "rows.csv").write_text("".join(lines))
    project.score()
    for kept in (21, 1401):
        (project.folder / "rows.csv").write_text("".join(lines[:kept]))
        (check,) = project.score().blockers
        assert f"{kept - 1:,} rows for 2026-01-01, where 2,000 are published" in check.description
    project.assert_predicted(rows)


def test_half_the_rows_block_until_they_are_accepted_once(project, score, three_good_days):
    (check,) = score(half := rows_on(DAYS[3], 200)).blockers
    assert "'A' has 200 rows for 2026-01-08, where its baseline has 400" in check.description
    assert "--accept rows_as_expected" in check.description
    report = score(half, accept=["rows_as_expected", "keys_unique"])
    assert (blockers(report), failed(report), report.rows) == ([], ["rows_as_expected"], 200)
    for fields in ({}, {"force": True}):
        assert blockers(score(half, **fields)) == []
    recorded = attempts(project).query("run_date == @DAYS[3]")
    assert [list(each) for each in recorded.accepted] == [[], *[["rows_as_expected"]] * 2]
    assert blockers(score(half[:199])) == ["rows_as_expected"]
    assert failed(score(rows_on(DAYS[4], 200))) == []


def test_a_new_unit_blocks_on_every_day_and_the_fix_passes(project, score, three_good_days):
    for date in DAYS[3:]:
        report = score((rows := rows_on(date)).assign(y=rows.y * 100))
        assert blockers(report) == ["inputs_stable"]
        assert "the input 'y' has a typical size of" in report.blockers[0].description
    assert "The inputs that moved most: 'y'" in str(report.checks)
    assert set(project.read("predictions_a").day) == set(DAYS[:3])
    assert failed(score(rows)) == []


def test_what_was_staged_is_accepted_without_scoring_it_again(project, score):
    score(rows_on(DAY))
    moved = (rows := rows_on(NEXT_DAY)).assign(x=rows.x * 100)
    assert blockers(score(moved)) == ["inputs_stable"]
    report = project.predict(NEXT_DAY, accept=["inputs_stable"])
    assert (report.metadata["outcome"], blockers(report)) == ("published from staging", [])
    project.assert_predicted(pd.concat([rows_on(DAY), moved]))
    rows = rows_on(DAYS[0])
    assert failed(score(rows.assign(x=rows.x * 100))) == []


def test_a_category_that_is_spelt_anew_blocks_and_a_few_new_labels_warn_on_a_rerun_too(
    project, registry, score
):
    def with_regions(date, labels):
        return rows_on(date).assign(region=np.resize(labels, 400))

    training = with_regions(DAY, ["north", "south"])[["x", "region"]]
    project.members(registry.add(train_booster(training.astype({"region": "category"}))))
    score(with_regions(DAY, ["north", "south"] * 99 + ["east"]))
    assert "in 2 of 400 rows" in str(project.predict().warnings)
    (check,) = score(with_regions(NEXT_DAY, ["North", "South"])).blockers
    said = f"{check.description} {check.examples}"
    assert check.name == "inputs_stable" and "'region'" in check.description
    assert ("'north'" in said or "'south'" in said) and ("'North'" in said or "'South'" in said)


def test_labels_that_an_encoder_never_saw_block_a_first_date_and_rare_ones_are_not_stored(
    project, registry, score
):
    training = pd.DataFrame({"region": ["north", "south"]})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LinearRegression())
    project.members(registry.add(model.fit(training, [1, 2]), flavor=mlflow.sklearn))
    (check,) = score(
        rows_on(DAY).assign(region=np.resize(["North", "North", "south"], 400))
    ).blockers
    assert "in 267 of 400 rows, such as 'North' where it knows 'north'" in check.description
    (check,) = score(rows_on(DAY).assign(region=[f"street {n}" for n in range(400)])).blockers
    assert "in 400 of 400 rows" in check.description and "'street " in check.examples[0]
    assert "street" not in attempts(project).to_json()
    assert not score(rows_on(DAY).assign(region=np.resize(["North", "south"], 400))).blockers


def test_repeated_keys_block_only_their_product_and_are_stored_nowhere(project):
    project.members(project.model, product="B")
    rows = feature_rows().assign(id=np.arange(300) + 987_000)
    project.write(pd.concat([rows, rows.query("line == 'A'")[:50]]))
    (check,) = project.score().blockers
    assert check.name == "keys_unique" and "50 of the rows of 'A' repeat" in check.description
    assert failed(project.score(product="B")) == []
    features = project.features()
    assert "987" in features.checks[0].examples[0] and '"id' not in json.dumps(
        {**features.metadata["census"], "columns": None}
    )
    project.settings["products"]["A"]["quality"] = {"checks": {"keys_unique": "warn"}}
    assert (failed(report := project.predict()), report.rows) == (["keys_unique"], 275)


def test_a_product_without_rows_blocks(project):
    project.write(rows_on(DAY).assign(line="a"))
    (check,) = project.score().blockers
    assert check.name == "rows_as_expected" and "'A' has no rows" in check.description
    assert project.predict(accept=["rows_as_expected"]).metadata["outcome"] == "no rows"
    assert blockers(project.predict()) == []


def test_any_warning_can_block_or_be_switched_off(project, score):
    score(rows_on(DAY))
    moved = (rows := rows_on(NEXT_DAY)).assign(y=rows.y + 2)
    project.settings["quality"]["checks"] = {"predictions_stable": "block", "inputs_stable": "off"}
    assert failed(report := score(moved)) == blockers(report) == ["predictions_stable"]
    project.settings["products"]["A"]["quality"] = {"checks": {"predictions_stable": "off"}}
    assert failed(project.predict(NEXT_DAY)) == []


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
@pytest.mark.parametrize(
    ("name", "said"),
    [("keys_accounted_for", "always blocks"), ("inputs_stabel", "Did you mean 'inputs_stable'")],
)
def test_a_check_that_cannot_be_changed_is_refused(project, command, name, said):
    project.save()
    status, _, errors = command("run", "--date", DAY, "--accept", name, "--config", project.path)
    assert status == 1 and said in errors
    project.settings["quality"]["checks"] = {name: "off"}
    with pytest.raises(ConfigError, match=said):
        _ = project.config


def forget_history(folder):
    """Leave the log as Delta does after 30 days: a checkpoint, and no commit with a note."""
    table = DeltaTable(folder)
    table.alter.set_table_properties({"delta.appendOnly": "false"})
    table.create_checkpoint()
    for commit in sorted((folder / "_delta_log").glob("*.json"))[:-1]:
        commit.unlink()


def test_the_baseline_and_unchanged_outlive_deltas_log(project, score):
    score(rows_on(DAY))
    forget_history(project.folder / "warehouse" / "predictions_a")
    assert project.table("predictions_a").notes == []
    assert project.predict().metadata["outcome"] == "unchanged"
    assert blockers(score(rows_on(NEXT_DAY, 30))) == ["rows_as_expected"]


def test_a_row_that_a_kill_left_out_is_written_by_the_next_run(project, score, monkeypatch):
    score(rows_on(DAY))
    with monkeypatch.context() as patch:
        patch.setattr(Attempts, "add", lambda *_: None)
        score(rows_on(NEXT_DAY, 30), accept=["rows_as_expected"])
    assert len(attempts(project)) == 1
    assert project.predict(NEXT_DAY).metadata["outcome"] == "unchanged"
    last = attempts(project).iloc[1]
    assert (last.state, last.rows, list(last.accepted)) == ("published", 30, ["rows_as_expected"])


def test_a_restored_table_is_not_taken_for_unchanged(project, score):
    score(rows := rows_on(DAY))
    score(changed := rows.assign(x=rows.x + 0.01))
    DeltaTable(folder := project.folder / "warehouse" / "predictions_a").restore(1)
    score(next_day := rows_on(NEXT_DAY))
    forget_history(folder)
    assert project.predict().metadata["outcome"] != "unchanged"
    project.assert_predicted(pd.concat([changed, next_day]))


def test_a_failure_is_recorded_and_any_name_of_a_product_is_kept(project, registry):
    name = "a b/%=é'#"
    project.settings["products"] = {}
    project.members(registry.add_function(lambda frame: 1 / 0), product=name)
    project.write(rows_on(DAY).assign(line=name))
    with pytest.raises(Exception, match="division by zero"):
        project.score(product=name)
    project.members(project.model, product=name)
    project.score(product=name)
    assert project.predict(product=name).metadata["outcome"] == "unchanged"
    recorded = attempts(project)[["product", "state"]].to_numpy().tolist()
    assert recorded == [[name, "failed"], [name, "published"]]


def test_many_attempts_are_merged_into_few_files(project, score, monkeypatch):
    monkeypatch.setattr("inference_assets.lake.small_table._APPENDS_BETWEEN_COMPACTIONS", 3)
    for date in DAYS[:3]:
        score(rows_on(date, 20))
    assert len(DeltaTable(project.folder / "warehouse" / "attempts").file_uris()) == 1
    assert attempts(project).run_date.tolist() == DAYS[:3]


def test_files_that_change_while_they_land_are_read_again(project, monkeypatch):
    from inference_assets.steps.feature_table import FeatureTable

    old, new = rows_on(DAY), rows_on(DAY).assign(x=5.0)
    land, landings, changes = FeatureTable._land, [], 1

    def write(rows, number):
        project.write_parquet(rows[number::2], f"part{number}")

    def land_during_a_rewrite(self, version):
        land(self, version)
        landings.append(version)
        if len(landings) <= changes:
            write(new, 1)

    write(new, 0), write(old, 1)
    monkeypatch.setattr(FeatureTable, "_land", land_during_a_rewrite)
    project.score()
    project.assert_predicted(new)

    write(old, 0)
    changes = 100
    with pytest.raises(DataError, match="keep changing while they are read"):
        project.score()
    assert len(project.read("features")) == 0
    project.assert_predicted(new)


@pytest.mark.slow
def test_a_csvs_inputs_are_judged_as_the_models_read_them(project):
    project.settings["features"] |= {"source": {"format": "csv", "path": "rows"}, "keep": ["y"]}
    (project.folder / "rows").mkdir()

    def score(rows, name="a"):
        """The word n/a keeps the carried column text."""
        rows.loc[0, "y"] = np.nan
        path = project.folder / "rows" / f"{name}.csv"
        rows.to_csv(path, sep=";", decimal=",", na_rep="n/a", index=False)
        return project.score(rows.day.iloc[0])

    for date in DAYS[:3]:
        assert failed(score(rows_on(date))) == []
    rows = rows_on(DAYS[3])
    assert "'y' has a typical size of" in str(score(rows.assign(y=rows.y * 100)).blockers)
    assert "'y' is null in all 400 rows" in str(score(rows.assign(y=np.nan)).blockers)
    score(rows[:300].copy())
    rows[300:].drop(columns="x").to_csv(project.folder / "rows" / "b.csv", index=False)
    assert "the input 'x' is gone" in str(project.score(DAYS[3]).blockers)
