import gzip

import pytest

from inference_assets.config.features import Source
from inference_assets.errors import DataError
from inference_assets_tests.sources.reading import read_day

pytestmark = pytest.mark.both_engines

CLEAN = "id;day;x;city\n1;2026-01-02;1234.5;Zürich\n2;2026-01-02;-2;Bern\n3;2026-01-31;0;Chur\n"
ROWS = [{"id": 1, "x": 1234.5, "city": "Zürich"}, {"id": 2, "x": -2, "city": "Bern"}]
SCHEMA = "id int, day date, x decimal(9,2), city string"


def dated(second, last):
    return CLEAN.replace("2026-01-02", second).replace("2026-01-31", last).encode()


def numbered(number):
    return CLEAN.replace("1234.5", number).encode()


def read(engine, folder, data, name="rows.csv", schema=None, **options):
    (folder / name).write_bytes(data)
    options = {"sep": ";", **options}
    return read_day(engine, format="csv", path=str(folder / name), options=options, schema=schema)


def slow(*case):
    return pytest.param(*case, marks=pytest.mark.slow)


def test_gzip_and_a_spreadsheets_empty_rows_change_nothing(engine, tmp_path):
    data = gzip.compress(f"{CLEAN};;;\n\n;;;\n".encode())
    assert read(engine, tmp_path, data, "rows.csv.gz") == ROWS


@pytest.mark.parametrize(
    ("data", "message", "remedy"),
    [
        slow(CLEAN.replace(";0;", ";-;").encode(), "nullValue to '-'", {"nullValue": "-"}),
        slow(
            dated("02/01/2026", "03/01/2026"),
            "ambiguous.*options.dateFormat to 'd/M/yyyy' or 'M/d/yyyy'",
            {"dateFormat": "d/M/yyyy"},
        ),
        slow(CLEAN.encode("cp1252"), "such as windows-1252", {"encoding": "windows-1252"}),
        slow(CLEAN.encode("utf-16"), "options.encoding", {"encoding": "UTF-16"}),
    ],
    ids=range(4),
)
def test_the_option_that_a_message_names_gives_the_clean_rows(
    engine, tmp_path, data, message, remedy
):
    with pytest.raises(DataError, match=message):
        read(engine, tmp_path, data)
    assert read(engine, tmp_path, data, **remedy) == ROWS


@pytest.mark.slow
def test_a_quote_that_is_never_closed_loses_no_row(engine, tmp_path):
    data = CLEAN.replace("Bern", '"Bern').encode()
    with pytest.raises(DataError, match="never closed"):
        read(engine, tmp_path, data)
    assert [row["city"] for row in read(engine, tmp_path, data, quote="")] == ["Zürich", '"Bern']


@pytest.mark.slow
def test_every_column_of_numbers_that_stays_text_is_named(engine, tmp_path):
    data = b"id;day;a;b;c;city\n1;2026-01-02;?;1,500;2;Bern\n2;2026-01-02;3;250;?;?\n"
    message = r"'a' is read as text.*nullValue.*goes for 'c'\. The column 'b'.*options.decimal"
    with pytest.raises(DataError, match=message) as raised:
        read(engine, tmp_path, data)
    assert "city" not in str(raised.value)


@pytest.mark.slow
def test_a_schema_does_not_drop_a_decimal_comma(engine, kind, tmp_path):
    for options in ({}, {"decimal": ","}, {"locale": "de-DE"})[: 2 + (kind == "spark")]:
        assert read(engine, tmp_path, numbered("1234,5"), schema=SCHEMA, **options) == ROWS


@pytest.mark.slow
def test_a_point_before_three_digits_is_refused_until_an_option_settles_it(engine, tmp_path):
    with pytest.raises(DataError, match=r"'x' holds '1\.234'.*options\.decimal"):
        read(engine, tmp_path, numbered("1.234"))
    assert read(engine, tmp_path, numbered("1.234"), decimal=".")[0]["x"] == 1.234
    assert read(engine, tmp_path, numbered("1.234"), decimal=",")[0]["x"] == 1234


@pytest.mark.slow
def test_a_list_of_numbers_stays_text(engine, tmp_path):
    assert read(engine, tmp_path, numbered("1,2,3"))[0]["x"] == "1,2,3"


