"""Evaluate one product's published date, without scoring it again."""

from collections.abc import Iterator, Mapping

import pyarrow as pa

from inference_assets.config.features import CHALLENGER, ENSEMBLE_ID, PREDICTION
from inference_assets.config.product import CHAMPION
from inference_assets.digest import digest
from inference_assets.engine.frame import Frame
from inference_assets.engine.sql import is_date
from inference_assets.errors import DataError, InferenceError
from inference_assets.lake.evaluations import (
    SCHEMA,
    SEGMENT_SCHEMA,
    read_evaluations,
    replace_evaluation,
)
from inference_assets.lake.storage import Storage
from inference_assets.steps.engine import Engine
from inference_assets.steps.evaluation.late_labels import LateLabels, late_labels
from inference_assets.steps.evaluation.metrics import Measured, Metrics, Published, measure
from inference_assets.steps.evaluation.reporting import verdict_metadata
from inference_assets.steps.evaluation.scored_features import ScoredFeatures
from inference_assets.steps.evaluation.segments import BySegment, measure_segment, segment_rows
from inference_assets.steps.evaluation.verdicts import OTHER_FEATURES
from inference_assets.steps.messages import EvaluationRequest, Report
from inference_assets.steps.pinned import Ensembles
from inference_assets.steps.predictions.labels import LABEL, class_warnings, refuse_an_unfit_label
from inference_assets.steps.predictions.origin import Origin
from inference_assets.steps.predictions.summary import log_to_mlflow
from inference_assets.steps.withdrawal import while_published, why_no_predictions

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
    champion, features = ensembles[CHAMPION], ScoredFeatures(engine, request)
    segments = {
        name: segment_rows(request, champion.rows, features, name, report.warnings)
        for name in config.segments(product)
    }
    with late_labels(engine, config, product, date, types := champion.rows.types) as labels:
        about = labels.rows.types[LABEL], types[PREDICTION], champion.outputs
        refuse_an_unfit_label(*about, config.label_columns[product])
        found = _measure_overall(request, labels, ensembles, features)
        by_segment = {
            name: measure_segment(request, labels, ensembles, name, rows, report.warnings)
            for name, rows in segments.items()
            if rows
        }
    storage, records = engine.storage(config), list(_records(request, ensembles, found.metrics))
    unmeasured = segments.keys() - by_segment.keys()
    # Segments that cannot be measured again still hold, if the labels and predictions are the same.
    kept = unmeasured if unmeasured and _is_stored(storage, request, records) else ()
    overall = pa.Table.from_pylist(records, SCHEMA)
    parts = _segment_records(request, ensembles, by_segment)
    with while_published(storage, product, date):
        replace_evaluation(storage, product, date, overall, parts, kept)

    report.data_version, report.rows = digest(records), len(records)
    report.warnings += labels.warnings + _gaps(found) + class_warnings(found.metrics[CHAMPION])
    report.warnings += [
        f"The challenger {name} has no metric in common with the champion. Check that both "
        "predict the same thing, and that it scored some labelled rows."
        for name, metrics in found.metrics.items()
        if name != CHAMPION and not any(each.endswith("_difference") for each in metrics)
    ]
    report.metadata = verdict_metadata(storage, request, len(ensembles) > 1, by_segment)
    report.metadata |= {"table": storage.evaluations.location, **found.counts}
    for name, metrics in found.metrics.items():
        report.metadata |= {f"{name}/{metric}": value for metric, value in metrics.items()}
        tags = {"ensemble": name, ENSEMBLE_ID: ensembles[name].ensemble_id}
        rounded = {metric: f"{value:.9g}" for metric, value in metrics.items()}
        once = digest(config.storage, product, date, tags, rounded)
        log_to_mlflow(report, request, f"{product} {date} {name}", once, metrics, tags)
    return report


