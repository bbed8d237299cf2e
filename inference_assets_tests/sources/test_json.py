import gzip
import json

import pytest

from inference_assets.errors import DataError
from inference_assets_tests.sources.reading import read_day

ROWS = [{"id": 1, "x": 0.5}, {"id": 2, "x": None}]
DATED = [row | {"day": "2026-01-02"} for row in ROWS]
LINES = "".join(json.dumps(row) + "\n" for row in DATED)


@pytest.mark.both_engines
@pytest.mark.parametrize(
    "text",
    [LINES, json.dumps(DATED), "\ufeff\n" + json.dumps(DATED, indent=2)],
    ids=["lines", "array", "indented"],
)
def test_lines_and_an_array_give_the_same_rows(engine, tmp_path, text):
    (tmp_path / "rows.json").write_text(text, "utf-8")
    assert read_day(engine, format="json", path=str(tmp_path)) == ROWS


@pytest.mark.slow
def test_utf16_is_checked_for_a_second_value_too(engine, tmp_path):
    def read(text, **options):
        (tmp_path / "rows.json").write_text(text, "utf-16")
        return read_day(engine, format="json", path=str(tmp_path), options=options)

    options = {"encoding": "UTF-16", "multiLine": "true"}
    assert read(json.dumps(DATED), **options) == ROWS
    with pytest.raises(DataError, match="one value a file"):
        read(LINES, **options)
    with pytest.raises(DataError, match="encoding: UTF-16"):
        read(LINES)


@pytest.mark.both_engines
def test_pythons_nan_and_a_comma_after_each_line_are_read(engine, tmp_path):
    (tmp_path / "rows.json").write_text(LINES.replace("null", "NaN").replace("\n", ",\n"))
    assert [row["id"] for row in read_day(engine, format="json", path=str(tmp_path))] == [1, 2]


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ([LINES], {"multiline": "true"}, "one value a file"),
        ([json.dumps(DATED, indent=8), LINES], {}, "one value a file"),
        ([json.dumps(DATED, indent=2) * 2], {}, "one value a file"),
        ([LINES.replace("\n", "", 1)], {}, "one value a line"),
        ([LINES.replace("\n", ",", 1)], {}, "one value a line"),
        ([LINES[:-5]], {}, "not valid JSON"),
    ],
    ids=["multiLine", "both forms", "two arrays", "joined", "listed", "cut off"],
)
def test_json_that_would_lose_rows_is_refused(engine, tmp_path, texts, options, message):
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.json").write_text(text)
    with pytest.raises(DataError, match=message):
        read_day(engine, format="json", path=str(tmp_path), options=options)


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
def test_types_hold_the_values_of_every_file(engine, tmp_path):
    first = {"id": 1, "n": 1, "code": "007", "mixed": 7, "tags": [], "at": {"x": 1}, "no": None}
    second = {"id": 2**62 + 1, "n": 0.5, "mixed": "a", "tags": [3], "at": {"y": "2026-01-01"}}
    (tmp_path / "a.jsonl").write_text(json.dumps(first | {"day": "2026-01-02"}) + "\r\n\r\n")
    with gzip.open(tmp_path / "b.jsonl.gz", "wt") as file:
        json.dump(second | {"day": "2026-01-02T08:00:00", "late": "1" * 30}, file)
    rows = read_day(engine, format="json", path=str(tmp_path))
    assert rows == [
        first | {"mixed": "7", "at": {"x": 1, "y": None}, "late": None},
        second | {"at": {"x": None, "y": "2026-01-01"}, "code": None, "no": None, "late": "1" * 30},
    ]
    assert (list(rows[0]), type(rows[0]["n"])) == (sorted(rows[0]), float)


@pytest.mark.on_arrow
@pytest.mark.parametrize("kind", ["arrow"])
def test_a_file_need_not_fit_in_duckdbs_memory(engine, tmp_path, monkeypatch):
    from inference_assets.arrow import database
    from inference_assets.arrow.sources import json as arrow_json

    monkeypatch.setattr(database, "_FEWEST_MEGABYTES", 24)
    monkeypatch.setattr(database, "_MEGABYTES_A_CORE", 0)
    monkeypatch.setattr(arrow_json, "_CHARACTERS_A_BATCH", 100_000)
    rows = [{"id": number, "note": "],[" * 1000} for number in range(5000)]
    (tmp_path / "rows.json").write_text(json.dumps([row | {"day": "2026-01-02"} for row in rows]))
    assert read_day(engine, format="json", path=str(tmp_path)) == rows
    with arrow_json._database() as opened:
        assert opened.sql("SELECT current_setting('memory_limit')").fetchall() == [("22.8 MiB",)]


@pytest.mark.on_arrow
@pytest.mark.parametrize("kind", ["arrow"])
def test_a_file_whose_objects_are_empty_leaves_their_type_to_the_others(engine, tmp_path):
    for number, more in enumerate([{}, {"x": -1}, {"x": 1}]):
        row = {"id": number, "day": "2026-01-02", "more": more, "note": ":{}"}
        (tmp_path / f"{number}.json").write_text(json.dumps(row))
    rows = read_day(engine, format="json", path=str(tmp_path))
    assert [(row["more"]["x"], row["note"]) for row in rows] == [(x, ":{}") for x in (None, -1, 1)]


@pytest.mark.on_arrow
@pytest.mark.parametrize("kind", ["arrow"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LINES.replace("\n", "", 1).encode(), "one value a line"),
        (LINES.replace("\n", ",", 1).encode(), "one value a line"),
        (json.dumps(DATED, indent=2).encode() * 2, "one array a file"),
        (LINES[:-5].encode(), "not valid JSON"),
        (f"{LINES}7".encode(), "not objects"),
        (LINES.encode("utf-16"), "cannot be read"),
        (LINES.replace("0.5", "9" * 20).encode(), "too long for a 64-bit integer"),
        (LINES.replace("x", "X", 1).encode(), "share a name"),
        (b"\n", "The source is empty"),
    ],
    ids=range(9),
)
def test_arrow_refuses_json_that_would_lose_rows_or_digits(engine, tmp_path, text, message):
    (tmp_path / "rows.jsonl").write_bytes(text)
    with pytest.raises(DataError, match=message):
        read_day(engine, format="json", path=str(tmp_path))
