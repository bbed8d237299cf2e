"""Wrapped trees against the same trees as plain members: `python -m benchmarks.wrappers [ROWS]`.

All start from the same pandas frame. Every figure is the best of a few turns, in CPU time on one
thread.
"""

import logging
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import lightgbm
import mlflow
import numpy as np
import xgboost
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn import ensemble as sk
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from threadpoolctl import threadpool_limits

from benchmarks import workload
from benchmarks.hardware import describe
from benchmarks.kernel import best_seconds
from benchmarks.logged_models import LIGHTGBM, ROWS, TEXTS, Case, frame_of, logged
from inference_assets.models.pyfunc.parts import has_trees
from inference_assets.models.pyfunc.wrappers import estimators_in

TARGET = 3
TURNS = 3
TRAINING_ROWS = 2000
MEMBERS = 10


def sample(seed: int, messy: bool = False) -> tuple[Any, np.ndarray, np.ndarray]:
    """Return a training frame of its own for each seed, a target, and that as two classes."""
    rows, target = (each[:TRAINING_ROWS] for each in workload.training_data(seed, messy=messy))
    frame = frame_of(rows, messy).astype(dict.fromkeys(TEXTS, "category") if messy else {})
    return frame, target, (target > np.quantile(target, 0.6)).astype(int)


def cases(count: int) -> Iterator[Case]:
    """Most wrappers hold the same frozen models, which are therefore trained only once."""
    frame, target, classes = sample(0)
    rows = frame_of(workload.make_rows(count))

    def case(name: str, wrapper: Any, method: str = "predict_proba") -> Case:
        truth = classes if is_classifier(wrapper) else target
        return Case(name, [wrapper.fit(frame, truth)], rows, TARGET, method)

    classifier = partial(lightgbm.LGBMClassifier, **LIGHTGBM)
    frozen = [FrozenEstimator(classifier().fit(x, y)) for x, _, y in map(sample, range(MEMBERS))]
    boosted = xgboost.XGBClassifier(n_estimators=workload.TREES, max_depth=5, n_jobs=1)
    boosted = FrozenEstimator(boosted.fit(*sample(1)[::2]))
    isotonic = partial(CalibratedClassifierCV, method="isotonic", cv=2)
    yield case("sigmoid calibration of 3 folds", CalibratedClassifierCV(classifier(), cv=3))
    yield case("isotonic calibration of an XGBoost", isotonic(boosted))
    yield case("temperature calibration", CalibratedClassifierCV(frozen[1], method="temperature"))
    messy = CalibratedClassifierCV(classifier(), cv=2).fit(*sample(0, messy=True)[::2])
    messy_rows = frame_of(workload.make_rows(count, messy=True), has_texts=True)
    messy_rows = messy_rows.astype(dict.fromkeys(TEXTS, "category"))
    name = "calibration of 2 folds, with categories and missing values"
    yield Case(name, [messy], messy_rows, TARGET, "predict_proba")
    each = [CalibratedClassifierCV(one, cv=2).fit(frame, classes) for one in frozen]
    yield Case(f"{MEMBERS} calibrated members", each, rows, TARGET, "predict_proba")

    yield case("fixed threshold", FixedThresholdClassifier(frozen[0], threshold=0.3), "predict")
    tuned = TunedThresholdClassifierCV(isotonic(frozen[0]), cv=0.5, random_state=0)
    yield case("tuned threshold around a calibration", tuned, "predict")
    sampling = make_pipeline(RandomUnderSampler(random_state=0), classifier())
    yield case("imbalanced-learn's pipeline", sampling)

    three = list(zip("abc", frozen, strict=False))
    yield case("soft vote of 3", sk.VotingClassifier(three, voting="soft"))
    yield case("hard vote of 3", sk.VotingClassifier(three), "predict")
    yield case("stack of 3 classifiers", sk.StackingClassifier(three, cv="prefit"))
    regressors = (lightgbm.LGBMRegressor(**LIGHTGBM).fit(*sample(seed)[:2]) for seed in range(3))
    three = list(zip("abc", map(FrozenEstimator, regressors), strict=True))
    yield case("vote of 3 regressors", sk.VotingRegressor(three), "predict")
    stack = sk.StackingRegressor(three, cv="prefit", passthrough=True)
    yield case("stack of 3 regressors, with passthrough", stack, "predict")


def measure(case: Case, folder: Path) -> str:
    inner = [each for model in case.models for each, _ in estimators_in(model) if has_trees(each)]
    # Bare classifiers cannot average their labels, so they give probabilities.
    method = "predict_proba" if is_classifier(inner[0]) else "predict"
    ensembles = logged(case, folder), logged(replace(case, models=inner, method=method), folder)
    if any(member["engine"] != "kernel" for each in ensembles for member in each.members):
        sys.exit(f"{case.name}: a member is not on the kernel")
    ours, bare = (partial(each.predict, case.frame, threads=1) for each in ensembles)

    began = time.process_time()
    theirs = np.mean([getattr(model, case.method)(case.frame) for model in case.models], axis=0)
    their_time = time.process_time() - began
    if not np.allclose(ours(), theirs[:, 1] if theirs.ndim > 1 else theirs, rtol=1e-9, atol=1e-12):
        sys.exit(f"{case.name}: the predictions differ")

    turns = [(best_seconds(ours, 3), best_seconds(bare, 3)) for _ in range(TURNS)]
    our_time, bare_time = np.min(turns, axis=0)
    times = (f"{1e6 * each / len(case.frame):.2f}" for each in (our_time, bare_time, their_time))
    ratio = our_time / bare_time
    verdict = f"{case.target}x, {'met' if ratio <= case.target else '**missed**'}"
    return f"| {case.name} | {' | '.join(times)} | {ratio:.1f}x | {verdict} |"


def main() -> None:
    os.environ["MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR"] = "false"
    logging.getLogger("mlflow").setLevel(logging.ERROR)  # It warns of every pickle.
    count = int(sys.argv[1]) if len(sys.argv) > 1 else ROWS
    print(f"Microseconds a row, one thread, {count:,} rows. {describe()}.\n")
    print("| wrapper | ours | its bare trees | its own `predict` | ours to bare | at most |")
    print("|---|--:|--:|--:|--:|---|")
    with TemporaryDirectory() as folder, threadpool_limits(1):
        mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
        for case in cases(count):
            print(measure(case, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
