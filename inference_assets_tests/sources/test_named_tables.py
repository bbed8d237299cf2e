"""A SQL source that reads named tables, on either engine."""

import datetime as dt
import math
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from inference_assets.config.features import Source
from inference_assets.errors import ConfigError, DataError
from inference_assets.steps import messages
from inference_assets.steps.feature_table import FeatureTable
from inference_assets_tests.project import DAY, NEXT_DAY, collected, feature_rows

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]

QUERY = """
-- It's the price's change since the day before :run_date; {a remark}
WITH today AS (SELECT * FROM Items WHERE day = :run_date)
SELECT t.id, t.line, t.half, t.day, t.x - b.x AS x, s."Floor Area" AS y,
    s.store, r':run_date' AS note
FROM today t
JOIN items b ON b.id = t.id AND b.day = date_sub(:run_date, 1)
JOIN stores s ON s.store = t.store;  -- the end
"""
# Each has another value, or none, if it is given to DuckDB as it is.
EXPRESSIONS = {
    "n / 2": 3.5,
    "n div 2": 3,
    "pmod(-n, 3)": 2,
    "small / 3": pytest.approx(pa.scalar(0.1, pa.float32()).as_py() / 3, rel=1e-12),
    "cast(x AS int)": 2,
    "cast(-price AS bigint)": -1,
    "int('12') + cast(n > 1 AS int) + coalesce(cast(NULL AS int), 0)": 13,
    "try_cast('a' AS int)": None,
    "sum(n) OVER ()": 8,
    "sum(price) OVER ()": Decimal("1.50"),
    "row_number() OVER (ORDER BY x)": 2,
    "row_number() OVER (ORDER BY x DESC)": 1,
    "percentile(n, 0.5) OVER ()": 4.0,
    "dayofweek(day)": 5,
    "extract(dow FROM day)": 5,
    "date_part('dow', day)": 5,
    "weekday(day)": 3,
    "day - INTERVAL 1 DAY": dt.date(2025, 12, 31),
    "date_add(:run_date, int(n))": dt.date(2026, 1, 8),
    "add_months(day, 1)": dt.date(2026, 2, 1),
    "trunc(day + 40, 'MM')": dt.date(2026, 2, 1),
    "datediff(day, '2025-12-30')": 2,
    "hour(at)": 5,
    "to_date(at)": NEXT_DAY,
    "date_format(at, 'yyyy-MM-dd HH')": "2026-01-02 05",
    "date_trunc('day', at)": dt.datetime(2026, 1, 1, 15, tzinfo=dt.UTC),
    "at + INTERVAL 1 DAY": dt.datetime(2026, 1, 2, 20, tzinfo=dt.UTC),
    "from_utc_timestamp(at, 'Asia/Kolkata')": dt.datetime(2026, 1, 2, 1, 30, tzinfo=dt.UTC),
    "to_utc_timestamp(at, 'Asia/Kolkata')": dt.datetime(2026, 1, 1, 14, 30, tzinfo=dt.UTC),
    "datediff(HOUR, at, at + INTERVAL 150 MINUTES)": 2,
    "datediff(MONTH, day - 1, day)": 0,
    "dateadd(day, 1)": NEXT_DAY,
    "cast(at AS string)": "2026-01-02 05:00:00",
    r"date_format(at, 'dd\'T\'HH')": "02T05",
    "price div 1": 1,
    "cast(x AS decimal)": 3,
    "try_cast('2.7' AS int)": None,
    "cast(floor(x) AS string)": "2",
    "isnan(nullif(x, x))": False,
    "count_if(nullif(x, x) > 0) OVER ()": 0,
    "size(collect_list(nullif(n, n)) OVER ())": 0,
    "min_by(x, n) OVER ()": None,
    "'O''Hare' || ''": "O'Hare",
    r"regexp_replace(`a name`, '(a)_(b)', '$2$1\\$1')": "ba$1",
    "array_position(list, 5)": 0,
    "array_contains(array(1, NULL), 5)": None,
    "array_distinct(array(2, NULL, 1, 2))": [2, None, 1],
    "ln(n - 7)": None,
    "log(n)": pytest.approx(math.log(7)),
    "isnan(sqrt(-n))": True,
    "concat(`a name`, NULL)": None,
    "split(`a name`, '_')[0]": "a",
    "list[0] + element_at(list, 2)": 30,
    r"""'aXb' LIKE 'a\\_b' OR "a name" NOT LIKE 'a\\_b'""": False,
}


