"""Run the step that a request names."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from functools import partial
from pkgutil import resolve_name

from inference_assets.compute.masking import masked_report, with_secrets_masked
from inference_assets.config.secrets import Secrets
from inference_assets.lake.in_use import in_use
from inference_assets.steps.engine import Engine
from inference_assets.steps.messages import PredictionsRequest, Report, Request


def run_step(engine: Engine, request: Request) -> Report:
    report = with_secrets_masked(request.config, lambda: _run_step(engine, request))
    return masked_report(report, Secrets.of(request.config))


def run_together(
    engine: Engine, requests: Sequence[PredictionsRequest], futures: Mapping[str, Future[Report]]
) -> None:
    """Score the products in one pass, and give each its outcome as soon as it has one."""
    from inference_assets.steps.passes import predict_together

    def raise_explained(error: BaseException) -> None:
        with engine.serving(config.features, config.compute.spark_config):
            raise error

    def deliver(request: PredictionsRequest, outcome: Report | BaseException) -> None:
        try:
            if isinstance(outcome, Report):
                futures[request.product].set_result(masked_report(outcome, secrets))
            else:
                with_secrets_masked(config, partial(raise_explained, outcome))
        except BaseException as error:
            futures[request.product].set_exception(error)

    def predict() -> None:
        with _serving(engine, requests[0]):
            predict_together(engine, requests, deliver)

    secrets = Secrets.of(config := requests[0].config)
    with_secrets_masked(config, predict)


def _run_step(engine: Engine, request: Request) -> Report:
    step = resolve_name(f"inference_assets.{request.step}")
    with _serving(engine, request):
        return step(engine, request)


@contextmanager
def _serving(engine: Engine, request: Request) -> Iterator[None]:
    config = request.config
    storage = in_use(config, request.date) if request.uses_storage else nullcontext()
    with engine.serving(config.features, config.compute.spark_config), storage:
        yield