def _measure_overall(
    request: EvaluationRequest,
    labels: LateLabels,
    ensembles: Mapping[str, Published],
    features: ScoredFeatures,
) -> Measured:
    others = features.of_other_products() if labels.is_shared else None
    found = measure(labels, ensembles, others)
    if labels.is_shared and others is None:  # Nothing tells whose the other labels are.
        del found.counts["labels_without_prediction"]
    if not found.metrics[CHAMPION].get("labelled_rows"):
        raise DataError(
            f"No prediction of {request.product!r} for {request.date} has a label, so nothing was "
            f"written. {' '.join(_gaps(found))} Check labels.source, its dates, and its "
            f"{', '.join(labels.keys)}."
        )
    for name in (name for name in ensembles if ensembles[name].is_stale and found.metrics[name]):
        found.metrics[name][OTHER_FEATURES] = 1
    return found


def _gaps(found: Measured) -> list[str]:
    return [_GAPS[name].format(count) for name, count in found.counts.items() if count]


def _published(
    engine: Engine, request: EvaluationRequest, warnings: list[str]
) -> dict[str, Published]:
    """The champion, and each challenger that has rows, even if it has left the config since."""
    config, product = request.config, request.product
    storage, models = engine.storage(config), Ensembles(engine, config, request.date)
    predictions, challengers = storage.predictions(product), storage.challengers(product)
    if not predictions.has_rows(on_date := is_date(config.features.date, request.date)):
        raise DataError(why_no_predictions(storage, product, request.date))

    def published(rows: Frame, origin: Origin | None, is_stale: bool = False) -> Published:
        own = str(rows.distinct_texts(ENSEMBLE_ID, 1)[0])
        known = origin or models.packed(product, models.with_id(product, own)).bundle
        return Published(own, rows, known.outputs, is_stale)

    champion = Origin.of(predictions.last_note(request.date))
    found = {CHAMPION: published(predictions.where(on_date), champion)}
    if not challengers.is_blank:
        rows = challengers.where(on_date)
        for name in sorted(map(str, rows.distinct_texts(CHALLENGER, 1000))):
            origin = Origin.of(challengers.last_note(request.date, **{CHALLENGER: name}))
            is_stale = bool(origin and champion and origin.fingerprint != champion.fingerprint)
            if is_stale:
                warnings.append(
                    f"The challenger {name} was scored from other features than the champion, so "
                    f"they do not compare. Run {request.date} again with it in the config."
                )
            try:
                found[name] = published(rows.where_text_equals(CHALLENGER, name), origin, is_stale)
            except InferenceError as error:
                warnings.append(f"The challenger {name} is left out: {error}")
    return found


def _records(
    request: EvaluationRequest, ensembles: Mapping[str, Published], found: Metrics
) -> Iterator[dict[str, object]]:
    for name, metrics in found.items():
        about = request.date, request.product, name, ensembles[name].ensemble_id
        for metric, value in metrics.items():
            if metric != "labelled_rows":
                row = *about, metric, value, metrics["labelled_rows"]
                yield dict(zip(SCHEMA.names, row, strict=True))


def _segment_records(
    request: EvaluationRequest, ensembles: Mapping[str, Published], by_segment: BySegment
) -> pa.Table:
    records = [
        record | {"segment": name, "segment_value": value}
        for name, by_value in by_segment.items()
        for value, metrics in by_value.items()
        for record in _records(request, ensembles, metrics)
    ]
    return pa.Table.from_pylist(records, SEGMENT_SCHEMA)


def _is_stored(
    storage: Storage, request: EvaluationRequest, records: list[dict[str, object]]
) -> bool:
    """A sum's last digits depend on the order of the rows, so they do not count."""

    def rounded(rows: list[dict[str, object]]) -> set[tuple[object, ...]]:
        return {tuple((row | {"value": f"{row['value']:.6g}"}).values()) for row in rows}

    stored = read_evaluations(storage, request.date, request.date, request.product)
    return rounded(stored.to_pylist()) == rounded(records)
