"""A model gets a caller's frame as it was trained on it: markers, names and optional columns."""

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pydantic
import pytest
from mlflow.models import infer_signature
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from inference_assets import InferenceError, load_ensemble
from inference_assets.models.inputs.vectors import vectors_as_arrays
from inference_assets_tests.project import feature_rows

TARGET = np.resize([1.0, 5.0, 30.0, 70.0], 40)
COLUMNS = {
    "NaN": pd.Series(["a", "b", np.nan, "c"]),
    "None": pd.Series(["a", "b", None, "c"]),
    "both": pd.Series(["a", None, np.nan, pd.NA]),
    "string": pd.Series(["a", "b", None, "c"], dtype="string"),
    "category": pd.Series(["a", "b", None, "c"], dtype="category"),
    "Int64": pd.Series([7, 8, None, 9], dtype="Int64"),
    "booleans": pd.Series([True, False, None, np.nan]),
}


def add(registry, model, **options):
    return registry.add(model, flavor=mlflow.sklearn, serialization_format="cloudpickle", **options)


def repeated(**columns):
    return pd.concat([pd.DataFrame(columns)] * 10, ignore_index=True)


def as_text_then_one_hot():
    as_text = FunctionTransformer(lambda frame: frame.astype(str))
    return make_pipeline(as_text, OneHotEncoder(handle_unknown="ignore"), Ridge(0.01))


@pytest.mark.parametrize("is_signed", [False, True])
def test_each_missing_marker_reaches_the_model_as_it_is(registry, is_signed):
    frame = repeated(**COLUMNS)
    signature = infer_signature(frame[:1].astype({"category": str})) if is_signed else None
    uri = registry.register(
        registry.save(
            mlflow.pyfunc,
            python_model=lambda rows: rows.astype(str).agg("|".join, axis=1),
            signature=signature,
        )
    )
    got = load_ensemble([{"model": uri, "inputs": list(frame)}]).predict(frame)
    assert list(got) == list(frame.astype(str).agg("|".join, axis=1))


@pytest.mark.parametrize("marker", ["NaN", "None"])
def test_a_tables_null_is_the_marker_whose_text_the_encoder_knows(registry, marker):
    frame = repeated(kind=COLUMNS[marker])
    model = as_text_then_one_hot().fit(frame, TARGET)
    ensemble = load_ensemble([add(registry, model)])
    for rows in (frame, pa.table(frame)):
        np.testing.assert_allclose(ensemble.predict(rows), model.predict(frame))


def test_two_columns_of_a_table_can_have_different_markers(registry):
    frame = repeated(first=COLUMNS["NaN"], second=COLUMNS["None"][::-1].to_numpy())
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge(0.01)).fit(frame, TARGET)
    got = load_ensemble([add(registry, model)]).predict(pa.table(frame))
    np.testing.assert_allclose(got, model.predict(frame))


@pytest.mark.slow
def test_a_catboost_encoder_gets_the_nan_that_it_was_trained_on(registry):
    from category_encoders import CatBoostEncoder

    frame = repeated(kind=COLUMNS["NaN"])
    model = make_pipeline(CatBoostEncoder(), Ridge()).fit(frame, TARGET)
    ensemble = load_ensemble([add(registry, model)])
    for rows in (frame, pa.table(frame)):
        np.testing.assert_allclose(ensemble.predict(rows), model.predict(frame))


def test_own_code_reads_a_column_by_its_number(registry):
    frame = pd.DataFrame({10: [1.0, 2.0], 20: [3.0, 5.0]})
    ensemble = load_ensemble([registry.add_function(lambda f: f[10] - f[20], example=frame)])
    for rows in (frame, pa.table({"20": [3.0, 5.0], "10": [1.0, 2.0]})):
        assert list(ensemble.predict(rows)) == [-2, -3]


def test_a_list_of_pydantic_rows_is_made_of_the_columns(registry):
    class Row(pydantic.BaseModel):
        price: float
        tags: list[str]
        units: int | None = None

    class Typed(mlflow.pyfunc.PythonModel):
        def predict(self, model_input: list[Row], params=None) -> list[float]:
            return [
                r.price * (-1 if r.units is None else r.units) + len(r.tags) for r in model_input
            ]

    ensemble = load_ensemble(
        [registry.register(registry.save(mlflow.pyfunc, python_model=Typed()))]
    )
    table = pa.table({"units": [2, None], "id": [0, 1], "tags": [["a"], []], "price": [1.5, 4.0]})
    for rows in (table, table.to_pandas()):
        assert list(ensemble.predict(rows)) == [4, -4]


def test_an_optional_column_is_never_left_out_without_a_word(registry, caplog):
    example = pd.DataFrame({"price": [1.0, 2.0], "discount": [0.5, np.nan]})
    uri = registry.add_function(lambda f: f.price - f.get("discount", 0), example=example)
    ensemble, renamed = load_ensemble([uri]), example[:1].rename(columns={"discount": "Discount %"})
    with pytest.raises(InferenceError, match=r"optional column 'discount'.*'Discount %'"):
        ensemble.predict(renamed)
    mapped = load_ensemble([{"model": uri, "inputs": {"discount": "Discount %"}}])
    assert list(mapped.predict(renamed)) == [0.5]
    assert list(ensemble.predict(example[["price"]])) == [1, 2]
    assert "without its optional input 'discount'" in caplog.text


def test_a_model_that_is_given_none_of_its_optional_columns_is_refused(registry):
    example = pd.DataFrame({"price": [1.0, np.nan], "discount": [0.5, np.nan]})
    ensemble = load_ensemble([registry.add_function(lambda f: f.sum(axis=1), example=example)])
    assert list(ensemble.predict(pd.DataFrame({"price": [3.0]}))) == [3]
    with pytest.raises(InferenceError, match=r"price.*discount.*have none of them"):
        ensemble.predict(pd.DataFrame({"store": [1.0]}))


def test_sparse_and_dense_vectors_become_arrays():
    def vector(values, size=None, indices=None):
        return {"type": int(size is None), "size": size, "indices": indices, "values": values}

    kind = {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32())}
    vectors = pa.array(
        [vector([9.0]), vector([1.0, 2.0]), vector([5.0], 3, [2]), None, vector([], 2, [])],
        pa.struct(kind | {"values": pa.list_(pa.float64())}),
    )
    assert vectors_as_arrays(vectors[1:]).to_pylist() == [[1, 2], [0, 0, 5], None, [0, 0]]


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
def test_a_run_warns_of_an_absent_optional_column_beside_a_required_one_like_it(project, registry):
    example = pd.DataFrame({"lag_1": [1.0, 2.0], "lag_2": [0.5, np.nan]})
    project.members(registry.add_function(lambda frame: frame.lag_1, example=example))
    project.settings["layout"]["scenario"] = "none"
    project.write(feature_rows(products="A").assign(lag_1=1.0))
    report = project.score()
    assert report.rows == 300 and "without its optional input 'lag_2'" in str(report.warnings)
