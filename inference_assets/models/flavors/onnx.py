"""ONNX. Given a frame, MLflow's wrapper flattens every output and misshapes the inputs."""

import re
from typing import Any

import numpy as np
import pandas as pd

from inference_assets.models.flavors.flavor import Classifier, Flavor

# For each of ONNX's types, NumPy's and MLflow's.
_TYPES = {
    "tensor(float)": (np.float32, "float"),
    "tensor(float16)": (np.float16, "float"),
    "tensor(double)": (np.float64, "double"),
    "tensor(int32)": (np.int32, "integer"),
    "tensor(int64)": (np.int64, "long"),
    "tensor(bool)": (np.bool_, "boolean"),
    "tensor(string)": (np.object_, "string"),
}
_CLASSIFIERS = ("ZipMap", "LinearClassifier", "TreeEnsembleClassifier", "SVMClassifier")


class Onnx(Flavor):
    def __init__(self, wrapper: Any) -> None:
        self._wrapper, self._session = wrapper, wrapper.rt
        self._inputs = self._session.get_inputs()
        self._outputs = [each.name for each in self._session.get_outputs()]
        # One wide tensor is made of several columns, which the graph does not name.
        if len(self._inputs) > 1 or self._inputs[0].shape[1:] in ([], [1]):
            self.columns = tuple(each.name for each in self._inputs)
            self.types = {e.name: _TYPES[e.type][1] for e in self._inputs if e.type in _TYPES}

    def predict(self, frame: pd.DataFrame) -> dict[str, Any]:
        if not isinstance(frame, pd.DataFrame):  # Images come as tensors, which MLflow feeds well.
            return dict(self._wrapper.predict(frame))
        if len(self._inputs) == 1:
            feeds = {self._inputs[0].name: _tensor(frame, self._inputs[0])}
        else:
            names = {_as_in_a_graph(str(name)): name for name in frame.columns}
            feeds = {
                each.name: _tensor(frame[[names[_as_in_a_graph(each.name)]]], each)
                for each in self._inputs
            }
        return dict(zip(self._outputs, self._session.run(None, feeds), strict=True))

    def classifier(self) -> Classifier | None:
        """Converters give a classifier two outputs: its label, and a score for each class."""
        import onnx

        graph = onnx.load(self._session._model_path, load_external_data=False).graph
        nodes = [node for node in graph.node if node.op_type in _CLASSIFIERS]
        if not nodes or len(self._outputs) != 2:
            return None
        settings = {
            (node.op_type, each.name): onnx.helper.get_attribute_value(each)
            for node in nodes
            for each in node.attribute
            if each.name.startswith(("classlabels", "post_transform", "prob_a"))
        }
        labels = [value for (_, name), value in settings.items() if name.startswith("classlabels")]
        classes = [each.decode() if isinstance(each, bytes) else each for each in labels[-1]]
        has_margins = settings.get(("LinearClassifier", "post_transform")) == b"NONE" or (
            ("SVMClassifier", "post_transform") in settings
            and not settings.get(("SVMClassifier", "prob_a"))
        )

        def probabilities(frame: pd.DataFrame) -> np.ndarray:
            scores = self.predict(frame)[self._outputs[1]]
            if isinstance(scores, list):  # A ZipMap gives a dict a row.
                scores = [[row[label] for label in classes] for row in scores]
            return np.asarray(scores)

        return Classifier(
            np.array(classes),
            lambda frame: self.predict(frame)[self._outputs[0]],
            None if has_margins else probabilities,
        )


def _as_in_a_graph(name: str) -> str:
    """skl2onnx turns each run of other characters in a column's name into an underscore."""
    return re.sub(r"[\W_]+", "_", name).strip("_")


def _tensor(columns: pd.DataFrame, wanted: Any) -> np.ndarray:
    dtype = np.dtype(_TYPES[wanted.type][0] if wanted.type in _TYPES else wanted.type[7:-1])
    if columns.shape[1] == 1 and isinstance(columns.iat[0, 0], np.ndarray):
        values = np.stack(columns.iloc[:, 0].tolist())
    elif dtype.kind == "f":
        values = columns.to_numpy(dtype, na_value=np.nan)
    elif columns.isna().any(axis=None):
        raise ValueError(f"its input {wanted.name!r} is {wanted.type}, which has no missing value")
    else:
        values = columns.to_numpy()
    typed = values.astype(dtype)
    if dtype.kind in "iub" and (typed != values).any():
        raise ValueError(f"its input {wanted.name!r} is {wanted.type}, which cannot hold a value")
    shape = [size if isinstance(size, int) else -1 for size in wanted.shape[1:]]
    return typed if typed.ndim == len(wanted.shape) else typed.reshape(len(typed), *shape)
