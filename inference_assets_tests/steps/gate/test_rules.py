"""The gate's rules, on profiles alone: what blocks, what only warns, and what passes."""

import datetime as dt

import numpy as np
import pyarrow as pa
import pytest

from inference_assets.steps.gate.inputs import input_moves, inputs_present, inputs_stable
from inference_assets.steps.gate.profile import Profile, Published, profile_input
from inference_assets.steps.gate.rows import rows_as_expected

MONDAY, ROWS = dt.date(2026, 1, 5), 1000


def day(number):
    return MONDAY + dt.timedelta(number)


def outcome(check):
    return "passes" if check.passed else "warns" if check.is_minor else "blocks"


def profile(values):
    values = pa.chunked_array([pa.array(values, from_pandas=True)])
    found = profile_input(values)
    rates = {"x": values.null_count / len(values)}
    inputs = {"x": found} if found else {}
    return Profile(rows=len(values), percentiles=[], null_rates=rates, inputs=inputs)


def judged(make, change=lambda values: values, dates=14):
    """`make` gives a date's values from a generator and the date."""
    random = np.random.default_rng(0)
    earlier = {day(n): profile(make(random, day(n))).anonymous() for n in range(dates)}
    now = profile(change(make(random, day(dates))))
    return inputs_stable("A", input_moves(day(dates), now, earlier))


def prices(random, date):
    return random.lognormal(2, 0.5, ROWS).round(2)


def units(random, date):
    return random.poisson(0.4, ROWS)


def regions(random, date):
    return random.choice(["north", "south", "west"], ROWS)


def flags(random, date):
    return random.random(ROWS) < 0.3


def temperatures(random, date):
    return (random.normal(15, 6) + random.normal(0, 1.5, ROWS)).round(1)


def with_nulls(share):
    return lambda values: np.where(np.arange(ROWS) < share * ROWS, np.nan, values)


def respelt(share):
    return lambda values: np.where(np.arange(ROWS) < share * ROWS, np.char.upper(values), values)


@pytest.mark.parametrize(
    ("make", "change", "expected"),
    [
        (prices, lambda v: v, "passes"),
        (prices, lambda v: v * 100, "blocks"),
        (prices, lambda v: v / 100, "blocks"),
        (prices, lambda v: -v, "blocks"),
        (prices, lambda v: v * 1.4, "warns"),
        (prices, lambda v: v * 0 + 7, "blocks"),
        (prices, with_nulls(0.6), "blocks"),
        (prices, with_nulls(0.2), "passes"),  # null_rates_stable warns of it
        (units, lambda v: v * 100, "blocks"),
        (units, lambda v: v * 12, "blocks"),
        (units, lambda v: v * 0, "blocks"),
        (regions, respelt(1), "blocks"),
        (regions, respelt(0.3), "warns"),
        (regions, respelt(0.02), "passes"),
        (flags, lambda v: v & False, "blocks"),
        (lambda r, d: r.poisson(0.3 if d.weekday() < 5 else 0.6, ROWS), lambda v: v * 0, "blocks"),
        (lambda r, d: with_nulls(0.001 * (d.day == 6))(prices(r, d)), with_nulls(0.8), "blocks"),
        (lambda r, d: np.full(ROWS, r.normal(3.2, 0.1)), lambda v: v * 100, "blocks"),
        (lambda r, d: np.full(ROWS, r.normal(3.2, 0.1)), lambda v: v * 2, "passes"),
        (flags, lambda v: ~v, "warns"),
        (temperatures, lambda v: v + 25, "passes"),
        (temperatures, lambda v: v * 100, "blocks"),
        (lambda r, d: r.choice(["yes", "no"], ROWS), respelt(1), "blocks"),
    ],
)
def test_a_move_is_judged_by_how_much_the_baseline_varies(make, change, expected):
    check = judged(make, change)
    assert outcome(check) == expected
    assert check.passed or "'x'" in check.description


@pytest.mark.parametrize(
    "make",
    [
        lambda r, d: [d.weekday()] * ROWS,
        lambda r, d: [d.month] * ROWS,
        lambda r, d: [d.strftime("%B")] * ROWS,
        lambda r, d: [d.timetuple().tm_yday] * ROWS,
        lambda r, d: (d.isocalendar().week + np.arange(ROWS) % 2 + 45) % 52 + 1,
        lambda r, d: (d.toordinal() * 7 + np.arange(ROWS) % 7 + 2) % 364 + 1,
        lambda r, d: r.lognormal(0, 0.3, ROWS) * d.day,
    ],
)
def test_an_input_that_follows_the_calendar_never_blocks(make):
    assert "blocks" not in {outcome(judged(make, dates=dates)) for dates in (1, 3, 7, 14, 27, 28)}


