"""Which of MLflow's loaders has a flavor of ours."""

from importlib import import_module
from typing import Any

from inference_assets.models.flavors.flavor import Flavor

# A module is imported only for a model that needs its library.
_FLAVORS = {
    "mlflow.prophet": ("prophet", "Prophet"),
    "mlflow.onnx": ("onnx", "Onnx"),
    "mlflow.spark": ("spark_ml", "SparkML"),
}


def flavor_of(loader: str, wrapper: Any) -> Flavor | None:
    """`wrapper` is what MLflow's loader returned."""
    # A model of `pyspark.ml.connect` has no session, and scores a pandas frame by itself.
    if loader not in _FLAVORS or getattr(wrapper, "spark", True) is None:
        return None
    module, name = _FLAVORS[loader]
    flavor: Flavor = getattr(import_module(f"{__package__}.{module}"), name)(wrapper)
    return flavor
