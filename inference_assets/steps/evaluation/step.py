"""Evaluate one product's published date, without scoring it again."""

from collections.abc import Iterator, Mapping

import pyarrow as pa

from inference_assets.config.features import CHALLENGER, ENSEMBLE_ID, PREDICTION
from inference_assets.config.product import CHAMPION
from inference_assets.digest import digest
from inference_assets.engine.frame import Frame
from inference_assets.engine.sql import is_date
from inference_assets.errors import DataError, InferenceError
from inference_assets.steps.engine import Engine
from inference_assets.steps.evaluation.late_labels import late_labels
from inference_assets.steps.evaluation.metrics import Measured, Published, measure
from inference_assets.steps.messages import EvaluationRequest, Report
from inference_assets.steps.pinned import Ensembles
from inference_assets.steps.predictions.labels import LABEL, class_warnings, refuse_an_unfit_label
from inference_assets.steps.predictions.origin import Origin
from inference_assets.steps.predictions.summary import log_to_mlflow

_SCHEMA = pa.schema(
    {
        "run_date": pa.date32(),
        **dict.fromkeys(("product", "ensemble", ENSEMBLE_ID, "metric"), pa.string()),
        "value": pa.float64(),
        "labelled_rows": pa.int64(),
    }
)
_GAPS = {
    "predictions_without_label": "{:,} predictions have no label. Evaluate again if more arrive.",
    "labels_without_prediction": "{:,} labels have no prediction, and are left out.",
    "repeated_labels": "{:,} labels repeat another, and each counts once.",
    "keys_with_conflicting_labels": "{:,} keys have labels that differ, and are left out.",
    "predictions_with_repeated_key": "{:,} predictions share their key, and are left out.",
}


def evaluate(engine: Engine, request: EvaluationRequest) -> Report:
    config, product, date, report = request.config, request.product, request.date, Report()
    ensembles = _published(engine, request, report.warnings)
    champion = ensembles[CHAMPION]
    with late_labels(engine, config, product, date, types := champion.rows.types) as labels:
        about = labels.rows.types[LABEL], types[PREDICTION], champion.outputs
        refuse_an_unfit_label(*about, config.label_columns[product])
        found = measure(labels, ensembles)
    gaps = [_GAPS[name].format(count) for name, count in found.counts.items() if count]
    if not found.metrics[CHAMPION].get("labelled_rows"):
        raise DataError(
            f"No prediction of {product!r} for {date} has a label, so nothing was written. "
            f"{' '.join(gaps)} Check labels.source, its dates, and its {', '.join(labels.keys)}."
        )
    records = list(_records(request, ensembles, found))
    table = engine.storage(config).evaluations
    rows = table.prepare(table.rows_of(pa.Table.from_pylist(records, _SCHEMA)), ["run_date"])
    table.replace(rows, f"{is_date('run_date', date)} AND product = {table.literal(product)}")
    report.data_version, report.rows = digest(records), len(records)
    report.warnings += labels.warnings + gaps + class_warnings(found.metrics[CHAMPION])
    report.warnings += [
        f"The challenger {name} has no metric in common with the champion. Check that both "
        "predict the same thing, and that it scored some labelled rows."
        for name, metrics in found.metrics.items()
        if name != CHAMPION and not any(each.endswith("_difference") for each in metrics)
    ]
    report.metadata = {"table": table.location, **found.counts}
    for name, metrics in found.metrics.items():
        report.metadata |= {f"{name}/{metric}": value for metric, value in metrics.items()}
        tags = {"ensemble": name, ENSEMBLE_ID: ensembles[name].ensemble_id}
        rounded = {metric: f"{value:.9g}" for metric, value in metrics.items()}
        once = digest(config.storage, product, date, tags, rounded)
        log_to_mlflow(report, request, f"{product} {date} {name}", once, metrics, tags)
    return report


def _published(
    engine: Engine, request: EvaluationRequest, warnings: list[str]
) -> dict[str, Published]:
    """The champion, and each challenger that has rows, even if it has left the config since."""
    config, product = request.config, request.product
    storage, models = engine.storage(config), Ensembles(engine, config, request.date)
    predictions, challengers = storage.predictions(product), storage.challengers(product)
    if not predictions.has_rows(on_date := is_date(config.features.date, request.date)):
        raise DataError(f"{product!r} has no predictions for {request.date}. Run that date first.")

    def published(rows: Frame, origin: Origin | None) -> Published:
        own = str(rows.distinct_texts(ENSEMBLE_ID, 1)[0])
        known = origin or models.packed(product, models.with_id(product, own)).bundle
        return Published(own, rows, known.outputs)

    champion = Origin.of(predictions.last_note(request.date))
    found = {CHAMPION: published(predictions.where(on_date), champion)}
    if not challengers.is_blank:
        rows = challengers.where(on_date)
        for name in sorted(map(str, rows.distinct_texts(CHALLENGER, 1000))):
            origin = Origin.of(challengers.last_note(request.date, **{CHALLENGER: name}))
            if origin and champion and origin.fingerprint != champion.fingerprint:
                warnings.append(
                    f"The challenger {name} was scored from other features than the champion, so "
                    f"they do not compare. Run {request.date} again with it in the config."
                )
            try:
                found[name] = published(rows.where_text_equals(CHALLENGER, name), origin)
            except InferenceError as error:
                warnings.append(f"The challenger {name} is left out: {error}")
    return found


def _records(
    request: EvaluationRequest, ensembles: Mapping[str, Published], found: Measured
) -> Iterator[dict[str, object]]:
    for name, metrics in found.metrics.items():
        about = request.date, request.product, name, ensembles[name].ensemble_id
        for metric, value in metrics.items():
            if metric != "labelled_rows":
                row = *about, metric, value, metrics["labelled_rows"]
                yield dict(zip(_SCHEMA.names, row, strict=True))
