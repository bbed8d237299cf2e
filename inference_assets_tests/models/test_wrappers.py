"""A wrapper whose trees are on the kernel gives every bit of what the logged wrapper gives."""

import lightgbm as lgb
import numpy as np
import pyarrow as pa
import pytest
import xgboost as xgb
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn import ensemble as sk
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from inference_assets import InferenceError, load_ensemble
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import Batch
from inference_assets_tests.models.test_pipelines import (
    ROWS,
    TARGET,
    TIER,
    TRAIN,
    boosted,
    log,
    prepared,
)
from inference_assets_tests.project import feature_rows

NUMBERS = TRAIN[["x", "y"]].fillna(2)
CATEGORIES = TRAIN.astype({"city": "category"})
# Noise keeps the scores of the two classes mixed, so an isotonic calibration has many steps.
NOISY = TARGET + np.random.default_rng(0).normal(size=len(TARGET))
YES_OR_NO = np.where(NOISY > 1.5, "yes", "no").astype(object)
NINE_CLASSES = NOISY.rank().astype(int) % 9


def lightgbm(**settings):
    return boosted(lgb.LGBMClassifier, **settings)


def xgboost(kind=xgb.XGBClassifier, **settings):
    return kind(n_estimators=4, max_depth=3, n_jobs=1, **settings)


def gradient(kind=sk.GradientBoostingClassifier, **settings):
    return kind(n_estimators=3, **settings)


def forest(kind=sk.RandomForestClassifier, **settings):
    return kind(4, max_depth=4, random_state=0, **settings)


def named(*estimators):
    return [(f"model_{position}", each) for position, each in enumerate(estimators)]


def calibrated(estimator, method="isotonic", **settings):
    return CalibratedClassifierCV(estimator, method=method, cv=2, **settings)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture
def on_the_kernel(registry, monkeypatch):
    """Returns an ensemble for each `predict`. After that, no library can score its own trees."""

    def load(model, *predicts, **options):
        uri = log(registry, model, **options)
        ensembles = [load_ensemble([{"model": uri, "predict": p}], "none") for p in predicts]
        for ensemble in ensembles:
            assert [(m["engine"], m["reason"]) for m in ensemble.members] == [("kernel", None)]
        for owner, method in [
            (lgb.Booster, "predict"),
            (xgb.Booster, "inplace_predict"),
            (sk.GradientBoostingClassifier, "_raw_predict"),
            (sk.GradientBoostingRegressor, "_raw_predict"),
            (sk.HistGradientBoostingClassifier, "_raw_predict"),
            (sk.HistGradientBoostingRegressor, "_raw_predict"),
            (DecisionTreeClassifier, "_validate_X_predict"),
            (DecisionTreeRegressor, "_validate_X_predict"),
        ]:
            monkeypatch.setattr(owner, method, None)
        return ensembles

    return load


def every_classifier():
    return named(
        lightgbm(),
        lightgbm(boosting_type="rf", subsample=0.5, subsample_freq=1, sigmoid=0.7),
        xgboost(),
        gradient(),
        sk.HistGradientBoostingClassifier(max_iter=3),
        forest(n_jobs=1),
        "drop",
        LogisticRegression(),
    )


