"""Work out which columns a logged model takes, and what it says that it returns."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa
from mlflow.types import DataType, TensorSpec
from mlflow.types.schema import Array, Object

from inference_assets.config.image import Image
from inference_assets.errors import ModelError, some_of
from inference_assets.models.inputs.binding import ARROW_TYPES, Input
from inference_assets.models.inputs.encoders import with_known_labels
from inference_assets.models.inputs.labels import KnownLabels
from inference_assets.models.inputs.names import Names, columns_for, in_own_order
from inference_assets.models.inputs.tensor_signature import as_tensors
from inference_assets.models.inputs.training import own_names, with_categories
from inference_assets.models.pyfunc.finite import FieldPath
from inference_assets.models.pyfunc.logged import LoggedModel
from inference_assets.models.pyfunc.output_types import storable

# Where a source of images has the files' bytes.
_IMAGE_COLUMN = "content"
_TENSOR_TYPES = {"float32": "float", "float64": "double", "int32": "integer", "int64": "long"}


def model_inputs(
    model: LoggedModel, given: Names | Mapping[str, str] | None, image: Image | None
) -> tuple[Input, ...]:
    """Names come from the member's `inputs`, else the signature, else the model itself."""
    given = given or None
    own, from_lightgbm = own_names(model)
    specs = list(model.schema.inputs) if model.schema is not None else []
    named = model.schema is not None and model.schema.has_input_names()
    signed = tuple(map(str, model.schema.input_names())) if named else None
    takes_tensors = bool(image or model.network)
    if image and not given and len(signed or ()) <= 1:
        given = (_IMAGE_COLUMN,)
    if (
        (takes_tensors or model.flavor)
        and isinstance(given, tuple)
        and len(model.tensor_names) == 1
    ):
        signed = None  # one tensor, whatever the number of its columns
    if model.flavor and not signed:
        own = model.flavor.columns
    takes = in_own_order(model.uri, signed, own) if signed else own
    names = columns_for(model.uri, takes, given)
    if signed and takes and takes != signed:
        if isinstance(given, tuple) and given != takes:
            raise ModelError(
                f"{model.uri} was trained on {some_of(takes)}, but its signature lists "
                f"{some_of(signed)}, and the member's `inputs` could be in either order. Write it "
                "as a map from the model's names to the table's columns."
            )
        specs = [specs[signed.index(name)] for name in takes]
    if len(specs) != len(names):  # no signature, or one tensor that holds every column
        specs = [specs[0] if len(specs) == 1 else None] * len(names)
    is_own_name = from_lightgbm and not signed and not isinstance(given, tuple)
    inputs = tuple(
        Input(
            name=name,
            dtype=_dtype(spec, model)
            or (model.flavor.types.get(known_as) if model.flavor else None),
            underscored=is_own_name and known_as == name,
            required=getattr(spec, "required", True)
            or (model.takes_pools and known_as in (own or takes or names)),
            known_as=None if known_as == name else known_as,
        )
        for name, known_as, spec in zip(names, takes or names, specs, strict=True)
    )
    if takes_tensors:
        return as_tensors(model, inputs, specs, image)
    if model.flavor:
        labels = model.flavor.labels
        return tuple(
            replace(each, encoded=KnownLabels.of(labels.get(each.known_as or each.name, [])))
            for each in inputs
        )
    return with_known_labels(model.native, with_categories(model, inputs, own))


def optional_outputs(model: LoggedModel) -> Iterator[FieldPath]:
    specs = model.output_schema.inputs if model.output_schema else []
    for spec in specs:
        yield from _optional(spec, spec.type, (str(spec.name),))
        if len(specs) == 1:  # a lone output is stored without its name
            yield from _optional(spec, spec.type, ())


def _optional(spec: Any, declared: Any, path: FieldPath) -> Iterator[FieldPath]:
    if not getattr(spec, "required", True):
        yield path
    while isinstance(declared, Array):
        declared = declared.dtype
    for each in declared.properties if isinstance(declared, Object) else ():
        yield from _optional(each, each.dtype, (*path, each.name))


def model_output(model: LoggedModel) -> pa.DataType:
    """The null type stands for what the signature does not say."""
    specs = _output_specs(model)
    types = [storable(_declared(spec)) for spec in specs]
    if len(specs) <= 1:
        return types[0] if types else pa.null()
    if not model.output_schema.has_input_names() or isinstance(specs[0].name, int):
        return pa.list_(types[0])
    return pa.struct(zip((spec.name for spec in specs), types, strict=True))


def output_width(model: LoggedModel) -> int | None:
    """The length of the vector that its signature says it returns."""
    specs = _output_specs(model)
    shape: Any = getattr(specs[0], "shape", ()) if len(specs) == 1 else ()
    return int(shape[1]) if len(shape) == 2 and shape[1] > 1 else None


def _output_specs(model: LoggedModel) -> list[Any]:
    """MLflow infers a signature from `predict` with its default params, whatever is called."""
    is_described = model.method == "predict" and not model.may_give_another_output
    return model.output_schema.inputs if model.output_schema and is_described else []


def _declared(spec: Any) -> pa.DataType:
    if not isinstance(spec, TensorSpec):
        return _arrow_type(spec.type)
    dtype = pa.null() if spec.type.kind == "O" else pa.from_numpy_dtype(spec.type)
    for _ in () if tuple(spec.shape[1:]) == (1,) else spec.shape[1:]:
        dtype = pa.list_(dtype)
    return dtype


def _arrow_type(declared: Any) -> pa.DataType:
    if isinstance(declared, Array):
        return pa.list_(_arrow_type(declared.dtype))
    if isinstance(declared, Object):
        return pa.struct([(each.name, _arrow_type(each.dtype)) for each in declared.properties])
    return ARROW_TYPES[declared.name] if isinstance(declared, DataType) else pa.null()


def _dtype(spec: Any, model: LoggedModel) -> str | None:
    if spec is None:
        return "double" if model.loader in ("mlflow.lightgbm", "mlflow.xgboost") else None
    if isinstance(spec.type, DataType):
        return spec.type.name
    return _TENSOR_TYPES.get(str(spec.type)) if len(getattr(spec, "shape", ())) <= 2 else None