@pytest.fixture
def query(project):
    """Gives the project three dates of `items` in Delta, `stores` as CSV, and the query."""
    days = [DAY - dt.timedelta(1), DAY, NEXT_DAY]
    items = pd.concat([feature_rows(20, day, seed) for seed, day in enumerate(days)])
    project.items = items.assign(store=["007", "7"] * 30)
    project.write(project.items)
    (project.folder / "stores.csv").write_text("store;Floor Area\n007;1,5\n7;2,5\n", "utf-8-sig")
    tables = {
        "items": {"format": "delta", "path": "source"},
        "stores": {"format": "csv", "path": "stores.csv"},
    }

    def write(text, **more):
        (project.folder / "features.sql").write_text(text)
        project.settings["features"]["source"] = {"sql": "features.sql", "tables": tables | more}

    write(QUERY)
    return write


def opened(project):
    features = project.config.features
    with project.engine.serving(features, {}):
        return collected(project.engine.reader(features).open(DAY))


def test_a_date_is_scored_from_a_join_and_lands_again_only_after_a_change(project, query):
    def lands():
        before = project.table("features").version
        project.features()
        return project.table("features").version > before

    project.score()
    before, today = (project.items[20 * n : 20 * n + 20] for n in (0, 1))
    project.assert_predicted(today.assign(x=today.x - before.x, y=[1.5, 2.5] * 10))
    landed = project.read("features")
    assert (set(landed.store), set(landed.note)) == ({"007", "7"}, {":run_date"})
    assert not lands()
    project.write(project.items[:1].assign(id=99), mode="append")
    assert (lands(), lands()) == (True, False)
    (project.folder / "stores.csv").write_text("store\tFloor Area\n007\t1.25\n7\t3\n")
    assert lands()
    query(QUERY.replace("t.x - b.x", "t.x"))
    assert (lands(), lands()) == (True, False)
    query(QUERY.replace("t.x - b.x", "year(current_date)"))
    assert (lands(), lands()) == (True, True)


def test_a_change_in_an_earlier_dates_folder_changes_the_version(project, query):
    def version():
        return project.engine.reader(project.config.features).version(DAY)

    query(QUERY, items={"format": "parquet", "path": "files"})
    project.items.to_parquet(project.folder / "files", partition_cols=["day"], index=False)
    before = version()
    project.items[:1].to_parquet(project.folder / "files", partition_cols=["day"], index=False)
    assert None is not before != version()


def test_a_table_may_be_a_list_of_one_column(project, query):
    (project.folder / "open.csv").write_text("store\n007\n")
    text = "SELECT id FROM items WHERE day = :run_date AND store IN (SELECT store FROM open_stores)"
    query(text, open_stores={"format": "csv", "path": "open.csv"})
    assert sorted(opened(project)["id"].to_pylist()) == list(range(0, 20, 2))


@pytest.mark.one_engine
@pytest.mark.on_arrow
@pytest.mark.parametrize("kind", ["arrow"])
def test_a_commit_during_the_landing_is_left_for_the_next_run(project, query, monkeypatch):
    def land_and_commit(self, version):
        land(self, version)
        project.write(project.items[:1].assign(id=99), mode="append")

    land = FeatureTable._land
    monkeypatch.setattr(FeatureTable, "_land", land_and_commit)
    assert project.features().rows == 20


def test_the_dialects_agree(project, query):
    columns = {
        "n": [7, 1],
        "x": [2.7, None],
        "small": pa.array([0.1, None], pa.float32()),
        "price": pa.array([Decimal("1.50"), None], pa.decimal128(10, 2)),
        "day": [DAY, DAY],
        "at": pa.array([dt.datetime(2026, 1, 1, 20), None], pa.timestamp("us", "UTC")),
        "a name": ["a_b", None],
        "list": [[10, 20], [1, 2]],
    }
    pq.write_table(pa.table(columns), project.folder / "t.parquet")
    project.settings["features"]["timezone"] = "Asia/Tokyo"
    selected = ", ".join(f"{sql} AS c{number}" for number, sql in enumerate(EXPRESSIONS))
    query(
        f"SELECT * FROM (SELECT /*+ REPARTITION(2) */ {selected}, n FROM t) WHERE n = 7",
        t={"format": "parquet", "path": "t.parquet"},
    )
    rows = opened(project)
    assert dict(zip(EXPRESSIONS, rows.to_pylist()[0].values(), strict=False)) == EXPRESSIONS
    assert rows.schema.types[list(EXPRESSIONS).index("sum(n) OVER ()")] == pa.int64()


