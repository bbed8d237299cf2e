"""Prophet, which sorts its rows by date and returns them without their index."""

from typing import Any

import numpy as np
import pandas as pd

from inference_assets.models.flavors.flavor import Flavor
from inference_assets.models.pyfunc.outputs import MAIN_OUTPUT

_ROW = "\0row"


class Prophet(Flavor):
    def __init__(self, wrapper: Any) -> None:
        self._model = model = wrapper.pr_model
        limits = ["cap"] if model.growth == "logistic" else []
        limits += ["floor"] if model.logistic_floor else []
        numbers = [*limits, *model.extra_regressors]
        conditions = filter(None, (each["condition_name"] for each in model.seasonalities.values()))
        self.types = dict.fromkeys(numbers, "double") | dict.fromkeys(conditions, "boolean")
        self.columns = ("ds", *self.types)

    def predict(self, frame: pd.DataFrame) -> pd.DataFrame:
        # Prophet refuses a time zone, and was trained on local times.
        frame = frame.assign(ds=pd.to_datetime(frame["ds"]).dt.tz_localize(None))
        # Its own sort says where each row goes, even among rows of one date.
        order = self._model.setup_dataframe(frame.assign(**{_ROW: np.arange(len(frame))}))[_ROW]
        # The vectorized intervals take a batch's rows for consecutive steps into the future.
        forecast = self._model.predict(frame, vectorized=False)
        forecast = forecast.iloc[np.argsort(order.to_numpy())].reset_index(drop=True)
        forecast.attrs[MAIN_OUTPUT] = "yhat"
        return forecast
