"""After `prune --key`, no file of the storage or of `state_dir` has a trace of the person."""

import hashlib
import shutil
from decimal import Decimal
from pathlib import Path

import dagster as dg
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from inference_assets.orchestration.history import open_history
from inference_assets.steps.messages import PredictionsRequest
from inference_assets_tests.project import DAY, NEXT_DAY, failed, feature_rows
from inference_assets_tests.traces import files_with

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]
# Each is its column's greatest value, and so is in the statistics.
PERSON, NAME = "zz o'neil\\", "Zuleika Dobson"
TRACES = ["neil", NAME, hashlib.sha256(PERSON.encode()).hexdigest()]
RELEASED = Path(__file__).parents[1] / "orchestration" / "released"


def with_a_person():
    rows = pd.concat([feature_rows(40, day) for day in (DAY, NEXT_DAY)], ignore_index=True)
    rows["name"] = rows.id.map(lambda n: NAME if n == 4 else "Ann")
    return rows.assign(id=rows.id.map(lambda n: PERSON if n == 4 else f"k{n}"))


def traces(project, texts=TRACES):
    return files_with(texts, project.folder / "warehouse", project.config.state_dir)


def set_property(project, name, key, value):
    if project.spark:
        project.spark.sql(
            f"ALTER TABLE {project.table(name).sql} SET TBLPROPERTIES ({key}={value!r})"
        )
    else:
        project.table(name)._set_properties({key: value})


def test_an_erased_key_leaves_every_file_and_reruns_stay_right(project, prune):
    rows = with_a_person()
    rows.loc[(rows.id == PERSON) & (rows.day == NEXT_DAY), "half"] = "other"  # the one rejected row
    project.write_parquet(rows)
    project.settings["features"]["keep"] = ["name"]
    project.settings["quality"]["max_rejected_share"] = 0.1
    project.members({"model": project.model, "when": {"half": ["low", "high"]}})
    project.challenge(next=project.model)
    for day in (NEXT_DAY, DAY):
        project.score(day)
        project.challengers(day)
    set_property(project, "predictions_a", "delta.enableChangeDataFeed", "true")
    set_property(project, "features", "delta.deletedFileRetentionDuration", "interval 20 days")
    project.predict(force=True)
    written = next(project.folder.glob(f"warehouse/features/day={DAY}/*.parquet"))
    shutil.copy(written, written.with_name("killed.parquet#1"))
    shutil.copytree(written.parent, project.folder / "warehouse/features/_drafts/1/_temporary")
    for killed in ("scratch_staging_a_20251231", f"scratch_scan_{'0' * 32}/_drafts"):
        shutil.copytree(written.parent, project.folder / "warehouse" / killed)
    stale = {"census": project.censuses[DAY], "read_back": project.read_backs.get(DAY)}
    holding = {Path(path).relative_to(project.folder).parts[1] for path in traces(project)}
    assert {"features", "predictions_a", "rejected_a", "challengers_a"} <= holding

    assert "names a whole slice" in prune("--key", "line=A", "--yes", code=1)
    assert "does not identify a row" in prune("--key", "x=1", "--yes", code=1)
    assert "features: 2 rows with the key" in prune("--key", f"id={PERSON}")
    assert "The source is not changed" in prune("--key", f"ID={PERSON}", "--key=id=k1", "--yes")
    assert traces(project) == {} and not project.read("rejected_a").size
    left = rows[~rows.id.isin([PERSON, "k1"])]
    project.assert_predicted(left)
    assert "interval 20 days" in project.table("features")._properties().values()
    assert project.table("challengers_a").last_note(NEXT_DAY, challenger="next")

    assert not failed(project.step(PredictionsRequest, product="A", **stale))
    project.write_parquet(left)
    assert not failed(project.score()) and not failed(project.challengers())
    project.assert_predicted(left)
    assert len(project.read("challengers_a")) == len(left[left.line == "A"])


def test_a_decimal_key_in_a_storage_that_is_a_uri(project, prune):
    rows = feature_rows(20, products="A")
    rows["id"] = [Decimal(89440000000000000000 + n) for n in range(20)]
    project.settings["layout"]["scenario"] = "none"
    project.settings["storage"] = f"file://{project.folder}/warehouse"
    project.write_parquet(rows)
    project.score()
    set_property(project, "predictions_a", "delta.enableChangeDataFeed", "true")
    for key in ("89440000000000000017", "89440000000000000019"):
        assert "predictions_a: 1 rows with the key" in prune("--key", f"id={key}", "--yes")
        assert traces(project, [key]) == {}
    project.assert_predicted(rows.drop([17, 19]))
    assert not list(project.folder.glob("warehouse/*/_change_data/**/*.parquet"))