def test_the_sensor_finds_the_dates_and_the_fingerprint_of_what_lands(project, query):
    (project.folder / "dates.sql").write_text("SELECT DISTINCT day FROM items")
    project.settings["features"]["source"]["dates_sql"] = "dates.sql"
    dates = project.step(messages.DatesRequest, NEXT_DAY, since=DAY).result["dates"]
    assert dates == [str(DAY), str(NEXT_DAY)]
    found = project.step(messages.SourceRequest, NEXT_DAY, dates=[DAY]).result
    assert found == {str(DAY): project.features().data_version}


def test_doctor_names_a_mistake_in_the_query_for_dates(project, query):
    (project.folder / "dates.sql").write_text("SELECT DISTINCT dayy FROM items")
    project.settings["features"]["source"]["dates_sql"] = "dates.sql"
    findings = str(project.step(messages.DoctorRequest).result["findings"])
    assert "dates_sql" in findings and "dayy" in findings


def test_a_mistake_is_named_and_nothing_lands(project, query):
    rest = "id, line, half, day FROM items"
    for text, message in [
        ("SELECT * FROM itemz", r"itemz.*features\.source"),
        (f"SELECT nothing, {rest}", r"nothing.*features\.source\.sql"),
        (f'SELECT {rest} WHERE line = "A"', r"\bA\b.*features\.source\.sql"),
        (f"SELECT id AS ID, {rest}", "share a name"),
        (f"SELECT 1 / id AS x, {rest}", "(?i)divi.* by.zero"),
        (f"SELECT cast(line AS int) AS x, {rest}", r"'A'.*features\.source"),
        ("DELETE FROM items", r"features\.source\.sql"),
        (f"SELECT {rest}; DROP TABLE items", r"features\.source\.sql"),
        ("SELECT * FROM gone", r"nowhere.*features\.source\.tables\.gone"),
    ]:
        query(text, **{"gone": {"format": "csv", "path": "nowhere"}} if "gone" in text else {})
        with pytest.raises((ConfigError, DataError), match=message):
            project.features()
    assert project.table("features").is_blank


@pytest.mark.one_engine
@pytest.mark.on_arrow
@pytest.mark.parametrize("kind", ["arrow"])
@pytest.mark.parametrize("stored", ["delta", "parquet"])
def test_arrow_reads_only_the_dates_that_the_query_needs(project, query, stored):
    from deltalake import write_deltalake

    folder, rows = project.folder / "by_day", pa.table(project.items.reset_index(drop=True))
    if stored == "delta":
        write_deltalake(folder, rows, partition_by="day")
    else:
        pq.write_to_dataset(rows, folder, ["day"])
    (other,) = (folder / f"day={NEXT_DAY}").iterdir()
    other.write_bytes(b"PAR1" + b"\xff" * 900 + other.read_bytes()[904:])  # all but its footer
    items = {"format": stored, "path": "by_day"}
    week = """
        SELECT id, line, half, max(day) AS day, sum(x) AS x FROM items
        WHERE day BETWEEN :run_date - INTERVAL 7 DAYS AND :run_date GROUP BY ALL
    """
    for text in (QUERY, "SELECT * FROM items", week):
        query(text, items=items)
        assert project.features().rows == 20
    expected = project.items[:40].groupby("id").x.sum()
    assert project.read("features").x.tolist() == pytest.approx(expected.tolist())
    with pytest.raises(DataError, match=r"by_day.* cannot be read"):
        project.features(NEXT_DAY)