@pytest.mark.slow
def test_a_declared_decimal_needs_no_option_for_commas_that_must_group_thousands(engine, tmp_path):
    assert read(engine, tmp_path, numbered("1,234.5"), schema=SCHEMA) == ROWS
    assert read(engine, tmp_path, numbered("1,234"), schema=SCHEMA)[0]["x"] == 1234


def test_text_is_kept_as_it_was_written(engine, tmp_path):
    data = 'id;day;seat;at;note\n1;2026-01-02;12D;9:30;"a\ufffd\nb"\n'.encode()
    assert read(engine, tmp_path, data) == [
        {"id": 1, "seat": "12D", "at": "9:30", "note": "a\ufffd\nb"}
    ]


@pytest.mark.one_engine
def test_a_date_pattern_with_minutes_for_its_month_is_refused():
    with pytest.raises(ValueError, match="mm is minutes"):
        Source(format="csv", path="a.csv", options={"dateFormat": "dd/mm/yyyy"})


@pytest.mark.slow
def test_a_nameless_column_is_kept_and_an_empty_file_is_named(engine, tmp_path):
    rows = read(engine, tmp_path, CLEAN.replace("\n", ";\n").encode())
    assert rows == [row | {"_c4": None} for row in ROWS]
    with pytest.raises(DataError, match="is empty"):
        read(engine, tmp_path, b"")


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace(";", "\t").encode(),
        CLEAN.replace("1234.5", "1234,5")
        .replace("2026-01-02", "02.01.2026")
        .replace("2026-01-31", "31.01.2026")
        .encode(),
        CLEAN.replace("\n", "\r\n", 2).encode(),
        slow(CLEAN.replace("\n", "\r\n").replace("\r\n", "\n", 2).encode()),
        slow(CLEAN.replace("\n", "\r").encode()),
        slow(CLEAN.replace(";", "|").encode("utf-8-sig")),
        slow(dated("1/2/2026", "1/31/2026")),
        slow(dated("2-Jan-26", "31-Jan-26")),
        slow(dated("20260102", "20260131")),
        slow(dated("2.1.2026 9:30", "31.1.2026 0:00")),
        f"# Exported today; by me\n# Source: ERP\nSales, January\n\n{CLEAN}".encode(),
        f"{CLEAN}Total;;1232.5;\n;;;\n".encode(),
        slow(f"Report;;;\r\n;;;\r\n{CLEAN}".encode("utf-8-sig")),
        slow(f"sep=;\n{CLEAN}".encode()),
        slow(f"Exported;2026-01-31\nRows;3\n{CLEAN}".encode()),
        slow(f"\n  \n{CLEAN}  \n".encode()),
        slow(numbered("1.234,5")),
        slow(numbered("1,234.5")),
        slow(numbered("1\u00a0234,5")),
        slow(numbered("1'234.50").replace(b"-2;", "\u22122;".encode())),
        slow(numbered("1,234.5").replace(b";0;", b";n/a;")),
        slow(CLEAN.replace(";", ",").replace("1234.5", '"1,234.5"').encode()),
        slow(f"# {CLEAN}".encode()),
        slow(CLEAN.replace("\n", ";\n").replace("city;", "city").encode()),
        slow(f"{CLEAN}# 3 rows\n\x1a".encode()),
        slow(
            f"{CLEAN} ; ; ; \nTotal ; ; 1; \n".replace(";", " ; ")
            .replace(" Bern", '"Bern"')
            .replace("\n", "\r\n")
            .encode()
        ),
        slow(CLEAN.replace(";Bern", '; "Bern" ').encode()),
    ],
    ids=range(27),
)
def test_a_file_that_has_only_one_reading_needs_no_option(engine, tmp_path, data):
    (tmp_path / "rows.csv").write_bytes(data)
    assert read_day(engine, format="csv", path=str(tmp_path)) == ROWS


def read_files(engine, folder, *texts, **source):
    for number, text in enumerate(texts):
        (folder / f"part {number}.csv").write_text(text)
    return read_day(engine, format="csv", path=str(folder), **source)


def test_files_are_read_by_their_own_headers(engine, tmp_path):
    first = "id,day,x,code,n\n1,2026-01-02,3,1.50,\n"
    second = "x,more,n,day,id,code\n2.5,a,7,2026-01-02,2,B\n"
    assert read_files(engine, tmp_path, first, second) == [
        {"id": 1, "x": 3, "code": "1.50", "n": None, "more": None},
        {"id": 2, "x": 2.5, "code": "B", "n": 7, "more": "a"},
    ]


