"""Decide what each output of an ensemble holds, and refuse members that do not fit together."""

from collections.abc import Mapping, Sequence

from inference_assets.errors import ModelError, combine_setting, some_of
from inference_assets.models.bundle.contents import OutputPlan
from inference_assets.models.pyfunc.classes import Classes, Target, align
from inference_assets.models.pyfunc.probabilities import Columns
from inference_assets.models.registry.manifest import Manifest

_APART = "Give each an `output`, or a product of its own."


def plan_output(
    manifest: Manifest, name: str | None, every_target: Sequence[Target]
) -> tuple[OutputPlan, dict[str, Columns]]:
    """Also where each member has the probabilities of the output's classes."""
    own = [(manifest.models[member], every_target[member]) for member in manifest.outputs[name]]
    targets = {model.label: target for model, target in own}
    must_combine = manifest.must_combine(name)
    is_chosen = manifest.combine == "vote" or any(model.predict for model, _ in own)
    givers = {target.gives: model.label for model, target in own}
    if is_chosen and {"probability", "label"} <= givers.keys():
        raise ModelError(
            f"{givers['probability']} gives probabilities and {givers['label']} gives labels, "
            f"which one column cannot hold. Give both the same `predict`. Or: {_APART}"
        )
    votes = must_combine and manifest.combine == "vote"
    if must_combine:
        _refuse_numbers(targets) if votes else _refuse_labels(targets, manifest.combine)
    classes, columns = align(targets, is_chosen)
    unaligned = [uri for uri in targets if not columns.get(uri)]
    if len(classes) > 1 and (must_combine or is_chosen):
        _refuse_unnamed(classes, unaligned)
    gives = "label" if votes else next(iter(givers)) if len(givers) == 1 else None
    if must_combine and not votes and (gives == "label" or manifest.combine == "sum"):
        gives = None
    is_by_class = len(classes) > 1 and not unaligned
    plan = OutputPlan(
        name=name,
        must_combine=must_combine,
        is_chosen=is_chosen,
        gives=gives,
        classes=classes,
        is_by_class=is_by_class,
        width=len(classes) if is_by_class else _width(targets, must_combine),
        pair=_pair(targets, columns) if gives == "probability" and len(classes) <= 1 else (),
        # A sum of quantiles is not a quantile of the sum.
        quantile=None if must_combine and manifest.combine == "sum" else _quantile(targets),
    )
    return plan, columns


def _pair(targets: Mapping[str, Target], columns: Mapping[str, Columns]) -> Classes:
    for uri, own in columns.items():
        if len(own) == 1 and len(classes := targets[uri].classes[0]) == 2:
            return classes[1 - own[0][0]], classes[own[0][0]]
    return ()


def _quantile(targets: Mapping[str, Target]) -> float | None:
    levels, *others = {target.quantiles for target in targets.values()}
    return levels[0] if len(levels) == 1 and not others else None


def _refuse_labels(targets: Mapping[str, Target], combine: str) -> None:
    """The mean of 0 and 1 is a share of votes, but that of other classes is no class."""
    for uri, target in targets.items():
        labels = [label for each in target.classes for label in each]
        if target.gives == "label" and not set(labels) <= {0, 1, "0", "1"}:
            raise ModelError(
                f"{uri} gives one of the classes {some_of(labels)}, and the {combine} of classes "
                f"need not be a class. Set {combine_setting('vote')}, or give its member "
                "`predict: probability`."
            )


def _refuse_numbers(targets: Mapping[str, Target]) -> None:
    for uri, target in targets.items():
        if target.kind and target.gives != "label":
            raise ModelError(
                f"{combine_setting('vote')} counts labels, but {uri} gives numbers. Remove its "
                "`predict`, or combine with mean."
            )
    labelled = ((uri, each.classes[0]) for uri, each in targets.items() if each.classes)
    if len(by_kind := {isinstance(own[0], str): (uri, own) for uri, own in labelled}) > 1:
        (uri, own), (other, others) = by_kind.values()
        raise ModelError(
            f"{uri} votes for {some_of(own)}, and {other} for {some_of(others)}, so they could "
            "never agree. Train them with the same labels."
        )


def _refuse_unnamed(classes: Classes, unaligned: Sequence[str]) -> None:
    if unaligned:
        raise ModelError(
            f"{unaligned[0]} does not say which class each of its values stands for, so it cannot "
            f"join probabilities of {some_of(classes)}. If it is a classifier, give it "
            f"`predict: probability`. Otherwise: {_APART}"
        )
    names = [str(label).casefold() for label in classes]
    if len(set(names)) < len(names) or "" in names:
        raise ModelError(
            f"Among the classes {some_of(classes)}, one is empty or two differ only in case, so "
            "they cannot name a table's fields. Train the models with other labels."
        )


def _width(targets: Mapping[str, Target], must_combine: bool) -> int:
    """Several targets or quantiles are combined each with its like."""
    widths = {target.width: uri for uri, target in targets.items() if target.width}
    if not must_combine:
        return min(widths) if {each.width for each in targets.values()} == set(widths) else 1
    if len(widths) > 1:
        (width, uri), (other_width, other), *_ = widths.items()
        raise ModelError(
            f"{uri} gives {width} numbers a row, and {other} gives {other_width}, so they cannot "
            f"be combined. {_APART}"
        )
    lists = {each.quantiles: uri for uri, each in targets.items() if len(each.quantiles) > 1}
    if len(lists) > 1:
        (quantiles, uri), (other_quantiles, other), *_ = lists.items()
        raise ModelError(
            f"{uri} gives the quantiles {some_of(quantiles)}, and {other} gives "
            f"{some_of(other_quantiles)}, so they cannot be combined. {_APART}"
        )
    return next(iter(widths), 1)
