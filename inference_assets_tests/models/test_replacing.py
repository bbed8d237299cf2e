import pytest
from pydantic import ValidationError

from inference_assets.config.mistakes import describe_mistakes
from inference_assets.config.product import Product
from inference_assets.config.variables import with_variables
from inference_assets.errors import ConfigError, ModelError
from inference_assets.models.registry.manifest import Manifest, PinnedModel
from inference_assets.models.registry.replacing import with_replacements

NEW = "models:/new/2"


def product(challenger):
    ensemble = {"members": ["models:/demand_*@champion"]}
    return Product.model_validate({"ensemble": ensemble, "challengers": {"next": challenger}})


def pinned(name, version="1", **fields):
    uri = f"models:/{name}/{version}"
    return PinnedModel(uri=uri, name=name, version=version, content_id=uri, **fields)


def replaced(replace, *models, combine="mean", caseless=()):
    champion = Manifest(combine=combine, models=models, caseless=caseless)
    declared = product({"replace": replace}).challengers["next"]
    return with_replacements(champion, declared, lambda uri: pinned(*uri.split("/")[1:]))


def test_the_new_model_keeps_the_old_ones_settings_but_for_those_given():
    settings = {"weight": 3, "when": {"store": ("7",)}, "inputs": ("x",), "output": "p"}
    settings |= {"predict": "label", "params": {"heat": "0"}, "reuse": True}
    old, other = pinned("old", **settings), pinned("other", output="q")
    kept = replaced({"old": NEW}, old, other, combine="sum")
    assert kept == Manifest(combine="sum", models=(pinned("new", "2", **settings), other))

    changes = {"weight": 2, "when": "otherwise", "inputs": {}, "params": {}, "reuse": False}
    changed = replaced({"old": {"model": NEW, **changes}}, old, other).models[0]
    assert changed == pinned("new", "2", weight=2, otherwise=True, output="p", predict="label")


def test_a_key_is_a_name_or_a_uri_and_names_every_use_of_the_model():
    run = PinnedModel(uri="models:/m-1", name="runs:/1/model", version=None, content_id="1")
    assert replaced({"runs:/1/model": NEW}, run).models[0].uri == NEW
    twice = pinned("old", "1", output="p"), pinned("old", "5", output="q")
    assert [each.name for each in replaced({"old": NEW}, *twice).models] == ["new", "new"]
    assert [each.name for each in replaced({"models:/old/5": NEW}, *twice).models] == ["old", "new"]

    upper = {"Main.Shop.Demand_North": {"model": NEW, "when": {"Region": "South"}}}
    manifest = replaced(upper, pinned("main.shop.demand_north"), caseless=("Region",))
    assert manifest.models == (pinned("new", "2", when={"Region": ("south",)}),)


@pytest.mark.parametrize(
    ("replace", "message"),
    [
        ({"demand_7": NEW}, "no model of the champion. Did you mean 'demand_07'"),
        ({"price": {"model": NEW, "params": {"api_key": "abc"}}}, "holds a secret"),
        ({"zzz": NEW}, "Use one of 'demand_07', 'price'"),
        ({"price": NEW, "models:/price/1": NEW}, "names one model as 'price' and"),
        ({"price": {"model": NEW, "weight": 0}}, "weights of a mean must be above zero"),
        ({"price": {"model": NEW, "output": "p"}}, "models:/demand_07/1 has no `output`"),
        ({"price": "models:/demand_07/1"}, "Two members match models:/demand_07/1"),
    ],
)
def test_what_does_not_fit_the_champion_is_refused(replace, message):
    with pytest.raises((ConfigError, ModelError), match=message):
        replaced(replace, pinned("demand_07"), pinned("price"))


@pytest.mark.parametrize(
    ("challenger", "message"),
    [
        ({"replace": {}}, "challengers.next: `replace` is empty"),
        ({"replace": None}, "challengers.next: `replace` is empty"),
        ({"replace": {"a": NEW}, "members": [NEW]}, "`members` cannot stand beside it"),
        ({"replace": {"a": NEW}, "combine": "sum"}, "`combine` cannot stand beside it"),
        ({"replaces": {"a": NEW}}, "Did you mean 'replace'?"),
        ({"replace": [NEW]}, "challengers.next.replace: expected keys and values"),
        ({"replace": {"a": "models:/a_*@new"}}, "replace.a.model: 'models:/a_*@new' is a pattern"),
        ({"replace": {"a": "models:/a_{Store}@new"}}, "is a pattern"),
        ({"replace": {"a": "a@new"}}, "Did you mean 'models:/a@new'?"),
        ({"replace": {"a": {"model": NEW, "wieght": 2}}}, "Did you mean 'weight'?"),
    ],
)
def test_a_mistake_in_the_config_is_named(challenger, message):
    with pytest.raises(ValidationError) as caught:
        product(challenger)
    assert message in describe_mistakes(caught.value)


@pytest.mark.filterwarnings("error")
def test_it_crosses_to_a_job_as_json():
    changes = {"model": NEW, "when": {}, "inputs": ["x"], "params": {}, "reuse": False}
    declared = product({"replace": {"a": NEW, "b": changes, "c": {"model": NEW, "when": {"s": 1}}}})
    assert Product.model_validate_json(declared.model_dump_json()) == declared


def test_a_replacement_takes_variables(monkeypatch):
    def config(uri):
        return {"products": {"A": {"challengers": {"next": {"replace": {"runs:/1/m": uri}}}}}}

    monkeypatch.setenv("NEW_VERSION", "2")
    assert with_variables(config("models:/new/${NEW_VERSION}")) == config(NEW)
