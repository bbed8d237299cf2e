"""Run the step that a request names."""

from pkgutil import resolve_name

from pyspark.sql import SparkSession

from inference_assets.config.schema import Config
from inference_assets.lake.images import LARGE_ROW_SETTINGS
from inference_assets.lake.session import configured
from inference_assets.steps.failures import explained, secrets_hidden
from inference_assets.steps.messages import Report, Request


def run_step(spark: SparkSession, request: Request) -> Report:
    step = resolve_name(f"{__package__}.{request.step}")
    settings = _settings_for_source(request.config)
    with secrets_hidden(request.config.features.source), explained(), configured(spark, settings):
        return step(spark, request)


def _settings_for_source(config: Config) -> dict[str, str]:
    wanted = LARGE_ROW_SETTINGS if config.features.source.format == "images" else {}
    return {key: value for key, value in wanted.items() if key not in config.compute.spark_config}