@pytest.mark.slow
def test_a_schema_binds_by_name_and_a_file_without_a_header_is_named(engine, tmp_path):
    texts = "id,day,x\n1,2026-01-02,3\n", "x,id,day\n4,2,2026-01-02\n"
    rows = read_files(engine, tmp_path, *texts, schema="id int, day date, x int")
    assert rows == [{"id": 1, "x": 3}, {"id": 2, "x": 4}]
    with pytest.raises(DataError, match=r"part 1\.csv lacks the columns 'day', 'id'"):
        read_files(engine, tmp_path, texts[0], "2,2026-01-02,4\n3,2026-01-02,5\n")


@pytest.mark.slow
def test_a_decimal_comma_is_not_guessed_where_it_would_change_other_numbers(engine, tmp_path):
    with pytest.raises(DataError, match=r"options\.decimal"):
        read_files(engine, tmp_path, "id;day;x;tags\n1;2026-01-02;1.125;3,7\n")


@pytest.mark.slow
def test_a_hexadecimal_code_is_no_declared_integer(engine, tmp_path):
    with pytest.raises(DataError):
        read(engine, tmp_path, CLEAN.replace("\n1;", "\n0xFFFFFFFF;").encode(), schema=SCHEMA)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ("2.163,5;1.200", {"x": 2163.5, "n": 1200}),
        ("0.5;1.200", {"x": 0.5, "n": 1.2}),
        ("0.5;1,200", {"x": 0.5, "n": 1200}),
        ("0,5;1,200", {"x": 0.5, "n": 1.2}),
        (f"12,34,567;{10**30}", {"x": 1234567, "n": 10**30}),
    ],
)
def test_one_column_shows_the_decimal_mark_of_another(engine, tmp_path, numbers, expected):
    rows = read_files(engine, tmp_path, f"id;day;x;n\n1;2026-01-02;{numbers}\n")
    assert rows == [{"id": 1} | expected]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ('1,2026-01-02,"a\n2,2026-01-02,b\n3,2026-01-02,"c\n', "never closed"),
        ('1,2026-01-02,"Big" deal\n', "text after a closing one"),
        ("1,2026-01-02,a\n2,2026-01-02,b,c\n3,2026-01-02,d,e\n", "2026-01-0[23],[bd],[ce]"),
        ("1,2026-01-02,a\nTotal,1\n", "Total,1"),
    ],
)
def test_no_row_is_lost_to_a_quote_or_taken_for_a_title(engine, tmp_path, rows, message):
    with pytest.raises(DataError, match=message):
        read_files(engine, tmp_path, f"id,day,note\n{rows}")


@pytest.mark.slow
def test_a_last_row_that_may_be_a_total_is_refused_by_name(engine, tmp_path):
    for end in ("Total,,1\nAverage,,1", "Total,,1\nSource: ERP,,", "Total (1 store),2026-01-02,1"):
        with pytest.raises(DataError, match=r"ends in the row .*'Total.*totalRow"):
            read_files(engine, tmp_path, f"id,day,x\nShell,2026-01-02,1\n{end}\n")
    text = "id,day,x\nShell,2026-01-02,1\nTotal,2026-01-02,2\n"
    with pytest.raises(DataError, match=r"ends in the row 'Total', '2026-01-02', '2'.*totalRow"):
        read_files(engine, tmp_path, text)
    for option, count in (("skip", 1), ("keep", 2)):
        assert len(read_files(engine, tmp_path, text, options={"totalRow": option})) == count
    assert len(read_files(engine, tmp_path, text + "Total,2026-01-03,2\n")) == 2
    assert len(read_files(engine, tmp_path, text.replace("Total", "Total Wine"))) == 2
    with pytest.raises(DataError, match="'id' holds 'Total north' among its numbers"):
        read_files(engine, tmp_path, "id,day,x\n1,2026-01-02,1\nTotal north,,1\n2,2026-01-02,1\n")


def test_a_column_is_one_column_in_any_case(engine, tmp_path):
    texts = "ID,Day,Price\n01,2026-01-02,1.5\n", "price,id,DAY\n2,02,2026-01-02\n"
    assert read_files(engine, tmp_path, *texts) == [
        {"id": "01", "Price": 1.5},
        {"id": "02", "Price": 2},
    ]
