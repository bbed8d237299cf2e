"""Run the step that a request names."""

from contextlib import nullcontext
from pkgutil import resolve_name

from inference_assets.compute.masking import masked_report, with_secrets_masked
from inference_assets.config.secrets import Secrets
from inference_assets.lake.in_use import in_use
from inference_assets.steps.engine import Engine
from inference_assets.steps.messages import Report, Request


def run_step(engine: Engine, request: Request) -> Report:
    report = with_secrets_masked(request.config, lambda: _run_step(engine, request))
    return masked_report(report, Secrets.of(request.config))


def _run_step(engine: Engine, request: Request) -> Report:
    step, config = resolve_name(f"inference_assets.{request.step}"), request.config
    serving = engine.serving(config.features, config.compute.spark_config)
    storage = in_use(config, request.date) if request.uses_storage else nullcontext()
    with serving, storage:
        return step(engine, request)