def test_a_short_baseline_blocks_only_a_plain_change_of_unit():
    assert outcome(judged(prices, lambda v: v * 100, dates=1)) == "blocks"
    assert outcome(judged(prices, lambda v: v * 5, dates=2)) == "warns"


def test_the_message_has_a_label_from_each_side():
    said = judged(regions, respelt(1)).description
    assert any(f"'{each}'" in said for each in ("north", "south", "west"))
    assert any(f"'{each}'" in said for each in ("NORTH", "SOUTH", "WEST"))


def test_an_input_that_was_sometimes_all_null_may_be_so_again():
    def present(*rates, rows=ROWS):
        profiles = (Profile(rows=rows, percentiles=[], null_rates={"x": each}) for each in rates)
        earlier = {day(number): each for number, each in enumerate(profiles)}
        return inputs_present("A", [], ["x"], rows, earlier).passed

    assert [present(0.1), present(0.1, 1), present(0.9, rows=5), present()] == [False, *[True] * 3]


def test_a_stored_profile_holds_no_value_that_few_rows_share():
    texts = profile(["common"] * 990 + [f"person{n}@example.org" for n in range(10)])
    assert texts.anonymous().inputs["x"].labels == {"common": 0.99}
    salaries = np.random.default_rng(0).uniform(20_000, 90_000, ROWS)
    assert not {*profile(salaries).inputs["x"].percentiles} & {*salaries, *salaries.round(2)}
    assert profile(salaries[:5]).inputs["x"].percentiles == []


WEEK = [1000, 1000, 1000, 1000, 1000, 450, 400]


@pytest.mark.parametrize(
    ("counts", "rows", "expected"),
    [
        (WEEK * 2, 500, "blocks"),  # a Monday as small as a weekend
        (WEEK * 2, 700, "warns"),  # a holiday
        (WEEK * 2, 950, "passes"),
        (WEEK * 2, 3000, "warns"),
        (WEEK + WEEK[:5], 440, "passes"),
        (WEEK + WEEK[:5], 220, "blocks"),
        (WEEK[:5], 450, "warns"),  # the first Saturday
        (WEEK[:3], 500, "blocks"),
        (WEEK[:1], 500, "warns"),
        (WEEK[:1], 90, "blocks"),
        (
            [1000, 300, 2500, 700, 1500, 400, 2000, 2200, 900, 600, 1900, 500, 1700, 350],
            400,
            "passes",
        ),
        ([12] * 14, 6, "passes"),
        ([], 0, "blocks"),
        (WEEK, 0, "blocks"),
        ([1000] * 6 + [0] + [1000] * 6, 0, "passes"),
        ([1000] * 6 + [0] + [1000] * 6 + [0], 0, "blocks"),
        ([1000] * 14 + [0], 0, "warns"),
        ([1000] * 14 + [0] * 7, 0, "warns"),
    ],
)
def test_rows_are_compared_with_the_same_weekday(counts, rows, expected):
    baseline = [Published(day(number), count, None) for number, count in enumerate(counts)]
    today = Published(day(len(counts)), rows, None)
    assert outcome(rows_as_expected("A", today, baseline, 0)) == expected


def test_an_accepted_holiday_excuses_only_dates_that_are_like_it():
    baseline = [Published(day(number), 20_000, None) for number in range(27)]
    baseline.append(Published(day(27), 4000, None, ["rows_as_expected"]))
    checks = [
        rows_as_expected("A", Published(day(28), n, None), baseline, 0) for n in (4100, 10_000)
    ]
    assert list(map(outcome, checks)) == ["passes", "blocks"]


@pytest.mark.parametrize(
    ("others", "expected"),
    [([700, 750, 800], "warns"), ([1000, 1000, 0], "blocks"), ([1000, 700, 1000], "blocks")],
)
def test_only_a_holiday_of_the_other_products_lowers_the_limit(others, expected):
    baseline = [Published(day(n), 1000, None, (), dict.fromkeys("BCD", 1000)) for n in range(7)]
    today = Published(day(7), 500, None, (), dict(zip("BCD", others, strict=True)))
    assert outcome(rows_as_expected("A", today, baseline, 0)) == expected


def test_a_date_that_loses_some_of_its_published_rows_warns():
    assert outcome(rows_as_expected("A", Published(MONDAY, 1640, None), [], 2000)) == "warns"


def test_one_accepted_date_makes_a_new_normal():
    counts = WEEK * 4 + [count // 2 for count in WEEK * 5]
    published = []
    for number, count in enumerate(counts):
        today = Published(day(number), count, None, ["rows_as_expected"] * (number == 28))
        blocks = outcome(rows_as_expected("A", today, published[-28:], 0)) == "blocks"
        assert blocks == (number == 28)
        published.append(today)
