import datetime as dt

import numpy as np
import pyarrow as pa
import pytest

from inference_assets.lake import evaluations
from inference_assets.steps.evaluation.judging import Comparison, judge
from inference_assets.steps.evaluation.verdicts import challenger_verdicts
from inference_assets_tests.project import DAY

on_arrow = pytest.mark.parametrize("kind", ["arrow"])


def compared(gaps):
    mean, margin = np.mean(gaps), 1.96 * np.std(gaps, ddof=1) / np.sqrt(len(gaps))
    return Comparison(0.5 + mean, 0.5, mean - margin, mean + margin, len(gaps))


def around(mean, margin, rows=1000):
    return Comparison(10 + mean, 10, mean - margin, mean + margin, rows)


@pytest.mark.parametrize(
    ("by_metric", "outcome"),
    [
        ({"mae": [around(-1, 0.5)]}, "better"),
        ({"mae": [around(-1, 1.5)]}, "no clear difference"),
        ({"accuracy": [around(-1, 0.5)]}, "worse"),
        ({"mae": [around(-1, 0.1, rows=12)]}, "no clear difference"),
        ({"mae": [around(-1e-9, 1e-12)]}, "no clear difference"),
        ({"accuracy": [compared([1] * 4 + [0] * 996)]}, "no clear difference"),
        ({"mae": [around(-1, 1.5)] * 10}, "better"),
        ({"mae": [around(-5, 0.1), around(-3, 0.1)]}, "better"),
        ({"mae": [around(-5, 0.1), around(1, 0.1), around(-1, 0.1)]}, "no clear difference"),
        ({"mae": [around(1, 0.1)], "log_loss": [around(-1, 0.1)]}, "better"),
        ({"mae_p90": [around(1, 0.1)], "pinball_loss_p90": [around(-1, 0.1)]}, "better"),
        ({"mae_units": [around(-5, 0.1)], "mae_waste": [around(1, 0.1)]}, "worse"),
    ],
)
def test_only_a_difference_beyond_the_noise_counts(by_metric, outcome):
    assert judge(by_metric).outcome == outcome


def test_noise_that_a_dates_rows_share_is_seldom_called_a_difference():
    random = np.random.default_rng(0)
    trials = (
        [compared(random.normal(day, 1, 400)) for day in random.normal(0, 0.3, 10)]
        for _ in range(400)
    )
    called = [judge({"mae": dates}).outcome != "no clear difference" for dates in trials]
    assert np.mean(called) < 0.08


def store(storage, day, comparison, champion="c1", challenger="n1", product="A", segments=()):
    def records(own, **segment):
        names = "mae", "mae_of_champion", "mae_difference_low", "mae_difference_high"
        rows = [("next", challenger, *pair) for pair in zip(names, own, strict=False)]
        about = {"run_date": date, "product": product, "labelled_rows": own.rows, **segment}
        return [
            about | dict(zip(("ensemble", "ensemble_id", "metric", "value"), row, strict=True))
            for row in [("champion", champion, "mae", own.champion), *rows]
        ]

    date = DAY + dt.timedelta(day)
    parts = [records(own, segment="half", segment_value=str(n)) for n, own in enumerate(segments)]
    overall = pa.Table.from_pylist(records(comparison), evaluations.SCHEMA)
    by_segment = pa.Table.from_pylist(
        [r for part in parts for r in part], evaluations.SEGMENT_SCHEMA
    )
    evaluations.replace_evaluation(storage, product, date, overall, by_segment)


@on_arrow
def test_a_range_counts_the_dates_of_the_newest_two_ensembles(project):
    project.settings["quality"]["segments"] = ["HALF"]
    storage, last = project.engine.storage(project.config), DAY + dt.timedelta(9)
    assert challenger_verdicts(storage, DAY, last) == []
    store(storage, 0, around(9, 1), champion="c0")
    store(storage, 1, around(9, 1), challenger="n0")
    store(storage, 2, around(-1, 1.2))
    # Alone, the first segment would be worse. As one of twenty it is chance.
    store(storage, 3, around(-1, 1.2), segments=[around(1.2, 1), *[around(0, 1)] * 19])
    (verdict,) = challenger_verdicts(storage, DAY, last)
    assert verdict.summary == (
        "next is better than the champion: mean absolute error 9 against 10, on 2,000 rows of 2 "
        "dates from 2026-01-03 to 2026-01-04."
    )
    assert len(verdict.segments) == 20 and verdict.should_promote
    (earlier,) = challenger_verdicts(storage, DAY, DAY)
    assert (earlier.overall.outcome, earlier.advice) == ("worse", "Keep the champion.")


@on_arrow
def test_a_dates_files_are_merged_and_no_row_is_lost(project, monkeypatch):
    monkeypatch.setattr(evaluations, "_COMMITS_BETWEEN_COMPACTIONS", 4)
    storage = project.engine.storage(project.config)
    for product in "ABCD":
        store(storage, 0, around(1, 1), product=product)
    assert len(storage.evaluations._delta.file_uris()) == 1
    store(storage, 0, around(2, 1), product="B")
    rows = evaluations.read_evaluations(storage, DAY, DAY, ensemble="next").to_pandas()
    found = rows[rows.metric == "mae"].sort_values("product")
    assert found.value.tolist() == [11, 12, 11, 11]
