"""Prepare a rehearsal: the real run, on a sample, in a scratch folder of this machine."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel

from inference_assets.advice.forecast.earlier import ScoredDate, scored_dates
from inference_assets.advice.forecast.measuring import CountedDate, route_seconds
from inference_assets.advice.forecast.sample import Sample
from inference_assets.advice.forecast.workload import Workload
from inference_assets.arrow.frame import ArrowFrame
from inference_assets.config.quality import DEFAULT_LEVELS, ProductQuality, Quality
from inference_assets.config.schema import Config
from inference_assets.cores import usable_cores
from inference_assets.engine.frame import Frame
from inference_assets.errors import InferenceError
from inference_assets.lake.pins import Owner, add_pins
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.packed import forest_ids
from inference_assets.scoring.costs import RowCosts
from inference_assets.scoring.timing import time_routes
from inference_assets.steps.engine import Engine
from inference_assets.steps.messages import PlanRequest
from inference_assets.steps.pinned import Ensembles

_READING_SECONDS = 0.5


class TimedEnsemble(BaseModel):
    product: str
    challenger: str | None
    id: str
    models: int
    curve_length: int = 0
    # Only trees on the kernel are given many rows. Any other model may be slow, or be paid for.
    is_rehearsed: bool
    # What its models take for the whole date, on the cores that it may use.
    seconds: float


class Preparation(BaseModel):
    """What the step of `plan` hands to the command, which rehearses."""

    cores: int
    is_landed: bool
    # Each product's rows, at the size that is forecast for.
    rows: dict[str, int]
    ensembles: list[TimedEnsemble]
    earlier: list[ScoredDate]
    # How long a row takes to read from the real source. Zero means that it is not known.
    read_seconds: float = 0.0
    packing_seconds: float
    # The step spent these on what the next run will not do, which includes the packing.
    extra_seconds: float

    @property
    def champions(self) -> list[TimedEnsemble]:
        return [each for each in self.ensembles if each.challenger is None]


class Stopwatch:
    seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.seconds += time.perf_counter() - began


class Preparer:
    """Does what a run does as it starts, and keeps the time of all else apart in `extra`."""

    def __init__(self, engine: Engine, request: PlanRequest, folder: Path, is_landed: bool) -> None:
        self._engine, self._config, self._date = engine, request.config, request.date
        self._folder, self._is_landed = folder, is_landed
        self._models = Ensembles(engine, self._config, self._date)
        self.sample = Sample(folder, self._config, is_landed)
        self.extra, self._packing = Stopwatch(), Stopwatch()
        self._cores = getattr(self._config.compute, "cores", None) or usable_cores()
        self.champions = {name: self._packed(Owner(name)) for name in self._config.products}
        self._ensembles = {Owner(name): each for name, each in self.champions.items()}

    def take_sample(self, counted: CountedDate, rows: Frame) -> None:
        """Keep the first of `rows`, load the models, and pin them in the scratch folder."""
        config = self._config
        counts = {name: counted.rows_of(name) for name in counted.ensembles}
        with self.extra.running():
            self.sample.take_from(rows, counts)
        for product, champion in counted.ensembles.items():
            first = self.sample.first_rows(product)
            time_routes(first, champion, budget=0)  # This compiles the kernel or starts a worker.
            for name in config.products[product].challengers:
                with suppress(InferenceError):  # A challenger that fails costs a run little.
                    time_routes(first, ensemble := self._packed(Owner(product, name)), budget=0)
                    self._ensembles[Owner(product, name)] = ensemble
        if any(config.for_product(product).features.label for product in counts):
            import_module("mlflow")  # A run imports it to log metrics, which a rehearsal must not.
        pins = {
            owner: self._models.next_pin(owner, ensemble.bundle.manifest)
            for owner, ensemble in self._ensembles.items()
        }
        scratch = self._engine.storage(in_scratch(config, self._folder))
        add_pins(scratch.ensembles, self._date, pins)

    def finish(self, counted: CountedDate, workload: Workload) -> Preparation:
        rows = {product: workload.rows_of(product) for product in workload.model_seconds}
        with self.extra.running():
            owners = (owner for owner in self._ensembles if owner.product in rows)
            timed = [self._timed(owner, workload) for owner in owners]
            ids = {product: self.champions[product].id for product in rows}
            storage = self._engine.storage(self._config)
            # An attempt does not record its grid, so its time may be that of no curves at all.
            has_curves = any(self._config.products[product].what_if for product in rows)
            earlier = [] if has_curves else scored_dates(storage, ids, self._engine.hashing)
        read_seconds = self._read_seconds(counted.rows)
        return Preparation(
            cores=self._cores,
            is_landed=self._is_landed,
            rows=rows,
            ensembles=timed,
            earlier=earlier,
            read_seconds=read_seconds,
            packing_seconds=self._packing.seconds,
            extra_seconds=self.extra.seconds + self._packing.seconds,
        )

    def _read_seconds(self, rows: Frame) -> float:
        """Time the real source, whose encoding, disk or bucket may be slower than the sample's."""
        if isinstance(rows, ArrowFrame):
            with self.extra.running():
                return _read_seconds_on_arrow(rows)
        from inference_assets.advice.forecast import on_spark  # It imports PySpark.

        return 0.0 if self._is_landed else on_spark.read_seconds(rows, self.extra.running)

    def _packed(self, owner: Owner) -> Ensemble:
        """The packed models stay in the cache, where the next run finds them."""
        manifest = self._models.in_force(*owner)
        scoring = self._config.products[owner.product].scoring
        with self._packing.running():
            if owner.challenger:
                store = self._models.store_for(*owner)
                store.folder(manifest, scoring, scoring.challenger_load_seconds)
            return self._models.packed(owner.product, manifest, owner.challenger)

    def _timed(self, owner: Owner, workload: Workload) -> TimedEnsemble:
        product, ensemble = owner.product, self._ensembles[owner]
        rows, by_slice = workload.rows_of(product), workload.model_seconds[product]
        if owner.challenger:
            seconds = rows * sum(route_seconds(self.sample.first_rows(product), ensemble))
        else:
            seconds = sum(workload.rows[each] * cost for each, cost in by_slice.items())
        is_rehearsed = ensemble.is_on_kernel and self.champions[product].is_on_kernel
        if owner.challenger and is_rehearsed:  # It takes the shared models' values as they are.
            theirs = set(forest_ids(self.champions[product].bundle).values())
            seconds *= fmean(own not in theirs for own in forest_ids(ensemble.bundle).values())
        what_if = None if owner.challenger else self._config.products[product].what_if
        if self._config.engine == "spark" and not is_rehearsed:
            seconds += rows * RowCosts(workload.input_columns[product]).feed
        return TimedEnsemble(
            **owner._asdict(),
            id=ensemble.id,
            models=len(ensemble.bundle.runners),
            curve_length=len(what_if.grid) if what_if else 0,
            is_rehearsed=is_rehearsed,
            seconds=seconds / ensemble.scoring.usable(self._cores),
        )


