"""A logged model, run by its own library through MLflow's pyfunc."""

import pickle
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from copy import copy, deepcopy
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import mlflow.pyfunc
import numpy as np
import pandas as pd
from mlflow.models import Model
from mlflow.models.utils import _enforce_schema
from mlflow.types import ColSpec, DataType, Schema
from mlflow.types.schema import Object
from threadpoolctl import ThreadpoolController

from inference_assets.config.ensemble import Predict
from inference_assets.errors import ModelError, PredictError, SetupError, first_line, overwriting
from inference_assets.models.bundle.environment import mismatch, requirement_lines
from inference_assets.models.flavors.loaders import flavor_of
from inference_assets.models.inputs.binding import Input
from inference_assets.models.pyfunc.methods import Keywords, method_for
from inference_assets.models.pyfunc.networks import Tensors, network_of, on_gpu
from inference_assets.models.pyfunc.own_code import OwnCode
from inference_assets.models.pyfunc.params import refuse_unread, typed_params
from inference_assets.models.pyfunc.parts import library_of
from inference_assets.models.pyfunc.wrappers import estimators_in, unwrap
from inference_assets.models.registry.manifest import PinnedModel
from inference_assets.models.workers.watchdog import running

T = TypeVar("T")
# From an output, the number of its rows and the model's URI.
Convert = Callable[[Any, int, str], T]

_LIBRARY_LOADERS = ("mlflow.lightgbm", "mlflow.xgboost", "mlflow.sklearn", "mlflow.catboost")
# The one param of XGBoost that leaves the meaning of its output as it is.
_TREE_RANGE = "iteration_range"


