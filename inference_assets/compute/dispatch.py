"""Run the step that serves a request."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, cast

from inference_assets.compute.masking import masked_report, with_secrets_masked
from inference_assets.config.secrets import Secrets
from inference_assets.lake.in_use import in_use
from inference_assets.steps import early_outcomes, ensemble, messages, observation, passes
from inference_assets.steps.challengers.step import score_challengers
from inference_assets.steps.engine import Engine
from inference_assets.steps.evaluation.step import evaluate
from inference_assets.steps.explanation import explain_row
from inference_assets.steps.messages import PredictionsRequest, Report, Request
from inference_assets.steps.pruning.step import prune
from inference_assets.steps.rollback import choose_ensembles
from inference_assets.steps.status import report_states
from inference_assets.steps.withdrawal import withdraw

if TYPE_CHECKING:
    from inference_assets.spark.engine import SparkEngine


def run_step(engine: Engine, request: Request) -> Report:
    def serve() -> Report:
        with _serving(engine, request), early_outcomes.recording_a_failure(engine, request):
            return _call_step(engine, request)

    return masked_report(with_secrets_masked(request.config, serve), Secrets.of(request.config))


def run_together(
    engine: Engine, requests: Sequence[PredictionsRequest], futures: Mapping[str, Future[Report]]
) -> None:
    """Score the products in one pass, and give each its outcome as soon as it has one."""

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
            passes.predict_together(engine, requests, deliver)

    secrets = Secrets.of(config := requests[0].config)
    with_secrets_masked(config, predict)


def _call_step(engine: Engine, request: Request) -> Report:
    match request:
        case messages.FeaturesRequest():
            return passes.land_and_count(engine, request)
        case messages.EnsembleRequest():
            return ensemble.pin_ensembles(engine, request)
        case messages.RequirementsRequest():
            return ensemble.find_requirements(engine, request)
        case messages.ChallengersRequest():  # It is a PredictionsRequest too.
            return score_challengers(engine, request)
        case messages.PredictionsRequest():
            return passes.predict(engine, request)
        case messages.EvaluationRequest():
            return evaluate(engine, request)
        case messages.ExplainRequest():
            return explain_row(engine, request)
        case messages.RollbackRequest():
            return choose_ensembles(engine, request)
        case messages.PruneRequest():
            return prune(engine, request)
        case messages.WithdrawRequest():
            return withdraw(engine.storage(request.config), request)
        case messages.OverviewRequest():  # It is a StatusRequest too.
            from inference_assets.advice.overview.step import make_overview  # It imports Jinja.

            return make_overview(engine.storage(request.config), request)
        case messages.StatusRequest():
            return report_states(engine.storage(request.config), request)
        case messages.BlockedRequest():
            return early_outcomes.record_a_block(engine.storage(request.config), request)
        case messages.DatesRequest():
            return observation.list_dates(engine, request)
        case messages.SourceRequest():
            return observation.fingerprint_source(engine, request)
        case messages.WatchRequest():
            return observation.watch_source(engine, request)
        case messages.RegistryRequest():
            return observation.find_moved_aliases(engine, request)
        case messages.PlanRequest():
            from inference_assets.advice.plan import plan  # A daily run does not need it.

            return plan(engine, request)
        case messages.DoctorRequest():
            from inference_assets.advice.doctor.step import examine  # It imports MLflow.

            return examine(engine, request)
    return _call_spark_step(cast("SparkEngine", engine), request)


def _call_spark_step(engine: "SparkEngine", request: Request) -> Report:
    """These import PySpark, which a run on Arrow must not."""
    from inference_assets.advice.compare import compare
    from inference_assets.advice.diagnosis.step import diagnose
    from inference_assets.spark.layouts.step import lay_out

    match request:
        case messages.LayoutRequest():
            return lay_out(engine, request)
        case messages.CompareRequest():
            return compare(engine, request)
        case messages.DiagnoseRequest():
            return diagnose(engine, request)
    raise TypeError(f"No step serves a {type(request).__name__}.")


@contextmanager
def _serving(engine: Engine, request: Request) -> Iterator[None]:
    config = request.config
    storage = in_use(config, request.date) if request.uses_storage else nullcontext()
    with engine.serving(config.features, config.compute.spark_config), storage:
        yield
