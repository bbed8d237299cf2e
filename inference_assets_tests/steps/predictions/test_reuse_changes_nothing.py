"""Generated rows get the same predictions, and the same rejections, with and without `reuse`."""

import math
import random
import zlib

import mlflow.pyfunc
import numpy as np
import pyarrow as pa
import pytest
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, Schema
from mlflow.types.schema import Array

from inference_assets_tests.project import DAY, NEXT_DAY, collected

pytestmark = [pytest.mark.both_engines, pytest.mark.slow_on_spark]

# These are values that a careless hash would confuse, within a column or across two neighbors.
VALUES = {
    "x": [None, math.nan, 0.0, -0.0, 1.0, math.nextafter(1, 2), 13.0],
    "head": [None, "", "a", "ab", "None", "é"],
    "tail": [None, "", "b", "\x00"],
    "sizes": [None, [], [0.0], [-0.0], [1.0], [1.0, 2.0], [2.0, 1.0]],
    "words": [None, [], [""], ["", ""], ["a", "b"], ["ab"]],
    "count": [None, 0, 1, 2**53, 2**53 + 1],
}
TYPES = {
    "x": DataType.double,
    "head": DataType.string,
    "tail": DataType.string,
    "sizes": Array(DataType.double),
    "words": Array(DataType.string),
    "count": DataType.long,
}
# What each model makes of a number that depends on every bit of the row.
ANSWERS = {
    "number": lambda code: math.nan if code % 23 == 0 else code / 7,
    "another number": lambda code: -0.0 if code % 3 == 0 else -code / 3,
    "label": lambda code: ["", "low", "high", None][code % 4],
    "vector": lambda code: [code / 7, -0.0, code % 5 / 2][: code % 4],
    "fields": lambda code: {"code": code, "sign": "+-"[code % 2], "pair": [code / 3, 1.0]},
}


def generated_rows(seed):
    """Two dates, which share some inputs. Most rows differ from another in only one column."""
    chance, inputs = random.Random(seed), []
    for _ in range(4):
        row = {name: chance.choice(values) for name, values in VALUES.items()}
        row["x"] = chance.choice(VALUES["x"][:-1])
        inputs += [row | {name: value} for name, values in VALUES.items() for value in values]
    inputs += [row | {"head": "a", "tail": "b"}, row | {"head": "ab", "tail": ""}]
    dates = {DAY: chance.choices(inputs, k=100), NEXT_DAY: inputs + chance.choices(inputs, k=60)}
    halves = ["low"] * 10 + ["high"] * 9 + [None]
    return pa.Table.from_pylist(
        [
            row | {"id": position, "half": chance.choice(halves), "y": chance.random(), "day": date}
            for date, rows in dates.items()
            for position, row in enumerate(rows)
        ]
    )


def sensitive_model(registry, answer):
    def spelled(value):
        if isinstance(value, list | np.ndarray):
            return [spelled(each) for each in value]
        return str(value) if isinstance(value, float | np.number) else ascii(value)

    class Model(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            if (model_input.x == 13).any():
                raise ValueError("13 is unlucky")
            rows = model_input.itertuples(index=False)
            return [answer(zlib.crc32(str(spelled(list(row))).encode())) for row in rows]

    inputs = Schema([ColSpec(dtype, name, required=False) for name, dtype in TYPES.items()])
    options = {"python_model": Model(), "signature": ModelSignature(inputs)}
    return registry.register(registry.save(mlflow.pyfunc, **options))


def ensembles(project, registry):
    """Each routes its rows, so that a row whose `half` is null has no member."""
    uris = {name: sensitive_model(registry, answer) for name, answer in ANSWERS.items()}

    def member(name, *halves, **keys):
        return {"model": uris[name], "when": {"half": list(halves or ("low", "high"))}, **keys}

    on_kernel = {"model": project.model, "when": {"half": "low"}}
    numbers = [member("number"), member("another number", "high", weight=3), on_kernel]
    swapped = {"head": "tail", "tail": "head"}
    return {
        "named": [
            *(each | {"output": "amount"} for each in numbers),
            member("label", "low", output="tier"),
            member("label", output="swapped_tier", inputs=swapped),
            member("vector", output="embedding"),
            member("fields", "high", output="details"),
        ],
        "numbers": numbers,
        "labels": [member("label", "low"), member("label", "high", inputs=swapped)],
        "vectors": [member("vector")],
    }


def outcome(project, product):
    """As text, which tells -0.0 from 0.0."""
    report = project.score(NEXT_DAY, product)
    assert not report.blockers

    def read(table, column):
        rows = collected(project.table(f"{table}_{product}").read()).to_pylist()
        return {row["id"]: repr(row[column]) for row in rows if row["day"] == NEXT_DAY}

    return read("predictions", "prediction"), read("rejected", "reason")


@pytest.mark.parametrize(
    ("seed", "names"),
    [(0, ["named"]), pytest.param(1, ["numbers", "labels", "vectors"], marks=pytest.mark.slow)],
)
def test_reuse_changes_no_prediction_and_no_rejection(project, registry, seed, names):
    project.write(generated_rows(seed))
    project.settings["layout"]["scenario"] = "none"
    project.settings["quality"]["max_rejected_share"] = 0.5
    del project.settings["features"]["product_column"]
    expected, members = {}, ensembles(project, registry)
    for name in names:
        project.members(*members[name], product=name)
        expected[name] = predictions, rejected = outcome(project, name)
        assert len(predictions) + len(rejected) == 202 and len(set(predictions.values())) >= 4
        assert "13 is unlucky" in str(rejected) and "no member applies" in str(rejected)
    assert "NaN" in str(expected[names[0]][1])
    assert not list((project.folder / "warehouse").glob("answer*"))

    for name in names:
        reusing = [member | {"reuse": True} for member in members[name]]
        project.members(*reusing, product=f"{name}_reusing")
    # The date before leaves answers to about half of the inputs.
    assert not project.score(DAY, f"{names[0]}_reusing").blockers
    for name in names:
        assert outcome(project, f"{name}_reusing") == expected[name], name
    assert project.table("answers").exists and project.table("answer_uses").exists
