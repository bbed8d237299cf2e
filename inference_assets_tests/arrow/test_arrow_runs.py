import datetime as dt
import os
import subprocess
import sys
import threading
import time

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from inference_assets.compute.arrow import ArrowCompute
from inference_assets.errors import ConfigError, DataError
from inference_assets.lake.tally import tally
from inference_assets.steps.census import take_census
from inference_assets.steps.messages import PredictionsRequest
from inference_assets_tests.project import DAY, NEXT_DAY, failed, feature_rows

# Runs a command, and then names the slow packages that it imported.
WATCHED = """
import atexit, sys
from inference_assets.cli import main
atexit.register(lambda: print(*sorted({"dagster", "py4j", "pyspark"} & set(sys.modules))))
main()"""


@pytest.fixture
def kind():
    return "arrow"


def test_init_run_and_score_need_no_java_and_import_no_pyspark(project):
    def imported(*arguments):
        bare = {"PATH": "", "JAVA_HOME": "", "MLFLOW_TRACKING_URI": project.registry.uri}
        bare["INFERENCE_CACHE"] = str(project.folder / "cache")
        command = [sys.executable, "-c", WATCHED, *map(str, arguments)]
        said = subprocess.check_output(
            command, cwd=project.folder, env=os.environ | bare, text=True
        )
        return said.splitlines()[-1]

    (rows := feature_rows()).to_parquet(project.folder / "rows.parquet")
    assert imported("init", "rows.parquet", "--model", project.model) == ""
    assert imported("run", "--date", DAY) == "dagster"
    assert imported("score", "rows.parquet", "--model", project.model, "--output", "a.csv") == ""
    expected = pytest.approx(project.booster.predict(rows[["x", "y"]]))
    assert project.read("predictions_all").prediction.tolist() == expected
    assert pd.read_csv(project.folder / "a.csv").prediction.tolist() == expected


@pytest.mark.parametrize(
    ("settings", "line"),
    [
        ({"layout": {"scenario": "liquid"}}, "layout.scenario: liquid"),
        ({"storage": {"schema": "main.scores"}}, "storage.schema"),
        ({"source": {"table": "a.b"}}, "features.source.table"),
        ({"source": {"sql": "a.sql", "tables": {"t": {"table": "a.b"}}}}, "source.tables.t.table"),
        ({"source": {"format": "jdbc"}}, "features.source.format: jdbc"),
        ({"source": {"format": "orc", "path": "a"}}, "features.source.format: orc"),
        ({"source": {"format": "parquet", "path": "a", "schema": "id int"}}, "source.schema"),
        ({"source": {"format": "csv", "path": "a", "schema": "v array<int>"}}, "source.schema"),
        ({"source": {"format": "csv", "path": "a", "options": {"mode": "x"}}}, "options.mode"),
        ({"source": {"format": "csv", "path": "a", "options": {"sep": "||"}}}, "options.sep"),
    ],
)
def test_what_only_spark_can_do_is_refused_with_its_line(project, settings, line):
    assert project.config.layout.scenario == "none"
    (project.settings["features"] if "source" in settings else project.settings).update(settings)
    with pytest.raises(ConfigError, match=f"{line}` cannot go with `compute.kind: arrow`"):
        _ = project.config


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("stored", ["delta", "folders"])
def test_other_dates_files_are_not_read(project, stored, as_text):
    rows = pd.concat([feature_rows(), feature_rows(date=NEXT_DAY)])
    table = pa.table(rows.astype({"day": str}) if as_text else rows).drop("__index_level_0__")
    if stored == "delta":
        write_deltalake(project.folder / "source", table, partition_by="day")
    else:
        project.settings["features"]["source"] = {"format": "parquet", "path": "source"}
        pq.write_to_dataset(table, project.folder / "source", ["day"])
    (other,) = (project.folder / "source" / f"day={NEXT_DAY}").iterdir()
    other.write_bytes(b"PAR1" + b"\xff" * 2000 + other.read_bytes()[2004:])  # all but its footer
    project.score()
    project.assert_predicted(feature_rows())
    with pytest.raises(DataError, match="cannot be read"):
        project.features(NEXT_DAY)


