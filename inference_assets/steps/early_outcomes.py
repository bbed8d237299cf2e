"""Record in `attempts` what happens to a date before its predictions' step begins."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from inference_assets.lake.census import Census
from inference_assets.lake.pins import pins_on
from inference_assets.lake.storage import Storage
from inference_assets.lake.unfinished import marked_as_running
from inference_assets.steps.attempts import (
    COMMITTED,
    AttemptRecord,
    Attempts,
    AttemptsTable,
    is_of_the_rows,
)
from inference_assets.steps.engine import Engine
from inference_assets.steps.messages import (
    BlockedRequest,
    ChallengersRequest,
    EnsembleRequest,
    FeaturesRequest,
    LayoutRequest,
    PredictionsRequest,
    Report,
    Request,
)
from inference_assets.stopping import is_stopping


def shown_as_running(requests: Sequence[Request]) -> AbstractContextManager[None]:
    """Let `status` see the requests of one date for as long as they are served."""
    products = [product for request in requests for product in _waiting_products(request)]
    return marked_as_running(requests[0].config, requests[0].date, products)


@contextmanager
def recording_a_failure(engine: Engine, request: Request) -> Iterator[None]:
    try:
        yield
    except Exception:
        if not isinstance(request, PredictionsRequest):  # That step records its own outcomes.
            record_failures(engine, request, _waiting_products(request))
        raise


def record_failures(engine: Engine, request: Request, products: Iterable[str]) -> None:
    """The error's own words may quote a row, so they are left to Dagster's log."""
    records = [
        AttemptRecord(run_date=request.date, product=product, state="failed", step=request.title)
        for product in products
    ]
    if records and not is_stopping():
        with suppress(Exception):  # The storage may be what failed.
            AttemptsTable(engine.storage(request.config)).add(records)


def record_a_block(storage: Storage, request: BlockedRequest) -> Report:
    """A check of the whole date stops every product."""
    checks = [check.model_copy(update={"examples": []}) for check in request.checks]
    blocking = sorted(check.name for check in checks if check.blocking and not check.passed)
    about = {"run_date": request.date, "step": request.step, "checks": checks}
    products = request.config.products
    AttemptsTable(storage).add(
        [
            AttemptRecord(product=p, state="blocked", blocking_checks=blocking, **about)
            for p in products
        ]
    )
    return Report()


def record_a_census(storage: Storage, request: FeaturesRequest, census: Census) -> None:
    """Record the products whose predictions have become stale, or have stopped being so."""
    date = request.date
    if not (request.earlier or pins_on(storage.ensembles, date)):
        return  # The date has never been scored, so a new date pays for nothing more.

    table, changes = AttemptsTable(storage), {}
    as_read = {product: storage.predictions(product) for product in request.config.products}
    for product, predictions in as_read.items():
        attempts = Attempts(storage, product, table, predictions)
        changes[product] = list(_changes(attempts, request, product, census))
    with ExitStack() as held:
        # Two runs that lock in one order cannot deadlock.
        for product in sorted(product for product in changes if changes[product]):
            held.enter_context(storage.withdrawing(product, date))
            # Only a commit of this date, such as a withdrawal, can have outdated what was read.
            if storage.predictions(product).last_note(date) != as_read[product].last_note(date):
                attempts = Attempts(storage, product)
                changes[product] = list(_changes(attempts, request, product, census))
        if records := [record for own in changes.values() for record in own]:
            table.add(records)


def _changes(
    attempts: Attempts, request: FeaturesRequest, product: str, census: Census
) -> Iterator[AttemptRecord]:
    date, value = request.date, request.config.product_value(product)
    rows = attempts.index_of(date)
    if not (commits := [row for row in rows if row["state"] in COMMITTED]):
        return
    last_counted = next((row for row in reversed(rows) if row["rows"] is not None), commits[-1])
    had_failed = (rows[-1]["state"], rows[-1]["step"]) == ("failed", request.title)
    if is_of_the_rows(last_counted, census, value) and not had_failed:
        return
    if is_of_the_rows(commits[-1], census, value):
        yield [r for r in attempts.between(date, date) if r.state in COMMITTED][-1].repeated()
    elif commits[-1]["state"] == "published":
        yield AttemptRecord(
            run_date=date,
            product=product,
            state="stale",
            step=request.title,
            rows=census.keys(value).rows,
            fingerprint=census.fingerprint(value),
            hashing=census.hashing,
        )


def _waiting_products(request: Request) -> list[str]:
    """List the products that cannot be published until the request is served."""
    match request:
        case ChallengersRequest():
            return []
        case PredictionsRequest():
            return [request.product]
        case EnsembleRequest():
            return request.products
        case FeaturesRequest():
            return list(request.config.products)
        case LayoutRequest() if request.scenario == request.config.layout.scenario:
            return list(request.config.products)
    return []