def _read_seconds_on_arrow(rows: ArrowFrame) -> float:
    batches, count = rows.batches(), 0
    next(batches)  # Opening it takes as long for any number of rows.
    began = time.perf_counter()
    for batch in batches:
        count += len(batch)
        if (seconds := time.perf_counter() - began) >= _READING_SECONDS:
            return seconds / count
    return 0.0  # It has too few rows to tell.


def in_scratch(config: Config, folder: Path) -> Config:
    return config.model_copy(update={"storage": str(folder / "warehouse")})


def rehearsal_config(config: Config, folder: Path, sample: Sample, prepared: Preparation) -> Config:
    """Make a project of the sample, which no check of its rows stops and which logs no metrics."""
    kept = {(each.product, each.challenger) for each in prepared.ensembles if each.is_rehearsed}
    products = {}
    for name in prepared.rows:
        own = config.products[name]
        challengers = {key: each for key, each in own.challengers.items() if (name, key) in kept}
        changes = {"challengers": challengers, "label": None, "quality": ProductQuality()}
        products[name] = own.model_copy(update=changes)
    checks = dict.fromkeys([*DEFAULT_LEVELS, *config.own_checks], "warn")
    return in_scratch(config, folder).model_copy(
        update={
            "features": sample.features.model_copy(update={"label": None}),
            "products": products,
            "quality": Quality.model_validate({"max_rejected_share": 1, "checks": checks}),
            "labels": None,
            "sample": None,
        }
    )
