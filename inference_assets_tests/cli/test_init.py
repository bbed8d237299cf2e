import datetime as dt
import gzip
import shlex

import pandas as pd
import pytest
from PIL import Image

from inference_assets.config.loading import load_config
from inference_assets_tests.project import DAY, NEXT_DAY, feature_rows
from inference_assets_tests.registry import train_booster
from inference_assets_tests.sources.reading import example, tfrecords

ROWS = pd.concat([feature_rows(30), feature_rows(30, NEXT_DAY, seed=1)])


@pytest.fixture
def init(command, project, monkeypatch):
    """The config that the command writes, and the command that it says to run next."""
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", project.registry.uri)

    def run(*arguments):
        code, said, errors = command("init", *arguments)
        assert code == 0, errors
        return load_config(), shlex.split(said.rpartition("inference-assets ")[2])

    return run


@pytest.fixture
def refusal(command, init, project):
    def run(*arguments):
        code, _, errors = command("init", *arguments)
        assert (code, errors.count("\n"), project.path.exists()) == (1, 1, False)
        return errors

    return run


@pytest.mark.slow
def test_a_classifier_and_a_regressor_are_warned_of_by_init_and_by_a_run(init, command, project):
    ROWS.to_parquet("rows.parquet", index=False)
    churn = train_booster(ROWS[["x", "y"]], target=ROWS.x > 0, objective="binary")
    models = [project.registry.add(churn), project.model]
    _, said, _ = command("init", "rows.parquet", "--model", models[0], "--model", models[1])
    assert "is a classifier and" in " ".join(said.split())
    project.write(ROWS)
    project.members(*models)
    assert "is a classifier and" in project.pin().warnings[0]


def test_named_models_each_become_a_product_of_every_row(init, refusal, command, project):
    ROWS.rename(columns={"line": "product"}).to_parquet("rows.parquet", index=False)
    spend, churn = (f"--model={name}={project.model}" for name in ("spend", "Churn risk"))
    assert "has no NAME=" in refusal("rows.parquet", spend, "--model", project.model)
    config, following = init("rows.parquet", spend, churn)
    assert (list(config.products), config.features.product_column) == (
        ["spend", "Churn risk"],
        None,
    )
    assert command(*following)[0] == 0
    assert [len(project.read(f"predictions_{name}")) for name in ("spend", "churn_risk")] == [
        30,
        30,
    ]


def test_a_spreadsheets_file_gets_its_options_and_its_text_stays_text(init, project):
    product, key = "product: #1", 'it\'s "id"\u2028'
    text = ROWS.assign(line=ROWS.line.map({"A": "null", "B": "010"}), day=pd.to_datetime(ROWS.day))
    text = text.rename(columns={"line": product, "id": key}).assign(born=DAY)
    text["day"] += pd.Timedelta(days=20)
    name = "~ rows, #1.csv"
    text.to_csv(f"./{name}", sep=";", decimal=",", date_format="%d.%m.%Y", index=False)
    config, following = init(f"./{name}", "--model", project.model)
    features = config.features
    assert features.source.path == str(project.folder / name)
    assert features.source.options == {"sep": ";", "decimal": ",", "dateFormat": "d.M.yyyy"}
    assert (features.key, features.date, features.slice_columns) == (
        (key,),
        "day",
        [product, "half"],
    )
    assert (list(config.products), config.start_date) == (["010", "null"], dt.date(2026, 1, 21))
    assert following == ["run", "--date", "2026-01-22"]


@pytest.mark.slow
@pytest.mark.parametrize("form", ["delta", "parquet", "csv", "json", "tfrecord", "table"])
def test_the_next_command_scores_the_last_date(init, command, project, form):
    name, text = "source", ROWS.astype({"day": str})
    if form == "delta":
        project.write(ROWS)
    elif form == "parquet":
        ROWS.to_parquet(name, partition_cols=["day"], index=False)
    elif form == "csv":
        text.to_csv(name := "rows.tsv.gz", sep="\t", index=False)
    elif form == "json":
        text.to_json(name := "rows.json", orient="records", indent=2, double_precision=15)
    elif form == "tfrecord":
        encoded = text.map(lambda value: value.encode() if isinstance(value, str) else value)
        records = tfrecords(*(example(**row) for row in encoded.to_dict("records")))
        (project.folder / (name := "rows.tfrecord.gz")).write_bytes(gzip.compress(records))
    else:
        project.frame(ROWS).native.write.format("delta").saveAsTable(name := "default.for_init")
    config, following = init(name, "--model", project.model)
    assert (config.start_date, config.features.key) == (DAY, ("id",))
    code, _, errors = command(*following)
    assert code == 0, errors
    scored = project.read("predictions_all")
    expected = project.booster.predict(ROWS[30:][["x", "y"]])
    assert scored.day.tolist() == [NEXT_DAY] * 30
    assert scored.prediction.tolist() == pytest.approx(expected)


