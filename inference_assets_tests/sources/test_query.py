import datetime as dt

import pytest

from inference_assets.errors import ConfigError
from inference_assets.sources.query import reject_quoted_run_date, uses_run_date, with_run_date
from inference_assets.sources.query_inputs import reads_only


@pytest.mark.parametrize(
    "before",
    [
        "",
        "-- it's :run_date\n",
        "/* it's\n:run_date */",
        r"'\':run_date'",
        r"r'\'",
        '":run_date"',
        "`:run_date`",
        "payload:run_date",
        ":run_date_2",
    ],
)
def test_only_the_parameter_becomes_a_date(before):
    bound = with_run_date(f"{before} day=:run_date AND 'a'", dt.date(2026, 1, 2))
    assert bound == f"{before} day=DATE '2026-01-02' AND 'a'"
    assert (uses_run_date(before), uses_run_date(f"{before} day=:RUN_DATE")) == (False, True)


@pytest.mark.parametrize("quoted", ["':run_date'", '":run_date"', "':run_date%'"])
def test_a_quoted_parameter_is_refused_but_not_in_a_comment(quoted):
    reject_quoted_run_date(f"SELECT 1 -- day = {quoted}", "sql")
    with pytest.raises(ConfigError, match=f"dates_sql has {quoted}, which is text"):
        reject_quoted_run_date(f"SELECT 1 WHERE day = {quoted}", "dates_sql")


@pytest.mark.parametrize(
    ("query", "is_known"),
    [
        ("WITH a AS (SELECT * FROM Items) SELECT pmod(current_price, 2) FROM a, range(3)", True),
        ("SELECT id, n FROM items LATERAL VIEW explode(list) AS n WHERE day = :run_date", True),
        ("SELECT * FROM items WHERE id IN (SELECT id FROM sales)", False),
        ("WITH sales AS (SELECT * FROM sales) SELECT * FROM sales", False),
        ("SELECT * FROM items, main.items", False),
        ("SELECT * FROM delta.`/items`", False),
        ("SELECT * FROM read_files('items')", False),
        ("SELECT current_date FROM items", False),
        ("SELECT unix_timestamp() FROM items", False),
        ("SELECT now() FROM items", False),
        ("SELECT our_function(id) FROM items", False),
        ("SELECT FROM WHERE (", False),
    ],
)
def test_a_query_that_reads_more_than_its_tables_is_told(query, is_known):
    assert reads_only(query, ["items"], lambda name: name in ("pmod", "now", "range")) == is_known