def test_patterns_hidden_files_and_subfolders_are_read_as_spark_reads_them(project):
    names = ["a/1", "a/2", "b/3", "b/_4", "b/.5", "b/more/6"]
    for number, name in enumerate(names):
        (path := project.folder / "files" / f"{name}.parquet").parent.mkdir(
            exist_ok=True, parents=True
        )
        feature_rows(1).assign(id=number).to_parquet(path)
    for path, options, ids in [
        ("files/*/{1,3}.parquet", {}, [0, 2]),
        ("files", {"recursiveFileLookup": "true"}, [0, 1, 2, 5]),
        ("files/b", {}, [2]),
    ]:
        source = {"format": "parquet", "path": path, "options": options}
        project.settings["features"]["source"] = source
        warnings = project.features().warnings
        assert project.read("features").id.tolist() == ids
    assert "6.parquet" in warnings[0]


def test_later_dates_bring_fields_local_times_and_values_for_an_empty_column(project):
    first = feature_rows(1).assign(s=[{"a": 1}], empty=None)
    second = feature_rows(1, NEXT_DAY).assign(s=[{"b": "x", "a": 2}], empty="full")
    for rows in (first, second.assign(at=dt.datetime(2026, 1, 2, 9)), first):
        project.write_parquet(rows)
        project.features(rows.day[0])
    landed = project.read("features", "day")
    assert landed.s.tolist() == [{"a": 1, "b": None}, {"a": 2, "b": "x"}]
    assert (landed["empty"].tolist(), landed["at"][1].hour) == ([None, "full"], 9)


def test_a_fingerprint_tells_where_each_value_and_null_is(project):
    def fingerprint(**columns):
        with project.engine.serving(project.config.features, {}):
            return tally(project.frame(pa.table(columns)))

    tables = [
        {"a": [1, 2], "b": [3, 4]},
        {"a": [1, 2], "b": [4, 3]},
        {"a": [3, 4], "b": [1, 2]},
        {"a": [1, None], "b": [None, 1]},
        {"a": [1, None], "b": [1, None]},
        *({"a": [value]} for value in ([1, None], [None, 1], [1], [1, 1], [1, 1, 1])),
        *({"a": [value]} for value in ([[1], [2]], [[1, 2]], [[1, 2], []], [[1, 2], None])),
        *({"a": [{"p": p, "q": q}]} for p, q in ((1, 2), (2, 1), ([1], [2, 3]), ([1, 2], [3]))),
    ]
    assert len({fingerprint(**columns) for columns in tables}) == len(tables)
    assert fingerprint(a=[1, 2]) == fingerprint(b=pa.nulls(2, pa.int8()), a=[2, 1])


def slow_member(registry, seconds_a_row):
    return registry.add_function(
        lambda frame: time.sleep(seconds_a_row * len(frame)) or [os.getpid()] * len(frame)
    )


@pytest.mark.slow
def test_a_slow_member_runs_in_a_process_a_core(project, registry):
    project.write(feature_rows(1000, products="A"))
    project.members(slow_member(registry, 0.01))
    assert set(failed(project.score())) <= {"rows_scored_alike"}
    pids = set(project.read("predictions_a").prediction)
    assert (len(pids), os.getpid() in pids) == (2, False)


@pytest.mark.slow
def test_a_run_that_is_ended_stops_scoring_and_publishes_nothing(project, registry):
    project.write(feature_rows(1000, products="A"))
    project.members(slow_member(registry, 0.3))
    project.pin()
    compute, request = (
        ArrowCompute(),
        PredictionsRequest(config=project.config, date=DAY, product="A"),
    )
    compute.submit(request)
    time.sleep(15)
    (ending := threading.Thread(target=compute.teardown_after_execution, args=[None])).start()
    ending.join(120)
    assert (ending.is_alive(), project.table("predictions_a").exists) == (False, False)
    project.members(project.model)
    assert project.score().rows == 1000


@pytest.mark.parametrize("kind", ["arrow"])
def test_a_census_in_rounds_is_the_same(project, monkeypatch):
    rows = feature_rows()
    frame = project.frame(rows.iloc[[*rows.index, 7, 7, 200]])
    given = project.engine, frame, project.config.features, 0
    whole = take_census(*given)
    monkeypatch.setattr("inference_assets.arrow.database.ROWS_A_ROUND", 40)
    assert take_census(*given) == whole
    assert len(whole.repeats) == 2
