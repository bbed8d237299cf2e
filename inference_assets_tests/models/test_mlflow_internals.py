"""What `pyfunc/logged.py` relies on, and MLflow does not promise. An upgrade may fail these."""

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from mlflow.models import infer_signature
from mlflow.models.utils import _enforce_schema


class Doubling(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input: list[float], params=None):
        return [2 * each for each in model_input]


@pytest.fixture
def loaded(registry):
    return mlflow.pyfunc.load_model(registry.save(mlflow.pyfunc, python_model=Doubling()))


def test_a_loaded_model_shows_its_wrapper_and_calls_the_function_that_we_set(loaded):
    assert isinstance(loaded._model_impl.python_model, Doubling)
    assert loaded._predict_fn([1.0]) == [2.0]
    loaded._predict_fn = lambda given: ["ours", *given]
    assert loaded.predict([1.0]) == ["ours", 1.0]


def test_the_metadata_says_that_a_signature_came_from_a_type_hint(loaded):
    assert loaded.metadata.to_dict()["is_signature_from_type_hint"] is True


def test_a_schema_can_be_enforced_on_one_nested_column():
    schema = infer_signature(pd.DataFrame({"a": [[0.5, 1.0]]})).inputs
    enforced = _enforce_schema(pd.DataFrame({"a": [np.array([1.5], np.float32)]}), schema)
    assert list(enforced["a"][0]) == [1.5]
    with pytest.raises(MlflowException):
        _enforce_schema(pd.DataFrame({"a": [["text"]]}), schema)
