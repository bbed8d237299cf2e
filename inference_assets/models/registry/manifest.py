"""An ensemble pinned to exact model versions."""

from collections import defaultdict
from collections.abc import Collection
from functools import reduce
from operator import or_

from pydantic import BaseModel, ConfigDict

from inference_assets.config.ensemble import Combine, Predict
from inference_assets.config.image import Image
from inference_assets.config.params import ParamTexts, with_params
from inference_assets.digest import digest
from inference_assets.errors import ModelError, combine_setting

# Column -> the values, as text, of the rows that a model applies to. Empty means every row.
Condition = dict[str, tuple[str | None, ...]]


class PinnedModel(BaseModel):
    model_config = ConfigDict(frozen=True)

    uri: str
    name: str
    version: str | None
    # Tells apart two models that were registered under one name and version at different times.
    content_id: str
    weight: float = 1.0
    when: Condition = {}
    inputs: tuple[str, ...] | dict[str, str] | None = None
    image: Image | None = None
    predict: Predict | None = None
    output: str | None = None
    # Whether it applies only to the rows that its output's other models leave.
    otherwise: bool = False
    params: ParamTexts = {}
    # Whether its answers are remembered, so that it is asked only about new inputs.
    reuse: bool = False

    @property
    def label(self) -> str:
        """Its URI and its params, which tell it from another member of the same model."""
        return with_params(self.uri, self.params)


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    combine: Combine
    models: tuple[PinnedModel, ...]
    # The columns that are compared in lower case, since Unity Catalog's names gave their values.
    caseless: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        return digest(self.model_dump(mode="json", exclude_defaults=True))

    @property
    def outputs(self) -> dict[str | None, list[int]]:
        """The positions of each output's models. Without named outputs, the one key is None."""
        positions = defaultdict[str | None, list[int]](list)
        for position, model in enumerate(self.models):
            positions[model.output].append(position)
        return dict(positions)

    @property
    def caseless_values(self) -> dict[str, set[str | None]]:
        """For each of those columns, the values that choose a model."""
        return {c: {v for m in self.models for v in m.when.get(c, ())} for c in self.caseless}

    def must_combine(self, output: str | None) -> bool:
        """Whether a row's value can be anything but one member's own."""
        own = [model for model in self.models if model.output == output]
        return (self.combine == "sum" and any(model.weight != 1 for model in own)) or _overlap(own)


def in_lower_case(when: Condition, columns: Collection[str]) -> Condition:
    return {
        column: tuple(each and each.lower() for each in values) if column in columns else values
        for column, values in when.items()
    }


def refuse_double_use(manifest: Manifest) -> None:
    if manifest.combine == "none" and any(map(manifest.must_combine, manifest.outputs)):
        raise ModelError(
            f"With {combine_setting('none')} a row takes one model's output, but two models can "
            "apply to the same row. Narrow their names or their `when`, give each an `output`, or "
            "combine them."
        )
    uses = defaultdict[tuple[str, str | None], list[PinnedModel]](list)
    for model in manifest.models:
        uses[model.label, model.output].append(model)
    for (label, _), models in uses.items():
        if len(models) > 1 and _overlap(models):
            raise ModelError(
                f"Two members match {label} and can apply to the same row. Narrow their names "
                "or their `when`, or list the model once with a weight."
            )


def _overlap(models: list[PinnedModel]) -> bool:
    tiers = ([m.when for m in models if m.otherwise == is_last] for is_last in (False, True))
    return any(map(_any_overlap, tiers))


def _any_overlap(conditions: list[Condition]) -> bool:
    """Sets of earlier conditions are the bits of an integer, so that no pair is visited."""
    naming: dict[str, int] = defaultdict(int)
    allowing: dict[tuple[str, str | None], int] = defaultdict(int)
    for position, condition in enumerate(conditions):
        own = 1 << position
        overlapping = own - 1
        for column, values in condition.items():
            overlapping &= reduce(or_, (allowing[column, v] for v in values), ~naming[column])
            naming[column] |= own
            for value in values:
                allowing[column, value] |= own
        if overlapping:
            return True
    return False
