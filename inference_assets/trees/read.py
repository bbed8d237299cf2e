"""From a native model object to its forests, importing only the library that made it."""

from importlib import import_module
from types import ModuleType

from inference_assets.trees.forest import DeclaredInputs, Forest, UnsupportedModel
from inference_assets.trees.model import TreeModel
from inference_assets.trees.readers.lightgbm_labels import CouldHold

LIBRARIES = ("lightgbm", "xgboost", "sklearn")


def read_model(model: object, method: str = "predict") -> TreeModel:
    """What reproduces `getattr(model, method)(rows)`.

    A booster that classifies also has "predict_proba" and "label" here.
    """
    reader = _reader(model)
    if reader is None:
        raise UnsupportedModel(f"{type(model).__name__} is not a model type that the kernel reads")
    found: TreeModel = reader.read(model, method)
    return found


def read_forest(model: object, method: str = "predict") -> Forest:
    """For a model of one number a row. For `predict_proba` that is the second of two classes."""
    if (forest := read_model(model, method).single()) is None:
        raise UnsupportedModel("it gives labels or several numbers a row, which read_model reads")
    return forest


def declared_inputs(model: object) -> DeclaredInputs:
    """The feature names and category labels that any model records, supported or not."""
    if reader := _reader(model):
        declared: DeclaredInputs = reader.declared_inputs(model)
        return declared
    names = getattr(model, "feature_names_in_", None)
    if type(model).__module__.startswith("catboost."):  # which numbers unnamed features
        own = list(getattr(model, "feature_names_", None) or ())
        names = None if own == list(map(str, range(len(own)))) else own
    return None if names is None else tuple(map(str, names)), {}


def settle_categories(model: object, could_hold: CouldHold) -> None:
    """Let what is known beside a LightGBM model say which features its labels belong to.

    Later readings of the model use the result. What fits no reading is ignored.
    """
    if settle := getattr(_reader(model), "settle_categories", None):
        settle(model, could_hold)


def label_types(model: object) -> dict[int, str]:
    """The NumPy types of the category labels, where the model insists on them."""
    read = getattr(_reader(model), "label_types", None)
    return read(model) if read else {}


def unlabelled_categories(model: object) -> list[str]:
    """Features for which the model would take a category's label as its code, without a word."""
    read = getattr(_reader(model), "unlabelled_categories", None)
    return read(model) if read else []


def _reader(model: object) -> ModuleType | None:
    for ancestor in type(model).__mro__:
        library = ancestor.__module__.partition(".")[0]
        if library in LIBRARIES:
            return import_module(f"inference_assets.trees.readers.{library}")
    return None
