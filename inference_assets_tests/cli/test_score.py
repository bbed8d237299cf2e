import json
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from inference_assets.errors import combine_setting
from inference_assets_tests.registry import train_booster, training_frame

BOOSTER = train_booster()
CSV = 'code,x,y,note\n007,0.50,1,"a, ""b""\nc"\n1e3, -1.25,,NA\n12,2,3, padded \n'
INPUTS = pd.DataFrame({"x": [0.5, -1.25, 2], "y": [1, np.nan, 3]})


@pytest.fixture
def score(command, registry, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text(CSV)
    default = registry.add(BOOSTER)

    def run(source, output, *more, model=default):
        return command("score", source, "--model", model, "--output", output, *more)

    return run


def as_text(name):
    return pd.read_csv(name, dtype=str, keep_default_na=False)


def test_a_csvs_values_are_carried_as_they_were_written(score):
    assert score("rows.csv", "out.csv") == (0, "Scored 3 of 3 rows: out.csv\n", "")
    got = as_text("out.csv")
    assert got.drop(columns="prediction").equals(as_text("rows.csv"))
    assert got.prediction.astype(float).tolist() == pytest.approx(BOOSTER.predict(INPUTS), 1e-12)
    assert score("rows.csv", "out.parquet", "--keep", "CODE", "--keep", "x")[0] == 0
    got = pq.read_table("out.parquet").drop("prediction").to_pydict()
    assert got == {"code": ["007", "1e3", "12"], "x": [0.5, -1.25, 2]}


@pytest.mark.parametrize("stored", ["parquet", "delta"])
def test_rows_keep_their_order_and_their_values(score, monkeypatch, stored):
    monkeypatch.setattr("inference_assets.arrow.scoring.tasks.BATCH_ROWS", 700)
    unit = pa.timestamp("ns", "Asia/Tokyo") if stored == "parquet" else pa.timestamp("us", "UTC")
    table = pa.table(frame := training_frame(50_000))
    table = table.append_column("at", pa.array(range(len(table)), unit))
    if stored == "delta":
        write_deltalake("rows", table)
    else:
        Path("rows").mkdir()
        for part in range(5):
            pq.write_table(table.slice(10_000 * part, 10_000), f"rows/{part}.parquet", 3000)
    assert score("rows", "out.parquet")[0] == 0
    got = pq.read_table("out.parquet")
    assert got.drop("prediction").equals(table)
    np.testing.assert_allclose(got["prediction"], BOOSTER.predict(frame), 1e-12)


def test_std_adds_the_deviation_of_the_rows_that_are_scored(score, registry):
    other = registry.add_function(lambda frame: 1 / (frame.x - 2))
    assert score("rows.csv", "out.parquet", "--model", other, "--std")[0] == 3
    *got, rejected = pq.read_table("out.parquet")["prediction_std"].to_pylist()
    expected = np.std([BOOSTER.predict(INPUTS[:2]), 1 / (INPUTS.x[:2] - 2)], axis=0)
    assert (got, rejected) == (pytest.approx(expected, 1e-12), None)


def test_what_if_adds_a_curve_to_either_kind_of_file(score):
    assert score("rows.csv", "out.csv", "--what-if", "X=-1, .5,null")[0] == 0
    assert score("rows.csv", "out.parquet", "--what-if", "x,y*=0.5,2")[0] == 0
    assigned = {x: INPUTS.assign(x=x).astype(float) for x in (-1, 0.5, None)}
    scaled = {factor: INPUTS * factor for factor in (0.5, 2)}
    for curves, crossed in [
        (as_text("out.csv").what_if.map(json.loads), assigned),
        (pq.read_table("out.parquet")["what_if"].to_pylist(), scaled),
    ]:
        points = pd.DataFrame([point for curve in curves for point in curve])
        np.testing.assert_equal(points.value.to_numpy(), np.array([*crossed] * 3, float))
        expected = np.transpose([BOOSTER.predict(rows) for rows in crossed.values()])
        np.testing.assert_allclose(points.prediction, expected.ravel(), 1e-12)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("x", "Give --what-if once"),
        ("x=1,", "an empty value"),
        ("x*=1,a", "only finite numbers"),
        ("xx=1", "'xx'"),
    ],
)
def test_a_wrong_what_if_writes_nothing(score, given, message):
    code, _, errors = score("rows.csv", "out.csv", "--what-if", given)
    assert code and message in errors and not Path("out.csv").exists()


def test_json_lines_are_scored_in_their_order(score):
    pd.read_csv("rows.csv").to_json("rows.jsonl", orient="records", lines=True)
    assert (score("rows.csv", "a.csv")[0], score("rows.jsonl", "b.csv")[0]) == (0, 0)
    assert pd.read_csv("b.csv").prediction.tolist() == pd.read_csv("a.csv").prediction.tolist()