def test_what_an_earlier_release_wrote_is_erased_too(project, prune):
    shutil.copytree(RELEASED / "tables", project.folder / "warehouse")
    project.settings["features"]["source"] = {"format": "parquet", "path": str(RELEASED / "files")}
    before = project.read("predictions_a")
    person = project.read("features").sort_values("x").iloc[-1]
    assert traces(project, [str(person.x)])
    said = prune("--key", f"id={person.id}", "--yes")
    assert traces(project, [str(person.x)]) == {}
    assert project.read("predictions_a").id.tolist() == [n for n in before.id if n != person.id]
    assert project.spark or "features_liquid_salted: the whole table" in said


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_keys_come_from_a_file_as_people_save_it(project, prune):
    rows = feature_rows(40, products="A")
    project.write(rows := rows.assign(id=rows.id.map("{:03}".format)))
    project.score()
    (plain := project.folder / "keys.csv").write_text("ID\r\n007\r\n\r\n8\r\n009\r\n", "utf-8-sig")
    said = prune("--keys", plain, "--yes")
    assert "predictions_a: 2 rows" in said and "1 of the 3 keys" in said and "they are 2." in said
    plain.write_text("id;half\n010;high\n011;high\n")
    assert "predictions_a: 1 rows" in prune("--keys", plain, "--yes")
    pq.write_table(pa.table({"id": ["012"]}), typed := project.folder / "keys.parquet")
    prune("--keys", typed, "--yes")
    for text, message in {
        "id,half\n013,\n": "has no 'half'",
        "id,hlaf\n013,low\n": "Did you mean 'half'",
        "half\nlow\n": "names a whole slice",
        "id\n": "holds no key",
    }.items():
        plain.write_text(text)
        assert message in prune("--keys", plain, "--yes", code=1)
    project.assert_predicted(rows[~rows.id.isin(["007", "009", "010", "012"])])


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_a_double_that_stands_for_several_numbers_erases_none(project, prune):
    project.write(rows := feature_rows(2, products="A").assign(id=[7, 2**53]))
    project.score()
    pq.write_table(pa.table({"id": [7.0, float(2**53 + 1)]}), file := project.folder / "k.parquet")
    assert "may have lost digits" in prune("--keys", file, "--yes", code=1)
    project.assert_predicted(rows)


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_a_key_in_a_csv_file_is_not_taken_for_the_one_without_its_spaces(project, prune):
    project.settings["layout"]["scenario"] = "none"
    project.write(rows := feature_rows(4, products="A").assign(id=["a", "a ", "b", "Total"]))
    project.score()
    (file := project.folder / "keys.csv").write_text("id\na \nTotal\n")
    prune("--keys", file, "--yes")
    project.assert_predicted(rows[rows.id.isin(["a", "b"])])


