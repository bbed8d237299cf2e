"""The id that tells whether a date is unchanged. It is stored, so its recipe must stay."""

from inference_assets.digest import digest
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import type_names
from inference_assets.lake.census import Census
from inference_assets.lake.slices import BUCKET
from inference_assets.models.inputs.readings import is_reading
from inference_assets.steps.engine import Lineup
from inference_assets.steps.messages import PredictionsRequest
from inference_assets.steps.predictions.rows import converted_inputs


def work_id_of(request: PredictionsRequest, census: Census, lineup: Lineup, rows: Frame) -> str:
    """Identify the product's rows, its ensemble and its output columns."""
    features, ensemble = request.config.features, lineup.ensemble
    others = {BUCKET, *lineup.extra_columns}
    # Another date may add a reading to the table. This date's own are in its fingerprint.
    types = [each for each in type_names(rows) if not (each[0] in others or is_reading(each[0]))]
    columns = (types, features.output_columns, features.label)
    # Each setting counts only where it has an effect, so that other work keeps its id.
    has_times = any("timestamp" in dtype for _, dtype in types)
    zone = [features.timezone] if has_times and features.timezone not in (None, "UTC") else []
    converted = converted_inputs(ensemble.bind(rows.columns), rows.types)
    settings = [*zone, *([lineup.top] if lineup.top else []), *ensemble.bundle.revision]
    settings += [converted] if converted else []
    fingerprint = census.fingerprint(request.config.product_value(request.product))
    return digest(request.product, request.date, fingerprint, columns, ensemble.id, *settings)