@pytest.mark.one_engine
@pytest.mark.on_arrow
@pytest.mark.parametrize("kind", ["arrow"])
def test_skipping_files_loses_no_row(project, query):
    import duckdb
    from deltalake import write_deltalake

    days = [dt.date(1800, 1, 1), DAY, NEXT_DAY, dt.date(2026, 1, 9), dt.date.max, None]
    times = [day and dt.datetime(min(day.year, 2500), day.month, day.day, 23) for day in days]
    rows = pa.table({"id": range(6), "day": days, "time": times, "text": [*"abcde", None]})
    write_deltalake(project.folder / "skipped", rows, partition_by=["day", "text"])
    conditions = [
        "day >= :run_date",
        "day < :run_date + 1",
        "day <> :run_date",
        "day IS NULL OR day = :run_date",
        "day IN (:run_date, :run_date + 8)",
        "NOT day BETWEEN :run_date AND :run_date + 1",
        "day = :run_date OR id = 4",
        "time >= :run_date + 1 AND time < :run_date + 2",
        "text > 'b' OR text IS NULL",
        "day IN (SELECT max(day) FROM t WHERE id < 3)",
    ]
    parts = (f"SELECT {n} AS n, id FROM t WHERE {each}" for n, each in enumerate(conditions))
    query(text := " UNION ALL ".join(parts), t={"format": "delta", "path": "skipped"})
    with duckdb.connect() as database:
        database.from_arrow(rows).create("t")
        expected = database.sql(text.replace(":run_date", f"DATE '{DAY}'")).fetchall()
    assert sorted(tuple(row.values()) for row in opened(project).to_pylist()) == sorted(expected)


@pytest.mark.one_engine
@pytest.mark.on_arrow
@pytest.mark.parametrize("kind", ["arrow"])
def test_the_commands_work_and_an_erased_key_does_not_return(project, query, command):
    def run(*arguments):
        project.save()
        status, output, errors = command(*arguments, "--config", project.path)
        return status, output + errors

    query(QUERY.replace("date_sub(:run_date, 1)", ":run_date"))
    assert run("doctor")[0] == run("run", "--date", DAY)[0] == 0
    (spilled := project.folder / ".inference" / "spill" / "of a killed query").mkdir()
    assert (run("prune", "--key", "id=4", "--yes")[0], spilled.exists()) == (0, False)
    assert "as they were before an erasure" in run("run", "--date", DAY)[1]
    (project.folder / "stores.csv").write_text("store,Floor Area\n007,1\n7,3\n")
    assert "may still hold those who were erased" in run("run", "--date", DAY)[1]
    assert 4 not in {*project.read("features").id, *project.read("predictions_a").id}


@pytest.mark.parametrize("quoted", ["':run_date'", '":run_date"', "'{{ ds }}'"])
def test_a_run_date_in_quotes_is_refused(project, query, quoted):
    """A colon sorts after every digit, so this sum would take in the rows of later dates too."""
    query(f"SELECT :run_date AS day, sum(x) AS x FROM items WHERE string(day) <= {quoted}")
    with pytest.raises(ConfigError, match="without quotes"):
        opened(project)

    query("SELECT count(*) AS n FROM items WHERE string(day) <= string(:run_date)")
    assert opened(project).to_pylist() == [{"n": 40}]


@pytest.mark.one_engine
@pytest.mark.on_arrow
@pytest.mark.parametrize("kind", ["arrow"])
def test_arrow_refuses_what_it_cannot_run_as_spark_would(project, query):
    for text, message in [
        (f"SELECT * FROM read_csv('{project.folder}/stores.csv')", "features.source.tables"),
        ("SELECT hash(id) AS h FROM items", "other values than on Spark"),
        ("SELECT date_format(day, 'yyyy-Q') AS q FROM items", "nothing for Q"),
        ("SELECT transform(array(5), (x, n) -> n) AS n", "index would start at 1"),
        ("SELECT explode(array(1, 2)) AS a, explode(array(3, 4)) AS b", "Spark crosses them"),
        ("SELECT * FROM items WHERE day = $run_date", "written as :run_date"),
        ("SELECT stor FROM items", 'nearest columns are "store"'),
        ("SELECT INTERVAL 1 DAY AS i", "Make it a number"),
    ]:
        query(text)
        with pytest.raises(DataError, match=message):
            opened(project)


@pytest.mark.one_engine
@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"table": "a", "tables": {"t": {"table": "b"}}}, "tables goes with sql"),
        ({"sql": "a", "tables": {"a b": {"table": "b"}}}, "no name for SQL"),
        ({"sql": "a", "tables": {"t": {"sql": "b"}}}, "cannot be a query"),
        ({"sql": "a", "tables": {"t": {"table": "b"}, "T": {"table": "c"}}}, "only in case"),
    ],
)
def test_tables_that_make_no_sense_are_refused(source, message):
    with pytest.raises(ValueError, match=message):
        Source.model_validate(source)