CLASSIFIERS = {
    "sigmoid_of_margins": (lambda: calibrated(lightgbm(), "sigmoid"), CATEGORIES, YES_OR_NO),
    "isotonic_of_float32": (lambda: calibrated(xgboost()), NUMBERS, NOISY > 1.5),
    "temperature": (lambda: calibrated(gradient(), "temperature", ensemble=False), NUMBERS, TIER),
    "frozen": (
        lambda: calibrated(FrozenEstimator(forest().fit(NUMBERS, TIER))),
        NUMBERS,
        TIER,
    ),
    "tuned_around_a_calibration_in_a_pipeline": (
        lambda: make_pipeline(
            prepared(), TunedThresholdClassifierCV(calibrated(lightgbm()), cv=0.5, thresholds=5)
        ),
        TRAIN,
        YES_OR_NO,
    ),
    "pipelines_in_a_soft_vote": (
        lambda: sk.VotingClassifier(
            named(
                make_pipeline(prepared("sparse"), xgboost()),
                make_sampling_pipeline(prepared(), RandomUnderSampler(), lightgbm()),
                make_pipeline(prepared(), LogisticRegression()),
            ),
            voting="soft",
            weights=[1, 2.5, 1],
        ),
        TRAIN,
        TIER,
    ),
    "stack_under_trees": (
        lambda: sk.StackingClassifier(
            named(lightgbm(), "drop", xgboost()), xgboost(), cv=2, passthrough=True
        ),
        NUMBERS,
        YES_OR_NO,
    ),
    "stack_of_two_classes": (
        lambda: sk.StackingClassifier(every_classifier(), cv=2),
        NUMBERS,
        YES_OR_NO,
    ),
    "stack_of_nine_classes": (
        lambda: sk.StackingClassifier(
            [
                *every_classifier(),
                ("softmax", xgboost(objective="multi:softmax")),
                ("one_against_all", lightgbm(objective="multiclassova")),
            ],
            cv=2,
        ),
        NUMBERS,
        NINE_CLASSES,
    ),
    "stack_of_margins": (
        lambda: sk.StackingClassifier(
            named(lightgbm(sigmoid=2), gradient(loss="exponential")),
            cv=2,
            stack_method="decision_function",
        ),
        NUMBERS,
        YES_OR_NO,
    ),
    "calibrated_search": (
        lambda: calibrated(
            GridSearchCV(
                make_pipeline(prepared("pandas"), lightgbm()),
                {"lgbmclassifier__num_leaves": [2, 8]},
                cv=2,
            )
        ),
        TRAIN,
        TIER,
    ),
}


@pytest.mark.parametrize("case", [*list(CLASSIFIERS)[:7], *map(slow, list(CLASSIFIERS)[7:])])
def test_probabilities_and_labels(on_the_kernel, case):
    make, frame, target = CLASSIFIERS[case]
    model = make().fit(frame, target)
    chances, labels = model.predict_proba(frame), model.predict(frame)
    of_chances, of_labels = on_the_kernel(model, "probability", "label")
    got = of_chances.predict(frame)
    np.testing.assert_array_equal(got, chances[:, 1] if chances.shape[1] == 2 else chances)
    assert chances.shape[1] == 2 or list(got) == list(map(str, model.classes_))
    assert list(of_labels.predict(frame)) == list(labels)
    assert list(of_labels.predict(frame[:1])) == list(labels[:1])


@pytest.mark.parametrize("weights", [None, slow([1, 0.5, 9, 1.5, -1])])
def test_a_hard_vote_breaks_ties_as_its_original(on_the_kernel, weights):
    voters = named(lightgbm(), xgboost(), "drop", forest(), LogisticRegression())
    model = sk.VotingClassifier(voters, weights=weights)
    expected = model.fit(NUMBERS, np.random.default_rng(0).permutation(TIER)).predict(NUMBERS)
    (ensemble,) = on_the_kernel(model, None)
    assert list(ensemble.predict(NUMBERS)) == list(expected)


@pytest.mark.parametrize("wrap", [sk.VotingRegressor, slow(sk.StackingRegressor)])
def test_regressors_with_links(on_the_kernel, wrap):
    estimators = named(
        boosted(objective="poisson"),
        xgboost(xgb.XGBRegressor, objective="reg:gamma"),
        sk.HistGradientBoostingRegressor(loss="poisson", max_iter=3),
        gradient(sk.GradientBoostingRegressor),
        TransformedTargetRegressor(boosted(), func=np.log, inverse_func=np.exp),
        forest(sk.RandomForestRegressor),
        Ridge(),
    )
    expected = (model := wrap(estimators).fit(NUMBERS, TARGET)).predict(NUMBERS)
    (ensemble,) = on_the_kernel(model, None)
    np.testing.assert_array_equal(ensemble.predict(NUMBERS), expected)


