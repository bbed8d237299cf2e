"""Which quantile a model was trained for, as each library records it."""

import lightgbm
import pytest
import xgboost
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import QuantileRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from inference_assets.models.pyfunc.classes import target_of
from inference_assets_tests.registry import training_frame

FRAME, FEW = training_frame()[:50], {"n_estimators": 1}
BOOSTED = {"n_jobs": 1, **FEW}


@pytest.mark.parametrize(
    ("model", "levels"),
    [
        (lightgbm.LGBMRegressor(objective="quantile", alpha=0.2, verbose=-1, **BOOSTED), (0.2,)),
        (lightgbm.LGBMRegressor(objective="quantile", verbose=-1, **BOOSTED), (0.9,)),
        (lightgbm.LGBMRegressor(objective="huber", alpha=0.2, verbose=-1, **BOOSTED), ()),
        (xgboost.XGBRegressor(objective="reg:quantileerror", quantile_alpha=0.2, **FEW), (0.2,)),
        (GradientBoostingRegressor(loss="quantile", alpha=0.2, **FEW), (0.2,)),
        (HistGradientBoostingRegressor(loss="quantile", quantile=0.2, max_iter=1), (0.2,)),
        (make_pipeline(StandardScaler(), QuantileRegressor(quantile=0.2, alpha=0.7)), (0.2,)),
        (Ridge(alpha=0.2), ()),
    ],
)
def test_the_level_is_read_from_the_model(model, levels):
    assert target_of(model.fit(FRAME, FRAME.x), "predict").quantiles == levels


def test_the_level_is_read_from_catboosts_loss():
    catboost = pytest.importorskip("catboost")
    quiet = {"iterations": 1, "verbose": False, "allow_writing_files": False, "thread_count": 1}
    model = catboost.CatBoostRegressor(loss_function="Quantile:alpha=0.2", **quiet)
    assert target_of(model.fit(FRAME, FRAME.x), "predict").quantiles == (0.2,)
