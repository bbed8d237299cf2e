"""What a scoring measured, as metadata and warnings."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from inference_assets.errors import first_line, some_of
from inference_assets.models.unseen import UnseenLabels
from inference_assets.scoring.records import TaskRecord
from inference_assets.steps.gate.profile import Profile
from inference_assets.steps.messages import PredictionsRequest, ProductRequest, Report
from inference_assets.steps.predictions.labels import class_warnings
from inference_assets.steps.predictions.publishing import Attempt

_QUANTILES = {"p05": 0.05, "p50": 0.5, "p95": 0.95}
# A prediction of more numbers than this shows only their means, to keep the plots few.
_MOST_NUMBERS_WITH_QUANTILES = 3


def distribution_of(profile: Profile) -> dict[str, float]:
    """Give the predictions' mean and quantiles, or each common label's share, as metadata.

    They come from the stored profile, so an unchanged rerun has the same.
    """
    found, percentiles = {}, {"": profile.percentiles, **profile.parts}
    for path, points in percentiles.items():
        if path in profile.means:
            found[_key(path, "mean")] = profile.means[path]
        if points and len(profile.parts) <= _MOST_NUMBERS_WITH_QUANTILES:
            # Hazen's positions are those at which the percentiles were taken.
            values = np.quantile(points, list(_QUANTILES.values()), method="hazen")
            for name, value in zip(_QUANTILES, values, strict=True):
                found[_key(path, name)] = float(f"{value:.7g}")
    for path, shares in profile.label_shares.items():
        found |= {_key(path, f"share_{label}"): round(shares[label], 4) for label in sorted(shares)}
    return found


def _key(path: str, figure: str) -> str:
    return f"prediction.{path}_{figure}" if path else f"prediction_{figure}"


def row_warnings(tasks: Sequence[TaskRecord]) -> list[str]:
    """Say what the tasks found in the rows. This holds for an unchanged rerun too."""
    warnings = UnseenLabels.total(task.unseen_labels for task in tasks).warnings(quotes=False)
    for name, count in _total(task.unserved for task in tasks).items():
        warnings.append(
            f"No member of the output {name!r} applies to {count:,} of the rows, so it is null "
            "there. A member with `when: otherwise` would score them."
        )
    # An input that never had values does not block, and trees score it without a word.
    rows, missing = sum(task.rows for task in tasks), _total(task.missing for task in tasks)
    if empty := sorted(name for name, count in missing.items() if count == rows):
        warnings.append(f"Every row has a null {some_of(empty)}. Check the source.")
    return warnings


def _total(counts: Iterable[Mapping[str, int]]) -> Counter[str]:
    return sum(map(Counter[str], counts), Counter[str]())


def add_task_summary(
    report: Report, tasks: Sequence[TaskRecord], new: Sequence[TaskRecord], step_seconds: float
) -> None:
    """Speeds count only the `new` tasks, which this run did not find in staging."""
    rows, busy = sum(task.rows for task in new), sum(task.seconds for task in new)
    first_to_last = max(task.end for task in new) - min(task.start for task in new)
    report.metadata |= {
        "tasks": len(tasks),
        "largest_task_rows": max(task.rows for task in tasks),
        "rows_per_second": round(rows / step_seconds),
        "scoring_rows_per_second": round(rows / first_to_last),
        "share_of_task_time_in_models": round(sum(task.model_seconds for task in new) / busy, 2),
        "worker_peak_mb": max(task.worker_peak_mb for task in tasks),
        "unseen_categories": dict(_total(task.unseen for task in tasks)),
    }
    if retries := sum(task.retries for task in new):
        waited = sum(task.backoff_seconds for task in new)
        report.metadata |= {"retries": retries, "backoff_seconds": round(waited, 1)}
        if waited > busy / 10:
            report.warnings.append(
                f"A service refused {retries:,} calls, and tasks spent {waited / busy:.0%} of "
                "their time waiting for it. Lower the product's scoring.max_tasks."
            )
    if reloads := sum(task.model_reloads for task in new):
        report.warnings.append(
            f"Models were loaded again {reloads:,} times, since they do not all fit in a worker's "
            "budget. Raise the product's scoring.model_memory_mb if the machines have room."
        )


def add_label_errors(
    report: Report, request: PredictionsRequest, attempt: Attempt, errors: Mapping[str, float]
) -> None:
    """They go to MLflow too, once for each attempt."""
    report.metadata |= errors
    report.warnings += class_warnings(errors)
    if errors.get("labelled_rows"):
        name, tags = f"{request.product} {request.date}", {"ensemble_id": attempt.ensemble_id}
        if run_id := log_to_mlflow(report, request, name, attempt.id, errors, tags):
            report.metadata["mlflow_run_id"] = run_id


def log_to_mlflow(
    report: Report,
    request: PredictionsRequest | ProductRequest,
    name: str,
    once: str,
    metrics: Mapping[str, float],
    tags: Mapping[str, str],
) -> str | None:
    """One run for each value of `once`. If MLflow refuses it, the report gets a warning."""
    from mlflow.exceptions import MlflowException

    from inference_assets.models.registry.stores import log_once, using

    config = request.config
    # A workspace takes only a path as an experiment's name.
    folder = "/Shared/" if config.compute.kind == "databricks" else ""
    experiment = config.quality.experiment or f"{folder}inference-assets"
    tags = {"product": request.product, "run_date": str(request.date), **tags}
    try:
        with using(config.mlflow):
            return log_once(experiment, name, once, metrics, **tags)
    except MlflowException as error:
        report.warnings.append(
            f"The result is stored, but MLflow refused its metrics: {first_line(error)} "
            "Check quality.experiment and your permissions, then run the date again."
        )
    return None
