import numpy as np
import pytest

from inference_assets.advice.forecast.forecaster import Forecaster
from inference_assets.advice.forecast.workload import Workload
from inference_assets.config.schema import Config
from inference_assets.lake.slices import DataFile, Slice
from inference_assets.layouts.salt import proportional_buckets
from inference_assets.layouts.scan import default_scan
from inference_assets.scoring.costs import RowCosts
from inference_assets.scoring.schedule import makespan
from inference_assets.scoring.spread import TaskLoad, fastest, spread_spans

SHARES = {"A": 19, "B": 8, "C": 176, "D": 797}
CLUSTERS = {"A": (1, 14), "B": (1, 14), "C": (5, 70), "D": (35, 420)}
MIB = 2**20


def reference_plan(
    width=2, seconds=1e-4, price=None, deadline=None, clusters=CLUSTERS, spread=True
):
    config = Config(
        storage="s",
        start_date="2026-01-01",
        features={"source": {"table": "t"}, "key": "Id", "product_column": "Line"},
        layout={"spread": spread},
        clusters={
            name: {"workers": workers, "cores": cores, "price_per_node_hour": price}
            for name, (workers, cores) in clusters.items()
        },
        products={p: {"cluster": p, "ensemble": {"members": ["models:/m/1"]}} for p in SHARES},
    )
    rows = {Slice(p, half): share for p, share in SHARES.items() for half in ("low", "high")}
    costs = {p: {each: seconds for each in rows if each.product == p} for p in SHARES}
    small = Workload([DataFile(1, rows)], 1, 12, dict.fromkeys(SHARES, 12), costs)
    workload, random = small.scaled(550_000_000, width), np.random.default_rng(0)
    buckets = proportional_buckets(workload.rows, config.layout.proportional)
    landed = {each: random.integers(1200, size=count).tolist() for each, count in buckets.items()}
    return Forecaster(config, workload, landed, local_slots=2).plan(deadline)


def of_d(plan, label):
    return next(f for f in plan.forecasts if (f.product, f.label) == ("D", label))


def test_balanced_keeps_420_cores_busy_where_the_others_do_not():
    plan = reference_plan()
    balanced = of_d(plan, "liquid_salted (balanced)")
    assert (balanced.tasks, balanced.core_use > 0.99) == (840, True)
    assert balanced.seconds == pytest.approx(438_350_000 * 1e-4 / 420, rel=0.03)
    assert 0.1 < of_d(plan, "partitioned_salted (proportional)").core_use < 0.7
    assert of_d(plan, "partitioned").core_use < 0.03


def test_wide_rows_need_no_salt():
    assert of_d(reference_plan(width=1000), "partitioned").core_use > 0.9


def test_none_wins_where_spreading_saves_the_write():
    assert reference_plan().recommendation.scenario == "none"
    assert reference_plan(spread=False).recommendation.label == "liquid_salted (balanced)"


def test_cost_is_null_without_prices_and_counts_the_driver_with_them():
    assert {forecast.cost for forecast in reference_plan().forecasts} == {None}
    priced = of_d(reference_plan(price=2.0), "liquid")
    assert priced.cost == pytest.approx(36 * 2.0 * priced.seconds / 3600)


def test_the_recommended_workers_just_meet_the_deadline():
    best = reference_plan(deadline=300).recommendation

    def seconds_with(workers):
        plan = reference_plan(clusters=CLUSTERS | {"D": (workers, 12 * workers)})
        return of_d(plan, best.label).seconds

    assert seconds_with(best.workers["D"]) <= 300 < seconds_with(best.workers["D"] - 1)
    assert reference_plan(deadline=0.5).recommendation.workers["D"] is None


def test_one_row_group_goes_to_one_of_its_files_tasks():
    tasks = default_scan([DataFile(50 * MIB, {Slice("D", None): 9})], slots=420)
    assert len(tasks) == 13
    assert [task for task in tasks if task] == [{Slice("D", None): 9}]


def test_a_task_takes_the_first_free_slot():
    assert makespan([3, 1, 1, 1, 2], slots=2) == 5


@pytest.mark.parametrize(
    ("tasks", "spreads"),
    [
        ([TaskLoad(5e6, 500)] * 3, True),
        ([TaskLoad(1e5, 10)] * 15 + [TaskLoad(1e5, 900)], True),
        ([TaskLoad(50, 0.005)] * 5000, True),
        ([TaskLoad(1e6, 100)] * 32, False),
        ([TaskLoad(1000, 0.01)], False),
    ],
    ids=["few huge", "one costly", "thousands of tiny", "even", "too small to matter"],
)
def test_rows_are_spread_only_when_that_ends_sooner(tasks, spreads):
    assert fastest(tasks, 16, RowCosts(10), cap=10**6).spreads == spreads


def test_spreading_shares_out_work_not_rows_heaviest_first():
    spans = spread_spans({"cheap": 1000, "dear": 100}, {"cheap": 1.0, "dear": 30.0}, tasks=8)
    assert [(g, s.start, s.width) for g, s in spans.items()] == [("dear", 0, 6), ("cheap", 6, 2)]
