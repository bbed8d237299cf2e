import datetime as dt

import pyarrow as pa
import pytest

from inference_assets.config.features import Features
from inference_assets.errors import DataError
from inference_assets.sources.dates import count_undated, rows_on
from inference_assets_tests.project import collected

pytestmark = pytest.mark.both_engines

DAY = dt.date(2026, 1, 2)
FEATURES = Features(source={"table": "unused"}, key="Id", date_column="day")
MOMENTS = [
    dt.datetime(2026, 1, 1, 23, 59),
    dt.datetime(2026, 1, 2),
    dt.datetime(2026, 1, 2, 23, 59),
    None,
]


def tuples(rows):
    return [tuple(row.values()) for row in collected(rows).to_pylist()]


@pytest.mark.parametrize(
    "days",
    [
        pa.array(MOMENTS).cast(pa.date32()),
        pa.array(MOMENTS),
        pa.array(MOMENTS, pa.timestamp("us", "UTC")),
        pa.array(["2026-01-01", "2026-01-02", "2026-01-02T23:59:00", None]),
        pa.array(["2026-01-01", "2026-01-02", "2026-01-02 23:59", " "]),
    ],
    ids=["date", "naive", "instant", "text", "blank"],
)
def test_any_type_of_date_gives_the_same_rows(project, days):
    frame = project.frame(pa.table({"ID": [0, 1, 2, 3], "day": days}))
    assert tuples(rows_on(frame, FEATURES, DAY)) == [
        (1, DAY),
        (2, DAY),
    ]
    assert count_undated(frame, FEATURES) == 1


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"Id": [1, 2], "day": ["2026-01-02", "01/02/2026"]}, "holds '01/02/2026'"),
        ({"Id": [1, 2], "day": ["2026-01-02", "\u00a0"]}, "which is not a date"),
        ({"Id": [1], "day": [20260102]}, "is bigint"),
        ({"Id": [1], "days": ["2026-01-02"]}, "no column 'day'.*mean 'days'"),
    ],
)
def test_a_date_that_cannot_be_read_is_an_error(project, columns, message):
    frame = project.frame(pa.table(columns))
    with pytest.raises(DataError, match=message):
        rows_on(frame, FEATURES, DAY)
        count_undated(frame, FEATURES)


def csv_rows(engine, folder, *texts, **options):
    for number, text in enumerate(texts):
        (folder / f"{number}.csv").write_bytes(text.encode())
    source = {"format": "csv", "path": str(folder), "options": options}
    features = Features(source=source, key="id", date_column="day")
    with engine.serving(features, {}):
        return tuples(rows_on(engine.reader(features).open(DAY), features, DAY))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('id,day,x,note\n007,2026-01-02,1.5,"a ""b"",\nc"\n', {}),
        ('\ufeffID,Day,x,note\r\n\r\n007, 2026-01-02, 1.5,"a ""b"",\nc"\r\n\r\n', {}),
        (
            'id;day;x;note\n007;02.01.2026;1.5;"a ""b"",\nc"\n',
            {"sep": ";", "dateFormat": "dd.MM.yyyy"},
        ),
    ],
)
def test_csv_keeps_its_values(engine, tmp_path, text, options):
    assert csv_rows(engine, tmp_path, text, **options) == [("007", DAY, 1.5, 'a "b",\nc')]


def test_csv_keeps_a_code_with_leading_zeros_as_text(engine, tmp_path):
    rows = csv_rows(engine, tmp_path, "id,day,zip,x\n1,2026-01-02,02134,0.5\n")
    assert rows == [(1, DAY, "02134", 0.5)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id:day:x\n1:2026-01-02:1\n", "options.sep"),
        ("id,day,x\n1,2026-01-02,1,5\n", "cannot be read"),
        ("id,day,x,x\n1,2026-01-02,1,2\n", "its own name|share a name"),
    ],
)
def test_csv_that_would_be_misread_is_refused(engine, tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        csv_rows(engine, tmp_path, text)