def record_as_an_earlier_release_did(config):
    """Returns the id of a run that quotes the person, and of one that does not."""

    def run(quoted, value):
        @dg.asset(
            name="predictions_a", check_specs=[dg.AssetCheckSpec("few", asset="predictions_a")]
        )
        def predictions(context):
            context.log.warning(f"No member applies to {value}.")
            metadata = {"rejected_rows": 1, "warnings": [value], "census": {"repeats": [quoted]}}
            yield dg.MaterializeResult(metadata=metadata)
            yield dg.AssetCheckResult(passed=False, description=f"Such as {quoted}: {value}")
            failure = dg.Failure(f"Such as {quoted}", {"predictions_a": f"It refused {value}."})
            raise failure from ValueError(f"could not convert {value}")

        quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
        return dg.materialize([predictions], quiet, history, raise_on_error=False).run_id

    with open_history(config) as history:
        return run('{"id":7770007,"line":"A"}', NAME), run('{"id":77700070}', "Ann")


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_our_history_loses_its_free_text_and_keeps_its_runs(project, prune):
    runs, state = record_as_an_earlier_release_did(project.config), Path(project.config.state_dir)
    printed = state / "dagster/storage" / runs[0] / "compute_logs/step.err"
    printed.parent.mkdir(parents=True, exist_ok=True)
    for log in (printed, state / "spark.log"):
        log.write_text(NAME)
    assert "Would clear" in prune("--key", "id=7770007") and traces(project, [NAME])
    with open_history(project.config) as history:  # as the UI keeps it open
        prune("--key", "id=7770007", "--yes")
        assert traces(project, [NAME, "7770007"]) == {}
        assert set(history.get_run_ids()) == set(runs) and all(map(history.all_logs, runs))
        event = history.get_latest_materialization_event(key := dg.AssetKey("predictions_a"))
        assert list(event.asset_materialization.metadata) == ["rejected_rows"]
        check = history.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(key, "few"))
        assert not check.evaluation.passed and "erasure" in check.evaluation.description


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_the_runs_that_quote_a_key_in_a_users_own_history_are_named(project, prune, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", str(home := project.folder / "home"))
    quoting, other = record_as_an_earlier_release_did(project.config)
    said = prune("--key", "id=7770007", "--key", "line=A", "--yes")
    assert quoting in said and other not in said and "dagster run delete" in said
    assert files_with([NAME], home)


def refusing(names):
    def predict(frame):
        for name in frame.name[frame.name.str.contains(names)]:
            raise ValueError(name)
        return frame.x

    return predict


@pytest.mark.slow
def test_no_command_puts_a_key_or_a_rows_values_in_dagsters_history(project, command, registry):
    def run(*arguments):
        project.save()
        return "".join(command(*arguments, "--date", DAY, "--config", project.path)[1:])

    def model(names):
        return registry.add_function(refusing(names), example=rows[["x", "name"]])

    rows = feature_rows(300, products="A").assign(name=[f"Dobson {n}" for n in range(300)])
    project.write(rows := rows.assign(id=rows.id.map("o'neil {}".format)))
    project.settings["layout"]["scenario"] = "none"
    project.settings["quality"]["max_rejected_share"] = 0.01
    project.settings["labels"] = {"source": {"format": "delta", "path": "source"}, "column": "y"}
    project.members(model("n 4$"))
    project.challenge(some=model("n 5$"), none=model("Dobson"))
    project.settings["products"]["A"]["checks"] = {
        "high": {"condition": "prediction > 0", "blocking": False}
    }
    said = run("run")
    assert "Dobson 5" in said and "neil" in said and "raised ValueError: <name>" in said
    run("evaluate")
    assert "Dobson 6" in run("explain", "--key", "id=o'neil 6")
    project.members(model("Dobson"))
    assert "Every row that was tried failed" in run("run")
    assert "goes back" in run("rollback")
    project.write(rows[:30], mode="append")
    assert "Examples of keys_unique" in run("run")
    history = Path(project.config.state_dir, "dagster")
    assert files_with(["neil", "Dobson"], history, project.folder / "warehouse/attempts") == {}


def test_a_warning_that_quotes_the_person_leaves_attempts_and_the_baseline_stays(
    project, prune, registry
):
    registry.add(project.booster, "for_Ann")
    project.settings["layout"]["scenario"] = "none"
    project.settings["quality"]["max_rejected_share"] = 0.1
    project.members("models:/for_{name}@champion")
    project.write(rows := with_a_person())
    assert NAME in " ".join(project.score().warnings)
    project.write(rows := rows[rows.id != PERSON])
    project.score(NEXT_DAY)
    prune("--key", f"id={PERSON}", "--yes")
    assert traces(project) == {}
    assert project.read("attempts", "run_date").state.tolist() == ["published"] * 2
    assert project.score(NEXT_DAY).metadata["outcome"] == "unchanged"
    assert not failed(project.score())
    project.assert_predicted(rows)


@pytest.mark.parametrize("has_left", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_values_of_a_person_with_many_rows_leave_the_profiles(
    project, prune, registry, has_left
):
    rows = feature_rows(120, products="A").assign(person=[1] * 90 + [2] * 30)
    rows["name"], rows.loc[rows.person == 2, "x"] = rows.person.map({1: "Ann", 2: NAME}), 98765.43
    project.settings["layout"]["scenario"] = "none"
    project.settings["features"]["key"] = ["person", "id"]
    project.members(registry.add_function(lambda frame: frame.x, example=rows[["x", "name"]]))
    project.write(rows)
    project.score()
    if has_left:
        project.write(rows[rows.person == 1])
        assert not project.predict(accept=["rows_as_expected", "inputs_stable"]).blockers
    assert files_with([NAME], project.folder / "warehouse/attempts")
    prune("--key", "person=2", "--yes")
    assert traces(project, [NAME, "98765.4"]) == {}
    assert "Ann" in project.read("attempts", "recorded_at").profile.iloc[-1]
