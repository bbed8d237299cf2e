"""Why one published row got its prediction."""

import math
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa

from inference_assets.config.column_names import ColumnNames
from inference_assets.config.features import ENSEMBLE_ID, PREDICTION, REASON
from inference_assets.engine.frame import Frame
from inference_assets.engine.sql import is_date
from inference_assets.engine.table import Table
from inference_assets.errors import DataError, ModelError, keeping_evidence
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.inputs.batch import Batch
from inference_assets.models.inputs.readings import is_reading
from inference_assets.models.pyfunc.output_types import storable
from inference_assets.scoring.timing import first_inputs
from inference_assets.scoring.worker import call_models
from inference_assets.steps.engine import Engine
from inference_assets.steps.feature_table import FeatureTable
from inference_assets.steps.keys import with_keys
from inference_assets.steps.messages import ExplainRequest, Report
from inference_assets.steps.pinned import Ensembles
from inference_assets.steps.predictions.rows import product_rows
from inference_assets.steps.withdrawal import why_no_predictions

_RESTORE_THE_INPUTS = (
    "To explain it, restore the rows that were scored. A new run of the date would replace the "
    "published prediction."
)


def explain_row(engine: Engine, request: ExplainRequest) -> Report:
    with keeping_evidence():
        return _explain(engine, request)


def _explain(engine: Engine, request: ExplainRequest) -> Report:
    config, product, report = request.config, request.product, Report()
    table = engine.storage(config).predictions(product)
    published = _published_row(engine, request, table)
    models = Ensembles(engine, config, request.date)
    ensemble = models.packed(product, models.with_id(product, published[ENSEMBLE_ID]))
    inputs = _inputs(engine, request, table, ensemble, report.warnings)
    dtype = storable(table.types[PREDICTION])
    again, details = call_models(ensemble, partial(_score_again, inputs, dtype))
    if not _is_close(again, published[PREDICTION]):
        message = (
            f"The row was published with {published[PREDICTION]}, but its models now give {again}."
        )
        if ensemble.is_on_kernel:
            raise DataError(f"{message} Its inputs have changed since. {_RESTORE_THE_INPUTS}")
        report.warnings.append(f"{message} A member is random, or the inputs have changed since.")
    (row,) = inputs.to_pylist()
    report.result = {
        "date": request.date,
        "product": product,
        "key": {name: published[name] for name in config.features.identity},
        PREDICTION: published[PREDICTION],
        ENSEMBLE_ID: ensemble.id,
        "combine": ensemble.bundle.manifest.combine,
        "inputs": {name: value for name, value in row.items() if not is_reading(name)},
        **details,
        "warnings": report.warnings,
    }
    report.result = _as_json(report.result)
    return report


def _published_row(engine: Engine, request: ExplainRequest, table: Table) -> dict[str, Any]:
    features, storage = request.config.features, engine.storage(request.config)
    on_date = is_date(features.date, request.date)

    def found_in(table: Table) -> list[dict[str, Any]]:
        if table.is_blank:
            return []
        rows = with_keys(table.where(on_date), request.keys, features.timezone)
        wanted = ColumnNames([*features.identity, PREDICTION, ENSEMBLE_ID, REASON])
        return rows.select(name for name in rows.columns if name in wanted).head(2).to_pylist()

    if len(found := found_in(table)) == 1:
        return found[0]
    if found:
        lacking = [
            n for n in features.identity if n not in (*request.keys, features.product_column)
        ]
        remedy = (
            f"Add --key for {', '.join(lacking)}." if lacking else "The key repeats in the source."
        )
        raise DataError(f"Several rows of {request.date} have that key. {remedy}")
    if not table.has_rows(on_date):
        raise DataError(why_no_predictions(storage, request.product, request.date))
    for row in found_in(storage.rejected(request.product)):
        raise DataError(f"That row has no prediction, since it was rejected: {row[REASON]}")
    raise DataError(
        f"{table.location} has no such row for {request.date}. Check the key, the product and the "
        "date."
    )


def _inputs(
    engine: Engine, request: ExplainRequest, table: Table, ensemble: Ensemble, warnings: list[str]
) -> pa.RecordBatch:
    def own(rows: Frame) -> pa.RecordBatch:
        rows = product_rows(rows, request.config.features, request.product)
        rows = with_keys(rows, request.keys, request.config.features.timezone)
        return first_inputs(rows, ensemble, 2)

    features = FeatureTable(engine, request.config, request.date)
    note = table.last_note(request.date)
    if note and (version := note.facts.get("features_version")) is not None:
        with suppress(DataError, *engine.errors):
            if len(found := own(features.rows(version))) == 1:
                return found
    if len(found := own(features.rows())) != 1:
        raise DataError(
            f"{features.table.location} no longer has that one row for {request.date}, so its "
            f"inputs are not known. {_RESTORE_THE_INPUTS}"
        )
    warnings.append("The version that was scored cannot be read, so these are the present inputs.")
    return found


def _score_again(
    inputs: pa.RecordBatch, dtype: pa.DataType, ensemble: Ensemble
) -> tuple[Any, dict[str, Any]]:
    """Return the row's prediction, and what each member and each input gave to it."""
    batch = Batch(inputs, ensemble.bind(inputs.column_names))
    (prediction,) = ensemble.score(batch, None, dtype).values.to_pylist()
    return prediction, {"members": _members(ensemble, batch), **_contributions(ensemble, batch)}


def _members(ensemble: Ensemble, batch: Batch) -> list[dict[str, Any]]:
    """Those that apply to the row."""
    members, router = ensemble.begin(batch, None), ensemble.router(batch)
    values: dict[int, Any] = {}
    for route in ensemble.routes:
        if (rows := router.rows(route)) is not None:
            values |= {m: parts[0][1][0].as_py() for m, parts in members.columns(route, rows, None)}
    return [
        {"model": model.name, "version": model.version, "weight": model.weight}
        | ({"output": model.output} if model.output else {})
        | ({"params": model.params} if model.params else {})
        | {PREDICTION: values[position]}
        for position, model in enumerate(ensemble.bundle.manifest.models)
        if position in values
    ]


def _contributions(ensemble: Ensemble, batch: Batch) -> dict[str, Any]:
    try:
        found = ensemble.explainer.contributions(batch)
    except ModelError as error:
        return {"contributions": None, "why_no_contributions": str(error)}
    (largest,) = found.largest(len(found.names)).to_pylist()
    scale = ensemble.explainer.scale
    return {"contributions": largest, "base_value": float(found.base[0]), "add_up_to": scale}


def _is_close(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return all(_is_close(one[name], other[name]) for name in one if other.get(name) is not None)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_is_close, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-6, abs_tol=1e-12)
    return bool(one == other)


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _as_json(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    is_plain = math.isfinite(value) if isinstance(value, float) else isinstance(value, int | None)
    return value if is_plain else str(value)
