"""Type a member's `params` by the model's signature, and refuse any that would have no effect.

MLflow drops such params with a warning at most, and the predictions would then look right.
"""

import datetime as dt
import inspect
import json
from collections.abc import Collection
from typing import Any

from mlflow.exceptions import MlflowException
from mlflow.models import Model
from mlflow.pyfunc import PyFuncModel
from mlflow.pyfunc.model import _FunctionPythonModel
from mlflow.types import DataType, ParamSpec
from mlflow.types.schema import Array, Map, Object
from pydantic import JsonValue, TypeAdapter

from inference_assets.config.params import ParamTexts
from inference_assets.errors import ModelError, did_you_mean, some_of

# The `predict` of these flavors accepts params and passes none of them on.
_IGNORING_LOADERS = tuple(
    f"mlflow.{flavor}"
    for flavor in (
        *("sklearn", "lightgbm", "catboost", "prophet", "onnx", "spark"),
        *("statsmodels", "keras", "tensorflow"),
    )
)
# They read text as the rest of the config does.
_PARSERS: dict[DataType, TypeAdapter[object]] = {
    DataType.boolean: TypeAdapter(bool),
    **dict.fromkeys((DataType.integer, DataType.long), TypeAdapter(int)),
    **dict.fromkeys((DataType.float, DataType.double), TypeAdapter(float)),
}

_REMOVE_THEM = "Remove `params` (in `replace`, which inherits them, write `params: {}`)"


def typed_params(uri: str, metadata: Model, given: ParamTexts) -> dict[str, object]:
    """Only the model's metadata is read, so its libraries need not be installed."""
    if not given:
        return {}
    loader = metadata.flavors["python_function"]["loader_module"]
    if ".".join(loader.split(".")[:2]) in _IGNORING_LOADERS:
        raise ModelError(
            f"{uri} is loaded by {loader}, which passes no params to the model. {_REMOVE_THEM}, "
            "or wrap the model in a PythonModel whose predict passes them on."
        )
    if not (schema := metadata.get_params_schema()):
        raise ModelError(
            f"{uri} has no params in its signature, so MLflow would drop {some_of(given)}. "
            f"{_REMOVE_THEM}, or log it again with infer_signature(..., params={{NAME: DEFAULT}})."
        )
    specs = {spec.name: spec for spec in schema.params}
    for name in sorted(given.keys() - specs.keys()):
        raise ModelError(
            f"{uri} has no param {name!r}.{did_you_mean(name, specs)} Use {some_of(specs, 20)}, "
            "or log it again with that name in its signature."
        )
    return {name: _checked(uri, specs[name], text) for name, text in given.items()}


def refuse_unread(uri: str, model: PyFuncModel, native: Any, names: Collection[str]) -> None:
    """MLflow passes on only the keywords that the model's own `predict` names."""
    own = getattr(model._model_impl, "python_model", None)
    if native is not None:  # XGBoost gets each param as a keyword.
        predict, keywords = native.predict, names
    elif isinstance(own, _FunctionPythonModel):
        predict, keywords = own.func, ["params"]
    else:
        predict, keywords = model._predict_fn if own is None else own.predict, ["params"]
    parameters = inspect.signature(predict).parameters.values()
    named = {each.name for each in parameters if each.kind != each.VAR_KEYWORD}
    for name in sorted(set(keywords) - named):
        raise ModelError(
            f"The predict of {uri} has no argument {name!r}, so MLflow would not pass it. Remove "
            "it from the member, or log a model whose predict takes it."
        )


def _checked(uri: str, spec: ParamSpec, text: JsonValue) -> object:
    is_list = spec.shape is not None
    try:
        value = _typed(text, Array(spec.dtype) if is_list else spec.dtype)
        return ParamSpec.validate_param_spec(value, spec)
    except (ValueError, MlflowException) as error:
        kind = spec.dtype.name if isinstance(spec.dtype, DataType) else f"mapping {spec.dtype}"
        raise ModelError(
            f"The param {spec.name!r} of {uri} takes {'a list of' if is_list else 'one'} {kind}, "
            f"not {json.dumps(text, ensure_ascii=False)}. Write it like its default, which is "
            f"{json.dumps(spec.default, ensure_ascii=False, default=str)}."
        ) from error


def _typed(text: JsonValue, dtype: object) -> object:
    if isinstance(text, list) and isinstance(dtype, Array):
        return [_typed(item, dtype.dtype) for item in text]
    if isinstance(text, dict) and isinstance(dtype, Map):
        return {name: _typed(item, dtype.value_type) for name, item in text.items()}
    if isinstance(text, dict) and isinstance(dtype, Object):
        types = {field.name: field.dtype for field in dtype.properties}
        return {name: _typed(item, types.get(name)) for name, item in text.items()}
    if not (isinstance(text, str) and isinstance(dtype, DataType)):
        raise ValueError("Its shape is not that of the signature.")
    if dtype == DataType.datetime:
        dt.datetime.fromisoformat(text)  # MLflow would take "today" too, which no pin can hold.
    return _PARSERS[dtype].validate_python(text) if dtype in _PARSERS else text
