"""Which objects, and which of their methods, the kernel can stand in for."""

from inference_assets.trees.forest import UnsupportedModel

CLASS_LABELS = "it predicts class labels"


def require_type(model: object, known: tuple[type, ...]) -> None:
    # A subclass may predict anything, so only the exact types pass.
    if type(model) not in known:
        raise UnsupportedModel(f"{type(model).__name__} is not a model type that the kernel reads")


def require_method(method: str, *, is_classifier: bool) -> None:
    if is_classifier and method == "predict":
        raise UnsupportedModel(CLASS_LABELS)
    if method != ("predict_proba" if is_classifier else "predict"):
        raise UnsupportedModel(f"the kernel does not reproduce its {method} method")