def test_a_workers_remedy_names_the_argument_and_only_during_the_command(score, registry):
    words = registry.add_function(lambda frame: ["a word"] * len(frame))
    code, _, errors = score("rows.csv", "out.csv", "--model", words)
    assert (code, "keep its output with --combine none" in errors) == (1, True), errors
    assert combine_setting("none") == "`combine: none`"


def test_models_are_combined_and_named_outputs_are_json_in_a_csv(score, registry):
    ones = registry.add_function(lambda frame: np.ones(len(frame)))
    score("rows.csv", "out.csv", "--model", ones, "--combine", "sum")
    assert pd.read_csv("out.csv").prediction.tolist() == pytest.approx(BOOSTER.predict(INPUTS) + 1)
    score(
        "rows.csv",
        "out.csv",
        model=registry.add_function(lambda frame: {"a": frame.x, "b": -frame.x}),
    )
    assert as_text("out.csv").prediction[0] == '{"a":0.5,"b":-0.5}'


def test_rows_that_cannot_be_scored_stay_and_are_counted(score, registry):
    picky = registry.add_function(lambda frame: frame.x.map(lambda x: 1 / (x - 2)) + frame.y)
    code, said, errors = score("rows.csv", "out.csv", model=picky)
    assert (code, said) == (3, "Scored 1 of 3 rows: out.csv\n")
    assert "1 (such as row 2): the prediction is NaN" in errors
    assert "1 (such as row 3): models:/" in errors and "ZeroDivisionError" in errors
    assert as_text("out.csv").prediction.str.len().gt(0).tolist() == [True, False, False]


def test_an_input_without_rows_gives_a_file_without_rows(score):
    Path("rows.csv").write_text("x,y\n")
    assert (score("rows.csv", "out.csv")[0], Path("out.csv").read_text()) == (0, "x,y,prediction\n")


def test_a_mistake_leaves_every_file_as_it_was(score, registry):
    files = {
        "out.csv": "earlier",
        "late.csv": "x,y\n" + "1,2\n" * 2_000_000 + "1,2,3\n",
        "na.csv": "x,y\n1,?\n2,3\n",
        "open.csv": 'x,y,note\n1,2,"a\n3,4,b\n5,6,"c\n',
        "scored.csv": "x,y,Prediction\n1,2,3\n",
        "few.csv": "x,z\n1,2\n",
        "rows.orc": "",
        "folder/a.csv": CSV,
    }
    Path("folder").mkdir()
    for name, text in files.items():
        Path(name).write_text(text)
    Path("link.csv").hardlink_to("rows.csv")
    for arguments, message in [
        (["rows.csv", "./rows.csv"], "is the input"),
        (["rows.csv", "link.csv"], "is the input"),
        (["folder", "folder/b.csv"], "or inside it"),
        (["row*.csv", "rows.csv"], "is the input"),
        (["rows.csv", "out.xlsx"], "End its name in .parquet or .csv"),
        (["rows.csv", "nowhere/out.csv"], "no folder nowhere"),
        (["rowz", "out.csv"], "no file or folder 'rowz'"),
        (["rows.orc", "out.csv"], "For orc, use `init`"),
        (["rows.csv", "out.csv", "--keep", "cod"], "Did you mean 'code'"),
        (["late.csv", "out.csv"], "Expected 2 columns, got 3"),
        (["na.csv", "out.csv"], "set --option nullValue to '?'"),
        (["open.csv", "out.csv"], "never closed"),
        (["scored.csv", "out.csv"], "'prediction' already"),
        (["few.csv", "out.csv"], "needs the column 'y'"),
    ]:
        code, _, errors = score(*arguments)
        assert (code, message in errors) == (1, True), errors
    code, _, errors = score("rows.csv", "out.csv", model=registry.add_function(lambda frame: 1 / 0))
    assert (code, "No row could be scored" in errors) == (1, True)
    assert (Path("out.csv").read_text(), Path("rows.csv").read_text()) == ("earlier", CSV)
    assert not list(Path().glob(".*"))
    assert score("na.csv", "out.csv", "--option", "nullValue=?")[0] == 0


def test_a_row_of_only_missing_values_keeps_its_place(score):
    Path("rows.csv").write_text(",\nx,y\n1,2\n,\n3,4\n,\n,\n")
    code, _, errors = score("rows.csv", "out.csv")
    assert (code, errors.count("are kept"), errors.count("are left out")) == (0, 1, 1)
    expected = BOOSTER.predict([[1, 2], [np.nan, np.nan], [3, 4]])
    assert pd.read_csv("out.csv").prediction.tolist() == pytest.approx(expected)


