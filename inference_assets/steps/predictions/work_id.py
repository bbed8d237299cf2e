"""The ids that tell whether work is unchanged. They are stored, so their recipes must stay."""

from collections.abc import Sequence

import pyarrow as pa

from inference_assets.digest import digest
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import type_names
from inference_assets.lake.census import Census
from inference_assets.lake.slices import BUCKET
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.inputs.readings import is_reading
from inference_assets.models.pyfunc.output_types import NUMBER
from inference_assets.scoring.lookups import Lookup
from inference_assets.steps.messages import PredictionsRequest
from inference_assets.steps.predictions.job import ScoringModels
from inference_assets.steps.predictions.rows import converted_inputs


def champion_work_id(
    request: PredictionsRequest, census: Census, models: ScoringModels, rows: Frame
) -> str:
    """Identify the product's rows, its ensemble and its output columns."""
    features, ensemble = request.config.features, models.ensemble
    others = {BUCKET, *models.extra_columns}
    # Another date may add a reading to the table. This date's own are in its fingerprint.
    types = [each for each in type_names(rows) if not (each[0] in others or is_reading(each[0]))]
    columns = (types, features.output_columns, features.label)
    # Each setting counts only where it has an effect, so that other work keeps its id.
    has_times = any("timestamp" in dtype for _, dtype in types)
    zone = [features.timezone] if has_times and features.timezone not in (None, "UTC") else []
    converted = converted_inputs(ensemble.bind(rows.columns), rows.types)
    settings = [*zone, *filter(None, [models.details.top]), *ensemble.bundle.revision]
    settings += [converted] if converted else []
    settings += [{"std": True}] if models.details.std else []
    if what_if := models.details.what_if:
        settings.append([sorted(map(str.casefold, what_if.column)), what_if.values, what_if.times])
    fingerprint = census.fingerprint(request.config.product_value(request.product))
    return digest(request.product, request.date, fingerprint, columns, ensemble.id, *settings)


def challenger_work_id(request: PredictionsRequest, census: Census, ensemble: Ensemble) -> str:
    """Identify the rows, the challenger's models and the output columns."""
    features, value = request.config.features, request.config.product_value(request.product)
    columns = census.columns, features.output_columns, features.timezone
    models = ensemble.id, *ensemble.bundle.revision
    return digest(request.product, request.date, census.fingerprint(value), columns, *models)


def staging_id(
    work_id: str,
    arrangement: object,
    output: pa.DataType,
    challenger_work_ids: Sequence[str],
    shared: Lookup | None,
) -> str:
    """Identify all that must be as it was for staged chunks to be kept."""
    typed = [] if output == NUMBER else [str(output)]
    answers = shared.members.values() if shared else ()
    return digest(work_id, arrangement, *typed, *challenger_work_ids, *answers)