@pytest.mark.parametrize("make", [lightgbm, xgboost])
def test_a_score_on_the_threshold_and_one_just_below_it(on_the_kernel, make):
    trees = make().fit(NUMBERS, NOISY > 1.5)
    score = np.sort(trees.predict_proba(NUMBERS)[:, 1])[len(NUMBERS) // 2]
    thresholds = [float(score), float(np.nextafter(score, score + 1))]
    on_it, above = (FixedThresholdClassifier(trees, threshold=each) for each in thresholds)
    assert on_it.predict(NUMBERS).sum() > above.predict(NUMBERS).sum()
    # The mean of the two labels tells both.
    model = sk.VotingRegressor([])
    model.estimators_, model.feature_names_in_ = [on_it, above], NUMBERS.columns.to_numpy()
    expected = model.predict(NUMBERS)
    (ensemble,) = on_the_kernel(model, None)
    np.testing.assert_array_equal(ensemble.predict(NUMBERS), expected)


def test_a_base_score_whose_logarithm_xgboost_rounds_wrongly(on_the_kernel):
    model = FrozenEstimator(xgboost(base_score=0.5692711).fit(NUMBERS, NOISY > 1.5))
    expected = model.predict_proba(NUMBERS)[:, 1]
    (ensemble,) = on_the_kernel(model, "probability")
    np.testing.assert_array_equal(ensemble.predict(NUMBERS), expected)


def test_curves_of_a_wrapper(on_the_kernel):
    model, grid = calibrated(lightgbm()).fit(NUMBERS, YES_OR_NO), [-1.0, 0.0, 0.5]
    expected = [model.predict_proba(NUMBERS.assign(x=value))[:, 1] for value in grid]
    (ensemble,) = on_the_kernel(model, "probability")
    np.testing.assert_array_equal(ensemble.what_if(NUMBERS, "x", grid).T, expected)


def test_unseen_and_missing_categories(on_the_kernel):
    model = calibrated(lightgbm()).fit(CATEGORIES, YES_OR_NO)
    expected = model.predict_proba(ROWS.astype({"city": "category"}))[:, 1]
    (ensemble,) = on_the_kernel(model, None, pyfunc_predict_fn="predict_proba")
    np.testing.assert_array_equal(ensemble.predict(ROWS), expected)
    with pytest.raises(InferenceError, match="city"):
        ensemble.predict(ROWS.assign(city="unseen"))
    with pytest.raises(InferenceError, match="cannot be explained: its trees are inside a wrapper"):
        ensemble.explain(ROWS)


def test_samplers_are_left_out_and_the_pipeline_is_explained(on_the_kernel):
    model = make_sampling_pipeline(prepared(), RandomUnderSampler(), lightgbm())
    model.fit(TRAIN, YES_OR_NO)
    chances, margins = model.predict_proba(ROWS)[:, 1], model.decision_function(ROWS)
    (ensemble,) = on_the_kernel(model, "probability")
    ensemble.native.probed = {ensemble.members[0]["model"]: False}  # The probe calls the original.
    np.testing.assert_allclose(ensemble.predict(ROWS), chances, 1e-12)
    np.testing.assert_allclose(ensemble.explain(ROWS).sum(axis=1), margins, atol=1e-9)


def test_an_estimator_gets_the_rows_as_an_earlier_one_has_changed_them(on_the_kernel):
    def negate(frame):
        frame["x"] = -frame.x
        return frame

    changing = make_pipeline(FunctionTransformer(negate), Ridge())
    model = sk.VotingRegressor(named(boosted(), changing, boosted())).fit(NUMBERS.copy(), TARGET)
    expected = model.predict(NUMBERS.copy())
    (ensemble,) = on_the_kernel(model, None)
    np.testing.assert_array_equal(ensemble.predict(NUMBERS), expected)


def test_members_share_a_frame_only_if_it_has_their_own_rows_unchanged(registry):
    scaling = make_pipeline(StandardScaler(copy=False), boosted())
    models = [sk.VotingRegressor(named(each)) for each in (boosted(), scaling, boosted())]
    frame = 3 * NUMBERS
    first, second, third = (m.fit(frame.copy(), TARGET).predict(frame.copy()) for m in models)
    members = [{"model": log(registry, model)} for model in (*models, models[0])]
    members[3] |= {"when": {"city": "Rome"}, "weight": 2}
    got = load_ensemble(members, "sum").predict(frame.assign(city=TRAIN.city))
    expected = first + second + third + 2 * first * (TRAIN.city == "Rome")
    np.testing.assert_allclose(got, expected, 1e-12)


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
def test_rows_that_an_inner_model_refuses_are_rejected_alone(registry):
    model = sk.VotingRegressor(named(boosted(), gradient(sk.GradientBoostingRegressor)))
    ensemble, faults = load_ensemble([log(registry, model.fit(NUMBERS, TARGET))]), Faults(100)
    assert ensemble.members[0]["engine"] == "kernel"
    rows = NUMBERS[:16].copy()
    rows.iloc[[2, 5, 11], 0] = np.nan, np.inf, 1e300
    batch = Batch(pa.RecordBatch.from_pandas(rows), ensemble.bind(list(rows)))
    got = ensemble.score(batch, faults).values.to_numpy(zero_copy_only=False)
    assert np.flatnonzero(faults.failed).tolist() == [2, 5, 11]
    np.testing.assert_array_equal(got[~faults.failed], model.predict(rows[~faults.failed]))


def test_only_a_final_estimator_may_be_trees_that_are_not_covered(registry):
    linear = boosted(linear_tree=True)
    for model, reason in [
        (sk.StackingRegressor(named(boosted()), linear, cv=2), None),
        (
            sk.VotingRegressor(named(boosted(), linear)),
            "a model inside it is not covered: it has linear leaves",
        ),
    ]:
        ensemble = load_ensemble([log(registry, model.fit(NUMBERS, TARGET))])
        (member,) = ensemble.members
        assert (member["engine"], member["reason"]) == ("pyfunc" if reason else "kernel", reason)
        np.testing.assert_array_equal(ensemble.predict(NUMBERS), model.predict(NUMBERS))


def test_a_difference_of_one_bit_sends_it_to_pyfunc_and_keeps_its_dates(registry, monkeypatch):
    model = calibrated(lightgbm()).fit(CATEGORIES, YES_OR_NO)
    before = load_ensemble([log(registry, model)])
    monkeypatch.setattr(
        "inference_assets.trees.exact._by_row", lambda sums: np.nextafter(sums[0], np.inf)
    )
    after = load_ensemble([log(registry, model, metadata={"is": "packed again"})])
    assert [each.members[0]["engine"] for each in (before, after)] == ["kernel", "pyfunc"]
    assert "does not give every bit of what its decision_function" in after.members[0]["reason"]
    assert list(after.predict(TRAIN)) == list(model.predict(CATEGORIES))
    # These are all that a date's id takes from the bundle.
    assert before.bundle.inputs == after.bundle.inputs
    assert before.bundle.revision == after.bundle.revision


@pytest.mark.slow
@pytest.mark.both_engines
def test_a_run_scores_a_wrapper_in_its_workers(project):
    model, rows = calibrated(lightgbm()).fit(NUMBERS, YES_OR_NO), feature_rows(products=["A"])
    project.members({"model": log(project.registry, model), "predict": "probability"})
    project.write(rows)
    project.score()
    assert project.pin().metadata["models_on_kernel"] == 1
    expected = model.predict_proba(rows[["x", "y"]])[:, 1]
    np.testing.assert_array_equal(project.read("predictions_a").prediction, expected)
    assert project.score().metadata["outcome"] == "unchanged"
