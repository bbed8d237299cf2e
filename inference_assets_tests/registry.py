"""A real MLflow registry on SQLite, and small models to put in it."""

from inspect import signature
from itertools import count

import lightgbm as lgb
import mlflow
import mlflow.lightgbm
import mlflow.pyfunc
import numpy as np
import pandas as pd
from mlflow.models import infer_signature


def training_frame(rows=400, seed=0, columns=("x", "y")):
    random = np.random.default_rng(seed)
    return pd.DataFrame(random.normal(size=(rows, len(columns))), columns=list(columns))


def train_booster(frame=None, seed=0, target=None, **settings):
    frame = training_frame(seed=seed) if frame is None else frame
    if target is None:
        numbers = frame.apply(lambda c: c.cat.codes if c.dtype == "category" else c).fillna(3)
        target = 10 + numbers.astype(float) @ np.arange(1, frame.shape[1] + 1)
    settings = {"num_leaves": 8, "num_threads": 1, "verbose": -1, "seed": seed, **settings}
    return lgb.train(settings, lgb.Dataset(frame, target), 10)


class Registry:
    def __init__(self, folder):
        self.folder, self.uri = folder, f"sqlite:///{folder}/mlflow.db"
        self.client = mlflow.MlflowClient(self.uri, self.uri)
        self._numbers = count()

    def save(self, flavor, *model, **options):
        path = str(self.folder / f"model-{next(self._numbers)}")
        if "serialization_format" not in signature(flavor.save_model).parameters:
            options.pop("serialization_format", None)  # an older MLflow always pickles
        flavor.save_model(*model, path=path, pip_requirements=[], **options)
        return path

    def register(self, path, name=None, alias="champion"):
        name = name or f"model_{next(self._numbers)}"
        if not self.client.search_registered_models(f'name = "{name}"'):
            self.client.create_registered_model(name)
        version = self.client.create_model_version(name, path).version
        if alias:
            self.client.set_registered_model_alias(name, alias, version)
        return f"models:/{name}@champion"

    def add(self, model, name=None, flavor=mlflow.lightgbm, **options):
        return self.register(self.save(flavor, model, **options), name)

    def add_function(self, function, name=None, example=None, output=None, **options):
        """A pyfunc model that returns `function(frame)`. Pass a lambda, which pickles by value."""

        class Function(mlflow.pyfunc.PythonModel):
            def predict(self, context, model_input, params=None):
                return function(model_input)

        signature = infer_signature(training_frame(2) if example is None else example, output)
        path = self.save(mlflow.pyfunc, python_model=Function(), signature=signature, **options)
        return self.register(path, name)
