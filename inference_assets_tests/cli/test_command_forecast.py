import pytest

from inference_assets.advice.forecast.command import Rehearsed, forecast_parts, sample_sizes
from inference_assets.advice.forecast.earlier import ScoredDate
from inference_assets.advice.forecast.limits import shortfalls
from inference_assets.advice.forecast.plan import CommandForecast, Parts
from inference_assets.advice.forecast.rehearsal import Preparation, TimedEnsemble
from inference_assets.config.schema import Config

MILLION = 10**6


@pytest.fixture
def config(tmp_path):
    return Config(
        storage=str(tmp_path / "not made yet"),
        state_dir=str(tmp_path),
        start_date="2026-01-01",
        compute={"kind": "arrow"},
        features={
            "source": {"format": "delta", "path": str(tmp_path / "source")},
            "key": "Id",
            "product_column": "Line",
        },
        products={name: {"ensemble": {"members": ["models:/m/1"]}} for name in "AB"},
    )


def prepared(rows, paid=(), earlier=(), model_seconds=1, read_seconds=0):
    about = {"challenger": None, "id": "", "models": 5, "seconds": model_seconds}
    return Preparation(
        cores=2,
        is_landed=False,
        rows=rows,
        ensembles=[TimedEnsemble(product=p, is_rehearsed=p not in paid, **about) for p in rows],
        earlier=[ScoredDate(rows=count, seconds=seconds) for count, seconds in earlier],
        read_seconds=read_seconds,
        packing_seconds=0,
        extra_seconds=0,
    )


def rehearsed(rows, start, features, scoring, layout):
    parts = Parts(start=start, features=features, layout=layout, scoring=scoring)
    return Rehearsed(rows, {"A": rows}, parts)


def forecast(layouts=(0, 0, 0), **about):
    """A million rows cost the census 1 s and scoring 4 s. The first rehearsal is also cold."""
    sizes = [(MILLION, 20, 6, 14), (MILLION, 99, 2, 6), (4 * MILLION, 99, 5, 18)]
    rehearsals = [rehearsed(*each, own) for each, own in zip(sizes, layouts, strict=True)]
    first = ScoredDate(rows=MILLION, seconds=12)
    return forecast_parts(prepared({"A": 101 * MILLION}, **about), 101 * MILLION, rehearsals, first)


def test_what_is_done_once_is_counted_once():
    assert dict(forecast()) == pytest.approx(
        {"start": 20, "features": 106, "layout": 0, "scoring": 414}
    )


def test_scoring_takes_at_least_as_long_as_the_models():
    assert forecast(model_seconds=1010).scoring == pytest.approx(1014)


def test_a_source_that_is_slower_than_the_sample_holds_up_both_of_its_passes():
    slow = forecast(read_seconds=1e-5)
    assert (slow.features, slow.scoring) == pytest.approx((1006, 1014))


def test_with_a_layout_the_slower_source_holds_up_its_write_and_not_the_scoring():
    slow = forecast(layouts=(5, 2, 8), read_seconds=1e-5)
    assert (slow.features, slow.layout, slow.scoring) == pytest.approx((1006, 1105, 414))


def test_earlier_dates_set_the_cost_of_scoring_unless_they_were_far_smaller():
    earlier = [(51 * MILLION, 312), (21 * MILLION, 132), (51 * MILLION, 9999)]
    assert forecast(earlier=earlier).scoring == pytest.approx(614)
    assert forecast(earlier=[(3 * MILLION, 9999)]).scoring == pytest.approx(414)


@pytest.mark.parametrize(
    ("rows", "width", "sizes"),
    [
        (900_000, 100, [900_000]),
        (2 * MILLION, 100, [500_000, 500_001, MILLION]),
        (10**9, 100, [500_000, 500_001, 2 * MILLION]),
        (10**9, 2**20, [160, 161, 640]),
    ],
)
def test_the_samples_stay_small_however_large_the_date(config, rows, width, sizes):
    found = sample_sizes(config, prepared({"A": rows}), width)
    assert [each["A"] for each in found] == pytest.approx(sizes, abs=1)
    assert len({each["A"] for each in found}) == len(found)


def test_a_product_off_the_kernel_has_few_rows_in_the_rehearsal_that_scores_it(config):
    first, *_ = sample_sizes(config, prepared({"A": MILLION, "B": MILLION}, paid="B"), 100)
    assert first == {"A": 250_000, "B": 16}


@pytest.mark.parametrize(
    ("needs", "deadline", "limit", "advice"),
    [
        ({}, 110, "deadline", "at least 20 cores"),
        ({}, 5, "deadline", "No machine or cluster can help"),
        ({"seconds": 100_000}, None, "schedule", "24.0 h until the next date"),
        ({"disk_bytes": 10**18}, None, "disk", "`prune`"),
        ({"memory_bytes": 10**18}, 2000, "memory", "`compute.cores`"),
    ],
)
def test_a_limit_that_a_run_would_pass_is_named_with_a_remedy(
    config, needs, deadline, limit, advice
):
    parts = Parts(start=10, features=0, layout=0, scoring=1000)
    sizes = {"sample_rows": 1, "earlier_dates": 0, "disk_bytes": 1, "memory_bytes": 1}
    about = {"engine": "arrow", "cores": 2, "seconds": 1010, "packing_seconds": 0, **sizes}
    (found,) = shortfalls(config, CommandForecast(parts=parts, **about | needs), deadline, 86_400)
    assert (found.limit, advice in found.advice) == (limit, True)
