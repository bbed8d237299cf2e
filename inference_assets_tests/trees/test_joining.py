import numpy as np
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBRegressor

from inference_assets.trees.pack import pack
from inference_assets.trees.read import read_model
from inference_assets_tests.registry import train_booster, training_frame


def test_joined_packs_score_as_each_did_on_columns_that_have_moved():
    def forests(seed):
        frame = training_frame(3000, seed)
        coded = frame.assign(y=(frame.y * 4).round().astype("category"))
        deep = RandomForestClassifier(2, random_state=seed)
        deep.fit(frame, np.random.default_rng(seed).integers(3, size=len(frame)))
        small = XGBRegressor(n_estimators=5, max_depth=3, n_jobs=1).fit(frame, frame.x * frame.y)
        boosters = train_booster(frame), train_booster(frame, num_leaves=200, min_data_in_leaf=2)
        models = [(each, "predict") for each in (*boosters, train_booster(coded), small)]
        models.append((deep, "predict_proba"))
        return [forest for each in models for forest in read_model(*each).forests]

    count = len(own := forests(1))
    first, second = pack(own, [[0, 1]] * count), pack(forests(2), [[2, 1]] * count)
    assert set(second._arrays["models"]["is_swept"]) == {True, False}
    a, b, c = training_frame(5000, 3, "abc").to_numpy().T.copy()
    a[::7], b = np.nan, np.abs(b * 3).round()
    members = np.arange(count)
    expected = [first.predict([a, b], members), second.predict([None, b, c], members)]

    both = first.followed_by(second, {1: 1, 2: 3})
    assert np.array_equal(both.predict([a, b, None, c], np.arange(2 * count)), np.vstack(expected))
    alone = pack([], []).followed_by(second, {1: 1, 2: 0})
    assert np.array_equal(alone.predict([c, b], members), expected[1])