def test_a_spreadsheets_export_gives_the_clean_files_rows(score):
    lines = ["sep=;", "Sales;;;;", "", "id;x;y;size;n", "1;2.163,5;n/a;1.234;NA", ";;;;"]
    lines += [f"2;-0,5;3;850;{2**53 + 1}", "Total;2.163;3;;", ";;;;"]
    Path("rows.csv").write_text("\r\n".join(lines))
    code, _, errors = score("rows.csv", "out.parquet")
    assert (code, "The closing row 'Total', '2.163'" in errors) == (0, True)
    got = pq.read_table("out.parquet").to_pydict()
    assert got.pop("prediction") == pytest.approx(BOOSTER.predict([[2163.5, np.nan], [-0.5, 3]]))
    # No model says what the last two columns are, so they are carried as text.
    carried = {"size": ["1.234", "850"], "n": ["NA", str(2**53 + 1)]}
    assert got == {"id": [1, 2], "x": [2163.5, -0.5], "y": [None, 3], **carried}


def test_text_that_a_spreadsheet_would_run_gets_an_apostrophe_only_in_a_csv(score):
    formulas = ["=1+1", "@SUM(A1)", "-2+3+cmd|' /C calc'!A0", "+A1", "\t=1"]
    harmless = ["-5", "+49 (30) 123-456", "-1.5e-3", "-", "a=b", "-1,234.50"]
    rows = pd.DataFrame({"=note": formulas + harmless, "x": -1.5, "y": 2.0})
    rows.to_parquet("rows.parquet")
    code, _, errors = score("rows.parquet", "out.csv")
    assert (code, "6 of the output's text cells" in errors) == (0, True)
    assert as_text("out.csv")["'=note"].tolist() == [f"'{each}" for each in formulas] + harmless
    assert score("rows.parquet", "out.parquet")[2] == ""
    assert pd.read_parquet("out.parquet").drop(columns="prediction").equals(rows)


def test_parquet_files_need_no_ending(score):
    Path("rows/store=NULL").mkdir(parents=True)
    Path("rows/store=NULL_$folder$").touch()
    INPUTS.to_parquet("rows/store=NULL/20260101_000000_00001_abcde")
    assert score("rows", "out.parquet")[0] == 0
    got = pd.read_parquet("out.parquet")
    assert got.prediction.tolist() == pytest.approx(BOOSTER.predict(INPUTS))
    assert got.store.isna().all()


def test_no_carried_value_changes_on_its_way_to_parquet(score):
    for folder in ("v=1.1", "v=1.10"):
        Path("rows", folder).mkdir(parents=True)
        Path("rows", folder, "a.csv").write_text('x,y,code\n1,2,12E345\n1,2, "3" \n')
    Path("rows/v=1.1/_b.csv").write_text("x,y,code\n1,2,3\n")
    assert "_b.csv" in score("rows/*/*.csv", "out.parquet")[2]
    Path("rows/v=1.1/_b.csv").unlink()
    score("rows", "out.parquet", "--keep", "v", "--keep", "code")
    got = pq.read_table("out.parquet").drop("prediction").to_pydict()
    assert got == {"v": ["1.1", "1.1", "1.10", "1.10"], "code": ["12E345", "3"] * 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('x,y,note\n1,2,"a\nb"\n1,2,"Big" deal\n', "starts '1,2,\"Big\" deal'"),
        ('x,y,note\n1,2,"cut o', "never closed"),
        ("x;y\n1.234;1\n850;2\n12.500;3\n", "'x' holds '12.500'"),
        ("x" * 5_000_000, "cannot be read"),
    ],
    ids=range(4),
)
def test_a_csv_that_would_be_misread_is_refused(score, text, message):
    Path("rows.csv").write_text(text)
    code, _, errors = score("rows.csv", "out.parquet")
    assert (code, message in errors) == (1, True), errors


def test_a_terminated_command_leaves_no_file(score, monkeypatch):
    def terminate(*_):
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr("inference_assets.arrow.scoring.files.Outcome.add_rows", terminate)
    assert score("rows.csv", "out.csv")[0] == 128 + signal.SIGTERM
    assert not [*Path().glob(".*"), *Path().glob("out*")]


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_file_that_lacks_an_input_is_not_scored_as_missing_values(score, ending):
    Path("rows").mkdir()
    for name, rows in (("a", INPUTS), ("b", INPUTS.drop(columns="y").assign(z=1))):
        getattr(rows, f"to_{ending}")(f"rows/{name}.{ending}", index=False)
    code, _, errors = score("rows", "out.csv")
    assert (code, "Some of the files lack 'y', which the models need" in errors) == (1, True)


def test_a_file_that_is_replaced_while_it_is_scored_leaves_no_output(score, monkeypatch):
    def add_rows(outcome, reasons):
        outcome.rows += len(reasons)
        Path("rows.csv").write_text(CSV.replace("0.50", "0.755"))

    monkeypatch.setattr("inference_assets.arrow.scoring.files.Outcome.add_rows", add_rows)
    code, _, errors = score("rows.csv", "out.csv")
    assert (code, "changed while it was read" in errors, Path("out.csv").exists()) == (
        1,
        True,
        False,
    )