@pytest.mark.slow
def test_a_folder_of_images_is_scored(init, command, project, registry):
    Image.new("RGB", (4, 4)).save(photo := project.folder / "a.png")
    inputs = pd.DataFrame({"content": [b""]})
    model = registry.add_function(lambda frame: frame.content.map(len), example=inputs)
    code, _, errors = command(*init(".", "--model", model)[1])
    assert code == 0, errors
    scored = project.read("predictions_all", by="path")
    assert scored[["path", "prediction"]].to_numpy().tolist() == [["a.png", photo.stat().st_size]]


def test_a_key_can_have_two_columns_and_a_date_of_birth_is_not_the_date(init, project, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    columns = {"visits": [5, 6, 7, 8], "store_id": [1, 1, 2, 2], "ItemId": [1, 2, 1, 2]}
    born = [dt.date(1990, 1, day) for day in (1, 2, 3, 4)]
    pd.DataFrame(columns | {"birth_date": born}).to_parquet("rows.parquet")
    config, _ = init("rows.parquet")
    assert (config.features.key, config.features.date_column) == (("store_id", "ItemId"), None)
    assert config.mlflow.tracking_uri == f"sqlite:///{project.folder}/mlflow.db"
    assert 'YOUR_MODEL@champion"  # FILL IN' in project.path.read_text()


@pytest.mark.slow
def test_subfolders_are_read_and_iso_times_need_no_pattern(init, project):
    for number, name in enumerate(("data/a.csv", "data/more/b.csv")):
        (project.folder / name).parent.mkdir()
        (project.folder / name).write_text(
            f"id,date\n{number},2026-01-0{number + 1}T23:30:00-05:00\n"
        )
    config, following = init("data")
    assert config.features.source.options == {"recursiveFileLookup": "true"}
    assert (config.start_date, following[-1]) == (NEXT_DAY, "2026-01-03")


@pytest.mark.slow
def test_a_missing_header_and_a_date_that_is_none_are_pointed_out(init, refusal, project):
    (project.folder / "a.csv").write_text("1,2026-01-01,0.5\n2,2026-01-01,1.5\n")
    assert "does not read as a header" in refusal("a.csv")
    (project.folder / "a.csv").write_text("Report,\nid,date\n1,46023\n2,46023\n")
    init("a.csv")
    assert "FILL IN: date holds no dates" in project.path.read_text()


def test_a_table_of_another_cluster_is_left_to_fill_in(init, project):
    assert init("main.sales.features")[0].features.source.table == "main.sales.features"
    assert "key: [YOUR_KEY_COLUMN]  # FILL IN" in project.path.read_text()


@pytest.mark.slow
def test_what_is_ambiguous_is_asked_for(init, refusal, project):
    (project.folder / "a.csv").write_text("id,day,city\n1,02/01/2026,Zürich\n", "utf-16")
    assert "options.encoding" in (said := refusal("a.csv")) and "--option NAME=VALUE" in said
    encoding = ("--option", "encoding=UTF-16")
    assert "'d/M/yyyy' or 'M/d/yyyy'" in refusal("a.csv", *encoding)
    assert init("a.csv", *encoding, "--option", "dateFormat=d/M/yyyy")[0].start_date == NEXT_DAY


def test_a_mistake_writes_nothing(refusal, command, project):
    for name in ("data/a.csv", "mixed/a.csv", "mixed/notes.txt", "a.xlsx", "a [1].orc"):
        (project.folder / name).parent.mkdir(exist_ok=True)
        (project.folder / name).write_text("id,x\n")
    for arguments, message in [
        (["rows.csv"], "no file or folder 'rows.csv'"),
        (["featurs"], "no file, folder or table 'featurs'"),
        (["a.xlsx"], "no file whose ending"),
        (["a [1].orc"], "for a pattern"),
        (["mixed"], "holds 'notes.txt'"),
        (["s3a://bucket/rows"], "local copy"),
        (["data", "--model", "demand"], "Did you mean 'models:/demand@champion'"),
        (["data", "--option", "sep"], "not NAME=VALUE"),
        (["data", "--option", "decimal=comma"], "decimal mark"),
        (["data", "--config", "data/inference.yaml"], "read as data"),
        (["data"], "has no rows"),
    ]:
        assert message in refusal(*arguments)
    project.path.write_text("mine")
    code, _, errors = command("init", "data")
    assert (code, "never overwrites" in errors, project.path.read_text()) == (1, True, "mine")
