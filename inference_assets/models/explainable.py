"""Which ensembles have exact contributions, and what those add up to."""

from inference_assets.errors import ModelError
from inference_assets.models.bundle.contents import Bundle, Runner
from inference_assets.models.registry.manifest import PinnedModel
from inference_assets.trees.links import Link

_PREDICTION = "the prediction"
_BEFORE_THE_LINK = {
    Link.EXP: "logarithm",
    Link.SIGMOID: "log-odds",
    Link.SOFTPLUS: "inverse softplus",
    Link.SIGNED_SQUARE: "signed square root",
}
_LEAVE_IT_OUT = "Explain an ensemble without it."


def scale_of(bundle: Bundle) -> str:
    """What a row's contributions and base value add up to. Raises if there can be none."""
    combine, members = bundle.manifest.combine, bundle.manifest.models
    if combine in ("median", "vote"):
        raise refusal(
            members[0].uri,
            f"it is combined by {combine}, which does not add up its members",
            "Use `combine: mean` or `sum`"
            + (", with `predict: probability`." if combine == "vote" else "."),
        )
    scales: dict[tuple[Link, str | None], str] = {}
    for model, runner in zip(members, bundle.runners, strict=True):
        if problem := _problem(model, runner):
            raise refusal(model.uri, *problem)
        # Two fitted target transforms are not known to be alike.
        key = runner.link, model.content_id if runner.has_inverse else None
        scales.setdefault(key, model.uri)
    (own, uri), *others = scales.items()
    if others:
        other, other_uri = others[0]
        raise refusal(
            other_uri,
            f"its contributions add up to {_own_scale(*other)}, and those of {uri} to "
            f"{_own_scale(*own)}, and the two scales cannot be mixed",
            "Explain each in an ensemble of its own.",
        )
    scale = _own_scale(*own)
    if scale == _PREDICTION or not bundle.outputs[0].must_combine:
        return scale
    weighted = "weighted " if any(model.weight != 1 for model in members) else ""
    each = scale.replace(_PREDICTION, "each member's prediction")
    return f"the {weighted}{combine} of {each}, which is not {scale}"


def refusal(uri: str, cause: str, remedy: str) -> ModelError:
    return ModelError(f"{uri} cannot be explained: {cause}. {remedy}")


def _problem(model: PinnedModel, runner: Runner) -> tuple[str, str] | None:
    if model.output is not None:
        return (
            f"it gives the named output {model.output!r}",
            "Explain an ensemble of one output's members, without `output`.",
        )
    if runner.runs_on != "kernel":
        return (
            f"it runs through pyfunc, because {str(runner.reason).rstrip('.')}",
            f"Only tree models on the kernel have exact contributions. {_LEAVE_IT_OUT}",
        )
    if runner.has_stand_ins:
        return (
            "its trees are inside a wrapper, such as a calibration, a threshold, a vote or a stack",
            "Log the tree model by itself, or as a pipeline's last step, and explain that.",
        )
    if runner.head and runner.head.gives == "label":
        return (
            "it gives labels",
            "If it has two classes, give its member `predict: probability`.",
        )
    if runner.raw_forests is None:
        return (
            "its prediction is not one sum of trees, as with several classes or targets",
            "Explain a model of one target, or of one class against the rest.",
        )
    if not runner.has_covers:
        return (
            "it does not record how many training rows reached its nodes",
            "Log the model as its library trained it.",
        )
    return None


def _own_scale(link: Link, transformed: str | None) -> str:
    number = f"{_PREDICTION} under its own target transform" if transformed else _PREDICTION
    return number if link == Link.IDENTITY else f"the {_BEFORE_THE_LINK[link]} of {number}"
