"""A folder with all that a worker needs to score an ensemble, without the registry."""

from pathlib import Path
from typing import Literal, Self

import pyarrow as pa
from pydantic import BaseModel, ConfigDict

from inference_assets.config.ensemble import Predict
from inference_assets.models.inputs.binding import Input, Label
from inference_assets.models.pyfunc.probabilities import Columns
from inference_assets.models.registry.manifest import Manifest
from inference_assets.trees.links import Link
from inference_assets.trees.model import Head
from inference_assets.trees.readers.lightgbm_labels import are_numbers

# Raise this when the folder's contents or meaning change. Bundles are a cache, and are rebuilt.
BUNDLE_FORMAT = 13
TREES = "trees"
SHAP_TREES = "shap"
MODELS = "models"
# The packed trees of each wrapper, in a file with the name of its folder in MODELS.
WRAPPED = "wrapped"
# What each model was trained to predict, for the challengers that borrow it.
TARGETS = "targets.pickle"
_INDEX = "bundle.json"


class Reading(BaseModel):
    """How an estimator reads what the transformers before it give."""

    # The same for members whose transformers give the same, so that they run once.
    transform: str
    library: str
    count: int
    names: tuple[str, ...] | None
    categories: dict[int, tuple[Label, ...]]
    # The features that the packed forests read, in the order of their columns.
    used: tuple[int, ...]


class OutputPlan(BaseModel):
    """What one output holds. Without named outputs there is one, and it is the prediction."""

    name: str | None
    must_combine: bool
    # Whether the config asks for probabilities or labels, by `predict` or a vote.
    is_chosen: bool
    gives: Predict | None
    # Those that its probabilities stand for, unless it is the probability of yes.
    classes: tuple[Label, ...]
    # Whether every member gives a probability for each of several classes.
    is_by_class: bool
    # The numbers that every member is known to give a row.
    width: int
    # For the probability of one of two classes, the other and then that one.
    pair: tuple[Label, ...] = ()
    # The level, such as 0.9, if every member was trained for that one quantile.
    quantile: float | None = None

    @property
    def class_names(self) -> list[str]:
        """The same whether a class was trained as 5 or as 5.0."""
        return [str(int(c) if isinstance(c, float) and c.is_integer() else c) for c in self.classes]

    def stored_as(self, dtype: pa.DataType | None) -> Self:
        """Two classes that are left of more keep their fields."""
        if not (self.pair and dtype is not None and pa.types.is_struct(dtype)):
            return self
        return self.model_copy(update={"classes": self.pair, "is_by_class": True, "width": 2})


class Runner(BaseModel):
    """How one pinned model is run."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    # Positions in Bundle.inputs, in the model's order.
    inputs: tuple[int, ...]
    predict: Predict | None = None
    # Its positions among the packed forests, or none with the reason that it runs natively.
    forests: tuple[int, ...] = ()
    reason: str | None = None
    # A wrapper has no forests here. Its original runs, around stand-ins that use WRAPPED.
    has_stand_ins: bool = False
    # From the forests' sums to what its original returns, and NumPy's name for the type of that.
    head: Head | None = None
    returns: str = "float64"
    labels: tuple[Label, ...] = ()
    # For a pipeline, its position in Bundle.readings.
    reading: int | None = None
    has_inverse: bool = False
    # The positions in SHAP_TREES of the forests that add up to what `link` takes, if any do.
    raw_forests: tuple[int, ...] | None = None
    link: Link = Link.IDENTITY
    has_covers: bool = True
    # Only a pandas frame can bring the categories that it was trained on.
    lost_labels: bool = False
    accepts_missing: bool = True
    accepts_infinite: bool = True
    # Whether it is a tree model, and so could be expected on the kernel.
    has_trees: bool = False
    # An Arrow schema whose one field is the output that its signature declares.
    output_schema: bytes | None = None
    # The fields of that output which may be null.
    optional_outputs: tuple[tuple[str, ...], ...] = ()
    kind: Literal["classifier", "regressor"] | None = None
    # Where its `predict_proba` has the classes of the prediction. None keeps the output as it is.
    class_columns: Columns | None = None
    # The lines of its requirements.txt.
    requirements: tuple[str, ...] = ()
    # Whether releases before `Bundle.revision` may have given it other values, or mixed its rows.
    is_revised: bool = False

    @property
    def output(self) -> pa.DataType:
        if self.output_schema is None:
            return pa.null()
        return pa.ipc.read_schema(pa.py_buffer(self.output_schema)).types[0]

    @property
    def runs_on(self) -> Literal["kernel", "pyfunc"]:
        return "kernel" if self.forests or self.has_stand_ins else "pyfunc"

    @property
    def is_plain(self) -> bool:
        """Whether one forest, on the table's own columns, gives its number."""
        return bool(self.forests) and self.head is None

    @property
    def needs_original(self) -> bool:
        return not self.forests or self.reading is not None


class Bundle(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    manifest: Manifest
    inputs: tuple[Input, ...]
    # One for each of the manifest's models.
    runners: tuple[Runner, ...]
    readings: tuple[Reading, ...]
    outputs: tuple[OutputPlan, ...]

    @property
    def warnings(self) -> list[str]:
        models, each_output = self.manifest.models, self.manifest.outputs.values()
        kinds = [{self.runners[m].kind: models[m].uri for m in own} for own in each_output]
        return [
            f"{own['classifier']} is a classifier and {own['regressor']} is a regressor, but they "
            "share one prediction. Unless both predict the same thing, give each an `output` or a "
            "product of its own."
            for own in kinds
            if {"classifier", "regressor"} <= own.keys()
        ]

    @property
    def revision(self) -> tuple[str, ...]:
        """Joins the id of a date's work, so that a date which may be wrong is not "unchanged".

        It is empty for models that every release has scored alike, whose dates keep their ids.
        """
        has_labels = any(
            each.encoded or (each.labels and are_numbers(each.labels)) for each in self.inputs
        )
        is_revised = has_labels or any(runner.is_revised for runner in self.runners)
        return ("values as in training",) if is_revised else ()

    def requirements(self, of_originals: bool = False) -> dict[str, tuple[str, ...]]:
        """By model URI, for every model or for those whose originals a task loads."""
        models = zip(self.manifest.models, self.runners, strict=True)
        return {
            m.uri: own.requirements for m, own in models if own.needs_original or not of_originals
        }

    def save(self, folder: Path) -> None:
        (folder / _INDEX).write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.model_validate_json((folder / _INDEX).read_bytes())
