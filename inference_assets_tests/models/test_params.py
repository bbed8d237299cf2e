"""A member's `params` give what MLflow's own `predict` gives with them, or are refused."""

import datetime as dt

import mlflow
import numpy as np
import pytest
import xgboost
from mlflow.models import infer_signature
from pydantic import ValidationError

from inference_assets import load_ensemble
from inference_assets.config.ensemble import EnsembleConfig, Member
from inference_assets.config.variables import with_variables
from inference_assets.errors import ConfigError, ModelError
from inference_assets.models.registry.resolving import Registry
from inference_assets_tests.project import feature_rows
from inference_assets_tests.registry import train_booster, training_frame

ROWS = training_frame(20, seed=1)
DEFAULTS = {
    "scale": 2.0,
    "steps": 1,
    "code": "a",
    "strict": False,
    "since": np.datetime64("2020-01-01"),
    "cuts": [0.5],
    "limits": {"low": 0.5},
}


def add(registry, function, rows=ROWS, output=None):
    """Register a model that returns `function(rows, params)`."""

    class WithParams(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return function(model_input, params)

    signature = infer_signature(rows, output, DEFAULTS)
    path = registry.save(mlflow.pyfunc, python_model=WithParams(), signature=signature)
    return registry.register(path)


def add_scaled(registry):
    return add(registry, lambda rows, params: rows.x * params["scale"])


def add_xgboost(registry, as_booster=False, **defaults):
    frame = training_frame()
    model = xgboost.XGBClassifier(n_estimators=6, n_jobs=1).fit(frame, frame.x > frame.y)
    signature = infer_signature(frame, model.predict(frame), defaults)
    logged = model.get_booster() if as_booster else model
    return model, registry.add(logged, flavor=mlflow.xgboost, signature=signature)


def predicted(uri, params, **member):
    return np.asarray(load_ensemble([{"model": uri, "params": params, **member}]).predict(ROWS))


def test_the_signature_gives_text_its_type(registry):
    uri = add(registry, lambda rows, params: [repr(sorted(params.items()))] * len(rows))
    written = {"scale": "1e-3", "steps": "007", "code": "007", "strict": "yes"}
    written |= {"since": "2026-01-31", "cuts": ["0", "2.5"], "limits": {"low": "0"}}
    meant = {"scale": 0.001, "steps": 7, "code": "007", "strict": True}
    meant |= {"since": dt.date(2026, 1, 31), "cuts": np.array([0, 2.5]), "limits": {"low": 0.0}}
    expected = mlflow.pyfunc.load_model(uri).predict(ROWS, params=meant)
    assert predicted(uri, written).tolist() == predicted(uri, meant).tolist() == expected


def test_one_model_is_listed_twice_with_different_params(registry):
    uri = add_scaled(registry)
    members = [uri, *({"model": uri, "params": {"scale": scale}} for scale in (0, 10))]
    ensemble = load_ensemble(members, "sum")
    np.testing.assert_allclose(ensemble.predict(ROWS), ROWS.x * 12)
    np.testing.assert_allclose(ensemble.what_if(ROWS, "x", [1.0, 2.0]), [[12, 24]] * len(ROWS))
    assert [each["params"] for each in ensemble.members] == [{}, {"scale": "0"}, {"scale": "10"}]
    with pytest.raises(ModelError, match=r'Two members match .* with params {"scale": "0"}'):
        load_ensemble([members[1]] * 2)


def test_tensors_and_type_hints_get_them(registry):
    class Hinted(mlflow.pyfunc.PythonModel):
        def predict(self, model_input: list[float], params=None):
            return [each * params["scale"] for each in model_input]

    example = [1.0], {"scale": 2.0}
    path = registry.save(mlflow.pyfunc, python_model=Hinted(), input_example=example)
    np.testing.assert_allclose(
        predicted(registry.register(path), {"scale": 3}, inputs=["x"]), ROWS.x * 3
    )
    uri = add(registry, lambda rows, params: rows[:, 0] * params["scale"], ROWS.to_numpy())
    np.testing.assert_allclose(predicted(uri, {"scale": 3}, inputs=["x", "y"]), ROWS.x * 3)


@pytest.mark.parametrize("as_booster", [False, True])
def test_xgboost_uses_the_trees_that_the_member_or_the_signature_names(registry, as_booster):
    model, uri = add_xgboost(registry, as_booster, iteration_range=[0, 2], output_margin=False)
    for params, trees in (({}, 2), ({"iteration_range": [0, 4]}, 4)):
        expected = model.predict_proba(ROWS, iteration_range=(0, trees))[:, 1]
        np.testing.assert_allclose(predicted(uri, params, predict="probability"), expected, 1e-6)
    for params in ({}, {"output_margin": True}):
        expected = mlflow.pyfunc.load_model(uri).predict(ROWS, params=params)
        np.testing.assert_allclose(predicted(uri, params), expected, 1e-6)
    with pytest.raises(ModelError, match="takes no param but iteration_range"):
        predicted(uri, {"output_margin": True}, predict="probability")


def test_only_the_member_with_params_leaves_the_kernel(registry):
    _, uri = add_xgboost(registry, as_booster=True, approx_contribs=False, other=1)
    ensemble = load_ensemble([uri, {"model": uri, "params": {"approx_contribs": True}}])
    assert [each["engine"] for each in ensemble.members] == ["kernel", "pyfunc"]
    with pytest.raises(ModelError, match="has no argument 'other'"):
        predicted(uri, {"other": 2})


def test_params_that_do_not_fit_the_signature_are_refused(registry):
    uri = add_scaled(registry)
    for params, message in [
        ({"scael": 1}, "has no param 'scael'. Did you mean 'scale'"),
        ({"scale": "high"}, 'takes one double, not "high".* default, which is 2.0'),
        ({"steps": 1.5}, 'takes one long, not "1.5"'),
        ({"code": ["a"]}, "takes one string"),
        ({"cuts": 1}, "takes a list of double"),
        ({"since": "today"}, "takes one datetime"),
        ({"limits": {"high": 1}}, "takes one mapping"),
    ]:
        with pytest.raises(ModelError, match=message):
            load_ensemble([{"model": uri, "params": params}])
    with pytest.raises(ValidationError, match="'scale' holds null"):
        Member(model=uri, params={"scale": None})


def test_params_that_mlflow_would_drop_are_refused(registry):
    class WithoutParams(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input):
            return model_input.x

    signature = infer_signature(ROWS, params={"num_iteration": 0})
    path = registry.save(mlflow.pyfunc, python_model=WithoutParams(), signature=signature)
    for uri, message in [
        (registry.register(path), "has no argument 'params'"),
        (registry.add_function(lambda rows: rows.x), "has no params in its signature"),
        (trees := registry.add(train_booster(), signature=signature), "passes no params"),
    ]:
        with pytest.raises(ModelError, match=message):
            load_ensemble([{"model": uri, "params": {"num_iteration": 1}}])
    # If MLflow begins to pass them on, its flavor must leave the list of those that do not.
    predict = mlflow.pyfunc.load_model(trees).predict
    assert predict(ROWS, params={"num_iteration": 1}).tolist() == predict(ROWS).tolist()


def test_a_secret_is_never_pinned(registry, monkeypatch):
    uri = add_scaled(registry)
    monkeypatch.setenv("SERVICE_SECRET", "correct-horse")
    for params in (
        {"api_key": "abc"},
        {"code": "correct-horse"},
        {"headers": {"token": "abc123" * 5}},
        {"urls": ["https://me:hunter22@example.com/"]},
    ):
        with pytest.raises(ConfigError, match=r"holds a secret.*environment variable"):
            load_ensemble([{"model": uri, "params": params}])
    ordinary = Member(model=uri, params={"max_tokens": 9, "eos_token": "<|endoftext|>"})
    assert Registry().models_of([ordinary])[0].params == ordinary.params


def test_variables_fill_params_unless_they_are_secrets(monkeypatch):
    def config(text):
        return {"products": {"A": {"ensemble": {"members": [{"params": {"cuts": [text]}}]}}}}

    monkeypatch.setenv("CUT", "0.3")
    monkeypatch.setenv("SERVICE_PASSWORD", "abc")
    assert with_variables(config("${CUT}")) == config("0.3")
    with pytest.raises(ConfigError, match=r"'SERVICE_PASSWORD' of .*params.cuts.0 holds a secret"):
        with_variables(config("${SERVICE_PASSWORD}"))


def test_the_order_of_params_and_std_change_no_id():
    def id_of(params, **settings):
        return EnsembleConfig(members=[{"model": "models:/a/1", "params": params}], **settings).id

    assert id_of({"a": 1, "b": 2}) == id_of({"b": "2", "a": "1"}, std=True) != id_of({"a": 1})
    assert id_of({}) == EnsembleConfig(members=["models:/a/1"]).id


@pytest.mark.both_engines
@pytest.mark.slow_on_spark
def test_a_run_pins_its_params_and_scores_again_when_they_change(project, registry):
    project.settings["layout"]["scenario"] = "none"
    project.write(feature_rows(40))
    uri, rows = add_scaled(registry), feature_rows(40).query("line == 'A'").sort_values("id")
    project.members(uri)
    project.score()
    project.members(uri, {"model": uri, "params": {"scale": 4}})
    (change,) = project.pin().metadata["version_changes"]
    assert 'is now version 1, 1 with params {"scale": "4"}, and was 1' in change
    project.score()
    np.testing.assert_allclose(project.read("predictions_a").prediction, rows.x * 3)
    assert project.score().metadata["outcome"] == "unchanged"
    pins = project.read("ensembles", ["pin", "position"])
    assert pins.params.tolist() == [None, None, '{"scale": "4"}']
    assert pins.format_version.tolist() == [5, 6, 6]


@pytest.mark.parametrize("kind", ["arrow"])
def test_two_versions_of_a_model_stay_pinned_when_a_member_is_added(project, registry):
    project.settings["layout"]["scenario"] = "none"
    project.write(feature_rows(40))
    name = registry.add(train_booster()).removeprefix("models:/").removesuffix("@champion")
    registry.add(train_booster(seed=1), name)
    project.members(*(both := [f"models:/{name}/1", f"models:/{name}/2"]))
    project.pin()
    project.members(*both, registry.add(train_booster()))
    assert [each["model"] for each in project.pin().metadata["members"]][:-1] == both
