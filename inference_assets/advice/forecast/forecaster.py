"""Forecast tasks, time and cost for every layout on the declared clusters."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence

from inference_assets.advice.forecast.plan import (
    Forecast,
    LayoutForecast,
    Plan,
    Recommendation,
    Total,
)
from inference_assets.advice.forecast.workload import Workload
from inference_assets.config.clusters import Cluster
from inference_assets.config.schema import Config
from inference_assets.lake.slices import DataFile, Slice
from inference_assets.layouts.salt import slots_by_slice
from inference_assets.layouts.scan import TaskRows, default_scan, rows_of, task_a_file
from inference_assets.layouts.variants import Shape, Variant, every_variant
from inference_assets.scoring.costs import FILE_SECONDS, SCAN_TASK_SECONDS, RowCosts
from inference_assets.scoring.spread import Schedule, TaskLoad, as_scanned, fastest

MOST_WORKERS = 2048


class Forecaster:
    def __init__(
        self,
        config: Config,
        workload: Workload,
        landed: Mapping[Slice, list[int]],
        local_slots: int,
    ) -> None:
        """`landed` has the partition of each proportional bucket."""
        self._config, self._workload, self._landed = config, workload, landed
        self._rows, self._width = workload.rows, workload.bytes_per_row
        self._here = Cluster(workers=1, cores=local_slots)
        self._cap = config.layout.max_rows_per_file
        self._clusters = {
            product: config.cluster_of(product) or self._here for product in workload.input_columns
        }

    def plan(self, deadline: float | None = None) -> Plan:
        forecasts, layouts, totals = [], [], []
        variants = every_variant(self._config.layout)
        for variant in variants:
            written = self._files(variant, self._clusters)
            layout = self._layout(variant, written, self._clusters)
            products = [self._scoring(variant, written, *each) for each in self._clusters.items()]
            forecasts += products
            layouts.append(layout)
            totals.append(
                Total(
                    scenario=variant.name,
                    salt=variant.salt,
                    seconds=layout.seconds + self._side_by_side(products),
                    cost=_sum_if_priced([layout.cost, *(product.cost for product in products)]),
                )
            )
        # On a tie the later variant wins, which is the liquid one.
        best = min(reversed(range(len(variants))), key=lambda position: totals[position].seconds)
        workers = {} if deadline is None else self._workers_for(variants[best], deadline)
        return Plan(
            rows=round(sum(file.row_count for file in self._workload.files)),
            bytes_per_row=self._width,
            forecasts=forecasts,
            layouts=layouts,
            totals=totals,
            recommendation=Recommendation(
                **totals[best].model_dump(), deadline_seconds=deadline, workers=workers
            ),
        )

    def loads_here(self, variant: Variant, product: str) -> list[TaskLoad]:
        """A layout's scan tasks, on the slots that are here and not on a declared cluster."""
        written = self._files(variant, {product: self._here})
        return self._scan(variant, written, product, self._here.cores)[1]

    def _files(self, variant: Variant, clusters: Mapping[str, Cluster]) -> list[list[DataFile]]:
        """The files that each task of the layout's write makes."""
        if not variant.has_table:
            return [self._workload.files]
        cores = {product: cluster.cores for product, cluster in clusters.items()}
        slots = slots_by_slice(self._rows, self._config, cores)
        return variant.forecast_files(Shape(self._rows, slots, self._width, self._landed))

    def _side_by_side(self, products: Sequence[Forecast]) -> float:
        """A declared cluster is started for each product. The others share this machine."""
        own = [each for each in products if self._config.cluster_of(each.product)]
        shared = sum(each.seconds for each in products if each not in own)
        return max([shared, *(each.seconds for each in own)])

    def _layout(
        self, variant: Variant, written: list[list[DataFile]], clusters: Mapping[str, Cluster]
    ) -> LayoutForecast:
        """On the largest cluster: scan and shuffle the feature table, then write the files."""
        cluster = max(clusters.values(), key=lambda each: each.cores)
        costs, seconds = RowCosts(self._workload.columns), 0.0
        if variant.has_table:
            scan = [
                SCAN_TASK_SECONDS + rows_of(task, None) * (costs.read + costs.shuffle)
                for task in default_scan(self._workload.files, cluster.cores)
            ]
            write = [
                SCAN_TASK_SECONDS + sum(FILE_SECONDS + f.row_count * costs.write for f in files)
                for files in written
            ]
            seconds = Schedule([scan, write], cluster.cores).seconds
        return LayoutForecast(
            scenario=variant.name,
            salt=variant.salt,
            files=sum(map(len, written)),
            seconds=seconds,
            cost=_cost(cluster, seconds),
        )

    def _scoring(
        self, variant: Variant, written: list[list[DataFile]], product: str, cluster: Cluster
    ) -> Forecast:
        slots = cluster.cores
        files, loads = self._scan(variant, written, product, slots)
        usable = self._config.products[product].scoring.usable(slots)
        costs = RowCosts(self._workload.input_columns[product])
        if not variant.has_table and self._config.layout.spread:
            schedule = fastest(loads, usable, costs, self._cap)
        else:
            schedule = as_scanned(loads, usable, costs)
        return Forecast(
            scenario=variant.name,
            salt=variant.salt,
            product=product,
            slots=slots,
            files=len(files),
            tasks=schedule.tasks,
            seconds=schedule.seconds,
            core_use=schedule.core_use * (usable / slots),
            cost=_cost(cluster, schedule.seconds),
        )

    def _scan(
        self, variant: Variant, written: list[list[DataFile]], product: str, slots: int
    ) -> tuple[list[DataFile], list[TaskLoad]]:
        value = self._config.product_value(product)
        files = [file for task in written for file in task if file.may_hold(value)]
        tasks = task_a_file(files) if variant.has_buckets else default_scan(files, slots)
        return files, [self._load(task, product) for task in tasks]

    def _load(self, task: TaskRows, product: str) -> TaskLoad:
        costs = self._workload.model_seconds[product]
        own = {each: rows for each, rows in task.items() if each in costs}
        seconds = sum(rows * costs[each] for each, rows in own.items())
        return TaskLoad(sum(own.values()), seconds, sum(task.values()) - sum(own.values()))

    def _workers_for(self, variant: Variant, deadline: float) -> dict[str, int | None]:
        """The largest cluster first, since it also writes the layout that the others wait for."""
        clusters, workers = dict(self._clusters), dict[str, int | None]()
        for product in sorted(clusters, key=lambda name: -clusters[name].cores):
            if count := self._fewest_workers(variant, clusters, product, deadline):
                clusters[product] = _resized(clusters[product], count)
            workers[product] = count
        return {product: workers[product] for product in self._clusters}

    def _fewest_workers(
        self, variant: Variant, clusters: dict[str, Cluster], product: str, deadline: float
    ) -> int | None:
        def in_time(workers: int) -> bool:
            tried = clusters | {product: _resized(clusters[product], workers)}
            written = self._files(variant, tried)
            scoring = self._scoring(variant, written, product, tried[product])
            return self._layout(variant, written, tried).seconds + scoring.seconds <= deadline

        # Doubling first, because past some size more workers only add tiny tasks.
        enough = next(filter(in_time, (2**n for n in range(MOST_WORKERS.bit_length()))), None)
        return enough and bisect_left(range(enough), True, lo=enough // 2 + 1, key=in_time)


def _resized(cluster: Cluster, workers: int) -> Cluster:
    return Cluster(workers=workers, cores=workers * cluster.cores // cluster.workers)


def _cost(cluster: Cluster, seconds: float) -> float | None:
    """The workers and one driver."""
    if cluster.price_per_node_hour is None:
        return None
    return (cluster.workers + 1) * cluster.price_per_node_hour * seconds / 3600


def _sum_if_priced(costs: Iterable[float | None]) -> float | None:
    listed = list(costs)
    return None if None in listed else sum(cost or 0.0 for cost in listed)
