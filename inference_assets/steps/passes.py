"""A date's seven passes over its rows, in order. Each function is one asset's step.

Passes 5 to 7 read only one product's rows, so all products together count as one each.
"""

from inference_assets.steps.engine import Engine
from inference_assets.steps.feature_table import FeatureTable
from inference_assets.steps.features import census_report
from inference_assets.steps.messages import (
    FeaturesRequest,
    PredictionsRequest,
    Report,
)
from inference_assets.steps.predictions.step import PredictionsStep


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
    return census_report(census, features, request.config)


# Passes 3 and 4 lay the rows out and read them back. Only Spark needs them: `spark.layouts.step`.


def predict(engine: Engine, request: PredictionsRequest) -> Report:
    with PredictionsStep(engine, request) as step:
        if done := step.screen() or step.unchanged():  # A rerun's one pass is in `unchanged`.
            return done
        if (staged := step.stage()) is None:  # 5. Stage: score the rows into a scratch table.
            return step.report
        audited = step.audit(staged)  # 6. Audit: the stored keys against the census, and a profile.
        return step.publish(staged, audited)  # 7. Publish: replace the date, unless a check blocks.
