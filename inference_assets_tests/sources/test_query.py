import datetime as dt
import re
from contextlib import nullcontext

import pytest

from inference_assets.errors import ConfigError
from inference_assets.sources.query_inputs import reads_only
from inference_assets.sources.query_text import (
    reject_quoted_placeholders,
    uses_run_date,
    with_run_date,
)


@pytest.mark.parametrize(
    "before",
    [
        "",
        "-- it's :run_date\n",
        "/* it's\n:run_date */",
        r"'\':run_date'",
        "/* old /* note */ it's :run_date */",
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


@pytest.mark.parametrize(
    ("text", "is_refused"),
    [
        (":RUN_DATE 23:59:59", True),
        ("%:run_date%", True),
        ("$run_date", True),
        ("${run_date}", True),
        ("{runDate}", True),
        ("{{ ds_nodash }}", True),
        ("{{ macros.ds_add(ds, -7) }}", True),
        ("{{ data_interval_end }}", True),
        ('{{ var("run_date") }}', True),
        ("job:run_date", False),
        ("$.run_date", False),
        ('{"date": 1}', False),
        ("Dear {candidate}", False),
        (r"\\d{4}-\\p{Digit}", False),
    ],
)
def test_a_placeholder_for_the_date_is_refused_in_quotes(text, is_refused):
    reject_quoted_placeholders(f"SELECT r'{text}' /* /* old */ '{text}' */ -- '{text}'", "sql")
    refusal = pytest.raises(ConfigError, match=re.escape(f"dates_sql has '{text}', which is text"))
    with refusal if is_refused else nullcontext():
        reject_quoted_placeholders(f"SELECT 1 WHERE day <= '{text}'", "dates_sql")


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
