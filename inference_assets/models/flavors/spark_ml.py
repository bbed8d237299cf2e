"""Spark ML, on the session that MLflow found or started when it loaded the model.

MLflow's wrapper infers types from pandas, and takes the predictions in whatever order Spark gives
them, although a stage may join or drop rows.
"""

from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from inference_assets.models.flavors.flavor import Classifier, Flavor

_ROW = "inference_assets_row"
_READS = ("inputCol", "inputCols", "featuresCol", "userCol", "itemCol")
_WRITES = ("outputCol", "outputCols", "predictionCol", "probabilityCol", "rawPredictionCol")
# These name their columns in a formula or a query.
_OPAQUE = ("SQLTransformer", "RFormulaModel")


class SparkML(Flavor):
    def __init__(self, wrapper: Any) -> None:
        self._spark, self._model = wrapper.spark, wrapper.spark_model
        self._stages = list(_stages(self._model))
        signed = wrapper.signature.inputs.inputs if wrapper.signature else []
        self._signed = {spec.name: spec.type for spec in signed}
        targets = {name for stage in self._stages for name in _named(stage, "labelCol")}
        read, made, labels = list[str](), set[str](), dict[str, list[str]]()
        for stage in self._stages:
            own = _named(stage, *_READS)
            # The stage that indexes the training label is skipped where that column is absent.
            if not targets.intersection(_named(stage, "outputCol")):
                read += [name for name in own if name not in made]
                indexed = zip(own, getattr(stage, "labelsArray", ()), strict=False)
                labels |= {name: list(each) for name, each in indexed if name not in made}
            made.update(_named(stage, *_WRITES))
        self._read = read
        self.labels = {name: self._as_given(name, each) for name, each in labels.items()}
        if not any(type(stage).__name__ in _OPAQUE for stage in self._stages):
            self.columns = tuple(dict.fromkeys(read)) or None

    def predict(self, frame: pd.DataFrame) -> pa.Array:
        return self._transformed(frame, None)

    def classifier(self) -> Classifier | None:
        last = next((each for each in self._stages[::-1] if hasattr(each, "numClasses")), None)
        if last is None:
            return None

        def probabilities(frame: pd.DataFrame) -> np.ndarray:
            lists = self._transformed(frame, last.getProbabilityCol())
            return lists.flatten().to_numpy().reshape(len(frame), -1)

        return Classifier(
            np.arange(last.numClasses, dtype=float),
            lambda frame: self._transformed(frame, last.getPredictionCol()).to_numpy(),
            probabilities if last.hasParam("probabilityCol") else None,
        )

    def _as_given(self, name: str, labels: list[str]) -> list[Any]:
        """An indexer stores the text that Spark makes of a number or a boolean."""
        signed = getattr(self._signed.get(name), "name", None)
        for read in () if signed == "string" else (int, float, {"true": True, "false": False}.get):
            with suppress(ValueError):
                values = list(map(read, labels))
                if [str(each).lower() for each in values] == labels:
                    return values
        return labels if signed in (None, "string") else []

    def _transformed(self, frame: pd.DataFrame, output: str | None) -> pa.Array:
        # By name, since nothing else in this package may need PySpark.
        vectors = import_module("pyspark.ml.functions")
        columns = {str(name): _typed(column) for name, column in frame.items()}
        rows = self._spark.createDataFrame(pa.table(columns | {_ROW: np.arange(len(frame))}))
        for name, values in columns.items():
            is_numbers = pa.types.is_list(values.type) and pa.types.is_floating(
                values.type.value_type
            )
            is_signed = type(self._signed.get(name)).__name__ == "SparkMLVector"
            if is_signed or (is_numbers and name in self._read):
                rows = rows.withColumn(name, vectors.array_to_vector(rows[f"`{name}`"]))
        scored = self._model.transform(rows)
        if output is None:
            written = (
                n for each in self._stages[::-1] for n in _named(each, "predictionCol", "outputCol")
            )
            output = "prediction" if "prediction" in scored.columns else next(written, "prediction")
        column = scored[f"`{output}`"]
        if scored.schema[output].dataType.simpleString() == "vector":
            column = vectors.vector_to_array(column)
        found = scored.select(column.alias("output"), _ROW).toArrow().sort_by(_ROW)
        if not np.array_equal(found[_ROW], np.arange(len(frame))):
            raise ValueError("a stage dropped the row, as one does with handleInvalid='skip'")
        return found["output"].combine_chunks()


def _typed(column: pd.Series) -> pa.Array:
    """A column of nothing but nulls still needs a type, and only text comes as objects."""
    values = pa.array(column)
    return values.cast(pa.string()) if pa.types.is_null(values.type) else values


def _stages(model: Any) -> Iterator[Any]:
    if hasattr(model, "bestModel"):
        yield from _stages(model.bestModel)
    elif isinstance(getattr(model, "stages", None), list):
        for stage in model.stages:
            yield from _stages(stage)
    else:
        yield model


def _named(stage: Any, *parameters: str) -> list[str]:
    """The columns that a stage's parameters name."""
    values = [stage.getOrDefault(p) for p in parameters if stage.hasParam(p) and stage.isDefined(p)]
    return [name for each in values for name in ([each] if isinstance(each, str) else each)]
