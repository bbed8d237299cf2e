"""A date's seven passes over its rows, in order. Each public function is one asset's step.

Passes 6 and 7 read only one product's rows, so all products together count as one each.
"""

from collections.abc import Sequence
from functools import partial

from inference_assets.steps.early_outcomes import record_a_census
from inference_assets.steps.engine import Engine
from inference_assets.steps.feature_table import FeatureTable
from inference_assets.steps.features import census_report
from inference_assets.steps.messages import (
    FeaturesRequest,
    PredictionsRequest,
    Report,
)
from inference_assets.steps.predictions.job import ScoringJob, Staged
from inference_assets.steps.predictions.scoring import DateInputs, stage
from inference_assets.steps.predictions.step import PredictionsStep
from inference_assets.steps.predictions.together import Deliver, ProductSteps


def land_and_count(engine: Engine, request: FeaturesRequest) -> Report:
    features = FeatureTable(engine, request.config, request.date)
    if request.land_again:
        features.erasures.lift_limit(request.date)
    census = None if request.force or request.land_again else features.unchanged(request.earlier)
    if census is None and not request.land_again:
        census = features.kept(request.earlier)
    if census is None:
        if features.is_landed:
            features.land()  # 1. Land: copy the date from the source to Delta.
        census = features.count()  # 2. Census: its slices, keys, fingerprint and repeats.
    features.check_no_rows_return(census)
    record_a_census(engine.storage(request.config), request, census)
    return census_report(census, features, request.config)


# Passes 3 and 4 lay the rows out and read them back. Only Spark needs them: `spark.layouts.step`.


def predict(engine: Engine, request: PredictionsRequest) -> Report:
    with PredictionsStep(DateInputs(engine, request), request) as step:
        if isinstance(prepared := _screen(step), Report):
            return prepared
        [(job, staged)] = stage(engine, [prepared])  # 5. Stage: score the rows to a scratch table.
        return _audit_and_publish(job, staged, step)


def predict_together(
    engine: Engine, requests: Sequence[PredictionsRequest], deliver: Deliver
) -> None:
    """Do the same for several products, with one pass 5 for them all. Each fails alone."""
    with ProductSteps(engine, requests, deliver) as steps:
        for job, staged in stage(engine, steps.jobs(_screen)):
            steps.start(job.request.product, partial(_audit_and_publish, job, staged))


def _screen(step: PredictionsStep) -> Report | ScoringJob:
    return step.screen() or step.unchanged() or step.job()  # A rerun's one pass is in `unchanged`.


def _audit_and_publish(
    job: ScoringJob, staged: Staged | Exception, step: PredictionsStep
) -> Report:
    if isinstance(staged, Exception):
        return step.blame_nulls(staged)
    audited = step.audit(job, staged)  # 6. Audit: the stored keys against the census.
    return step.publish(job.staging, audited)  # 7. Publish: replace the date, unless it is blocked.
