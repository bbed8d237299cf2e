"""On Derby, which comes with Spark."""

import traceback

import pytest

from inference_assets.errors import ConfigError, InferenceError
from inference_assets.spark.sources.formats import format_of
from inference_assets_tests.project import DAY, feature_rows

PASSWORD = "s3cret-Word"
ROWS = feature_rows(40)


@pytest.fixture(scope="module")
def url(spark, tmp_path_factory):
    folder, java = tmp_path_factory.mktemp("derby"), spark._jvm.java
    java.lang.System.setProperty("derby.stream.error.file", str(folder / "derby.log"))
    url = f"jdbc:derby:memory:{folder.name}"
    connection = java.sql.DriverManager.getConnection(f"{url};create=true;user=scorer")
    columns = '"id" INT, "line" VARCHAR(9), "half" VARCHAR(9), "day" DATE, X DOUBLE, Y DOUBLE'
    values = [f"({r.id}, '{r.line}', '{r.half}', '{r.day}', {r.x:e}, 1)" for r in ROWS.itertuples()]
    for statement in (
        f"CREATE TABLE features ({columns})",
        f"INSERT INTO features VALUES {', '.join(values)}",
        f"CALL SYSCS_UTIL.SYSCS_CREATE_USER('scorer', '{PASSWORD}')",
    ):
        connection.createStatement().execute(statement)
    with pytest.raises(Exception, match="shutdown"):  # it asks for passwords from its next start
        java.sql.DriverManager.getConnection(f"{url};shutdown=true")
    return url


@pytest.fixture
def source(project, url, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", PASSWORD)
    project.settings["features"]["source"] = {
        "format": "jdbc",
        "options": {"url": url, "dbtable": "features", "user": "scorer"},
        "options_from_env": {"password": "DB_PASSWORD"},
    }
    return project.settings["features"]["source"]


def test_a_table_lands_in_parallel_and_its_password_is_stored_nowhere(project, source):
    bounds = {"partitionColumn": "id", "lowerBound": 10, "upperBound": 30, "numPartitions": 3}
    source["options"] |= bounds
    assert (
        format_of(project.spark, project.config.features).open(DAY).native.rdd.getNumPartitions()
        == 3
    )
    report = project.features()
    landed = project.read("features")
    assert landed.id.tolist() == ROWS.id.tolist()
    assert landed.X.tolist() == pytest.approx(ROWS.x.tolist(), 1e-5)
    written = [path.read_bytes() for path in project.folder.rglob("*") if path.is_file()]
    assert PASSWORD.encode() not in b"".join([*written, report.model_dump_json().encode()])


def test_a_mistake_is_named_without_the_secret(project, source, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "wrong")
    with pytest.raises(InferenceError, match="authentication failure"):
        project.features()
    monkeypatch.delenv("DB_PASSWORD")
    with pytest.raises(ConfigError, match="DB_PASSWORD, which is not set"):
        project.features()

    del source["options"]["url"]
    source["options_from_env"] = {"url": "DB_URL"}
    monkeypatch.setenv("DB_URL", f"jdbc:nothing:db;password={PASSWORD}")
    with pytest.raises(ConfigError, match=r"no JDBC driver.*features\.source\.packages"):
        project.features()


def test_a_secret_that_the_database_quotes_is_hidden(project, source, monkeypatch):
    monkeypatch.setenv("DB_TABLE", secret := "no_such".upper())
    source["options_from_env"]["dbtable"] = "DB_TABLE"
    with pytest.raises(InferenceError, match=r"'\*\*\*' does not exist") as caught:
        project.features()
    assert secret not in "".join(traceback.format_exception(caught.value))


@pytest.mark.slow
def test_a_password_in_the_config_works_with_a_warning(project, source):
    source["options"]["password"] = PASSWORD
    del source["options_from_env"]
    report = project.features()
    assert report.rows == len(ROWS)
    assert "options_from_env" in report.warnings[0]