class LoggedModel:
    def __init__(
        self, uri: str, folder: Path, threads: int | None = None, gpu: str | None = None
    ) -> None:
        self.uri, self._gpu = uri, gpu
        try:
            flavor = Model.load(folder).flavors["python_function"]
            self.loader: str = flavor["loader_module"]
            self.has_own_code = bool(flavor.get("code"))
            self._code = OwnCode(folder / flavor["code"] if self.has_own_code else None)
            with running(uri, "loading"), self._code.importable(), on_gpu(self.loader, gpu):
                self._model = mlflow.pyfunc.load_model(str(folder), suppress_warnings=True)
        except SetupError:
            raise
        except Exception as error:  # loading runs the model's own code, which may raise anything
            remedy = mismatch({uri: requirement_lines(folder)}) or (
                "Install what it imports, or log it again with a pyfunc flavor."
            )
            cause = f"{type(error).__name__}: {first_line(error).rstrip('.')}"
            raise ModelError(f"{uri} could not be loaded: {cause}. {remedy}") from error
        metadata, wrapper = self._model.metadata, self._model._model_impl
        self.method: str = flavor.get("predict_fn", "predict")
        self.native: Any = self._model.get_raw_model() if self.loader in _LIBRARY_LOADERS else None
        self.function: Any = getattr(self.native, self.method, None)
        self.flavor = flavor_of(self.loader, wrapper)
        if self.flavor is not None:
            self.function = self.flavor.predict
        self.takes_pools = library_of(self.native) == "catboost"
        self.parts = unwrap(self.native)
        self.is_wrapped = self.parts.estimator is not self.native
        # Only pyfunc knows how to pass the defaults of a signature's params.
        self.network = None if metadata.get_params_schema() else network_of(self.loader, wrapper)
        self.schema, self.output_schema = metadata.get_input_schema(), metadata.get_output_schema()
        has_type_hint = metadata.to_dict().get("is_signature_from_type_hint")
        self._nested = [] if has_type_hint else self._enforce_only_nested()
        fields = _fields_of_a_row(self.schema) if has_type_hint else None
        # Whether its `predict` takes a list of pydantic models, whose fields are then its columns.
        self.takes_records, self.schema = fields is not None, fields or self.schema
        self.estimator = getattr(wrapper, "python_model", None)
        if self.estimator is None and hasattr(wrapper, "get_raw_model"):
            self.estimator = wrapper.get_raw_model()
        # For each list of inputs, the way to call it that `predict_rows` has chosen.
        self.predictors: dict[tuple[Input, ...], Callable[..., Any]] = {}
        self._variants: dict[str | Path, LoggedModel] = {}
        # Those of a member. MLflow adds the signature's defaults for the others.
        self._params: dict[str, object] = {}
        # A model that leaves its rows unchanged can share its frame with other such models.
        self.leaves_rows_unchanged = False
        self.threads = threads
        self._thread_pools = ThreadpoolController() if threads else None
        if threads and self.native is not None:
            # A wrapper's parameters do not reach the copies of its estimators that it has fitted.
            inner = [each for each, _ in estimators_in(self.native) if each is not self.native]
            for each in (self.native, *inner):
                # A home-made step can predict well and still be unable to list its parameters.
                with suppress(Exception):
                    _limit_own_threads(each, threads)

    @property
    def input_example(self) -> object:
        return self._model.input_example

    @property
    def tensor_names(self) -> list[str]:
        """Of the tensors in its signature, if they have names."""
        named = self.schema and self.schema.is_tensor_spec() and self.schema.has_input_names()
        return list(map(str, self.schema.input_names())) if named else []

    @property
    def may_give_another_output(self) -> bool:
        """Whether a member's params may ask for something else, such as margins or a class."""
        return bool(self._params.keys() - ({_TREE_RANGE} if self.native is not None else set()))

    @property
    def tree_range(self) -> Keywords:
        """The trees that a member's or the signature's params limit an XGBoost model to."""
        schema = self._model.metadata.get_params_schema()
        if not schema or self.loader != "mlflow.xgboost":
            return {}
        params = {spec.name: spec.default for spec in schema.params} | self._params
        return {_TREE_RANGE: params[_TREE_RANGE]} if params.get(_TREE_RANGE) else {}

    def with_params(self, member: PinnedModel) -> "LoggedModel":
        """Return the same model, called with the member's `params` and known by its label."""
        if not member.params:
            return self
        if member.label not in self._variants:
            params = typed_params(self.uri, self._model.metadata, member.params)
            refuse_unread(self.uri, self._model, self.native, params)
            variant = self._variants[member.label] = copy(self)
            variant.uri, variant._params = member.label, params
            variant.predictors, variant._variants = {}, {}
        return self._variants[member.label]

    def giving(self, wanted: Predict | None) -> "LoggedModel":
        """The same model, with the output that a member's `predict` asks for."""
        if wanted is None:
            return self
        if wanted not in self._variants:
            classifier = self.flavor.classifier() if self.flavor else None
            about = self.uri, classifier or self.native, self._model._predict_fn, wanted
            method = method_for(*about, self.tree_range)
            if self.may_give_another_output:
                raise ModelError(
                    f"{self.uri} is asked for its {wanted}, by `predict` or a vote, and then takes "
                    f"no param but {_TREE_RANGE}. Remove the others, or ask for neither."
                )
            variant = self._variants[wanted] = self._calling(*method)
            variant.estimator = classifier or self.estimator
        return self._variants[wanted]

    def with_stand_ins(self, file: Path) -> "LoggedModel":
        """Return the same wrapper, with the tree models that are packed in that file."""
        if file not in self._variants:
            # Other models need neither SciPy nor LLVM.
            from inference_assets.models.pyfunc import stand_ins

            packed = pickle.loads(file.read_bytes())
            function = partial(stand_ins.predict_with_stand_ins, self.native, packed, self.method)
            variant = self._variants[file] = self._calling(self.method, function)
            variant.leaves_rows_unchanged = stand_ins.leaves_rows_unchanged(self.native, packed)
        return self._variants[file]

    @cached_property
    def transformers(self) -> "LoggedModel":
        """The same model, stopped before its last estimator."""
        return self._calling("transform", self.parts.transform)

    def invert(self, predictions: np.ndarray) -> np.ndarray:
        """From what its last estimator gives to what it gives."""
        return np.asarray(self.call(self.parts.invert, predictions))

    def on_frame(self, frame: pd.DataFrame) -> Any:
        if self.flavor is not None:
            return self.on_values(frame)
        return self.call(lambda given: self._predict(self._enforced(given)), frame)

    def on_values(self, values: Any) -> Any:
        """Past MLflow, which would make a frame of them."""
        return self.call(self.function, values)

    def on_tensors(self, arrays: list[np.ndarray]) -> Any:
        names = self.tensor_names
        if len(arrays) > max(1, len(names)):  # the columns of one matrix
            arrays = [np.column_stack(arrays)]
        if self.network is None:
            arrays = list(map(np.ascontiguousarray, arrays))
        by_name = len(names) > 1 or (names and self.network is None)
        tensors: Tensors = dict(zip(names, arrays, strict=True)) if by_name else arrays[0]
        output = self.call(self.network or self._predict, tensors)
        return self.named(output) if self.network and isinstance(output, list | tuple) else output

    def named(self, output: Sequence[Any]) -> dict[Any, Any]:
        """Several outputs, each with a value for every row."""
        signed = self.output_schema.input_names() if self.output_schema else []
        if len(signed) != len(output) or not self.output_schema.has_input_names():
            signed = [f"output_{position}" for position in range(len(output))]
        return dict(zip(signed, output, strict=True))

    def _predict(self, rows: object) -> Any:
        # The model's own code may change the params that it gets.
        return self._model.predict(rows, params=deepcopy(self._params) or None)

    def _enforce_only_nested(self) -> list[Any]:
        """Batch casts scalar columns already. MLflow would refuse categories and null integers."""
        schema = self.schema
        if not schema or not schema.has_input_names() or schema.is_tensor_spec():
            return []
        self._model.metadata.signature.inputs = None
        return [spec for spec in schema.inputs if not isinstance(spec.type, DataType)]

    def _enforced(self, frame: pd.DataFrame) -> pd.DataFrame:
        for spec in self._nested:
            if spec.name in frame:
                frame[spec.name] = _enforce_schema(frame[[spec.name]], Schema([spec]))[spec.name]
        return frame

    def _calling(self, method: str, function: Callable[[Any], Any]) -> "LoggedModel":
        """Rows still go through MLflow, which fits them to the signature."""
        other = copy(self)
        other.method, other.function, other.output_schema = method, function, None
        other._model, other.predictors, other._variants = copy(self._model), {}, {}
        # MLflow would warn in every call that the function takes no params.
        other._model._predict_fn = lambda rows, params: function(rows)
        return other

    def call(self, predict: Callable[[Any], Any], given: Any) -> Any:
        pools = self._thread_pools
        try:
            with (
                running(self.uri, "predicting"),
                self._code.importable(),
                on_gpu(self.loader, self._gpu),
                pools.limit(limits=self.threads) if pools else nullcontext(),
            ):
                return predict(given)
        except Exception as error:
            raise PredictError(
                f"{self.uri} raised {type(error).__name__}: {first_line(error).rstrip('.')}. "
                + overwriting(
                    "Mend the rows, limit the member with `when`, or mend the model and pin its "
                    "new version with --refresh-models.",
                    otherwise="Check that its packages and services are as they were in the run.",
                )
            ) from error


def _fields_of_a_row(schema: Schema | None) -> Schema | None:
    """The type hint `list[Row]` is logged as one nameless column of objects."""
    if schema is None or schema.has_input_names() or not isinstance(schema.inputs[0].type, Object):
        return None
    fields = schema.inputs[0].type.properties
    return Schema([ColSpec(each.dtype, each.name, each.required) for each in fields])


def _limit_own_threads(native: Any, threads: int) -> None:
    """Estimators keep the thread count that they were trained with, whatever OpenMP is told."""
    if hasattr(native, "get_params"):
        names = ("n_jobs", "nthread", "num_threads")
        native.set_params(**{key: threads for key in native.get_params() if key.endswith(names)})
    elif hasattr(native, "set_param"):
        native.set_param({"nthread": threads})
