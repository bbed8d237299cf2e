import datetime as dt

import pytest
import yaml

from inference_assets.config.loading import load_config
from inference_assets.errors import ConfigError

BASE = {
    "storage": "warehouse",
    "start_date": dt.date(2026, 1, 1),
    "features": {"source": {"format": "delta", "path": "source"}, "key": "id"},
    "products": {"A": {"ensemble": {"members": ["models:/m/1"]}}},
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    for name, value in {"ENV": "prod", "CORES": "3", "EMPTY": "", "ODD": "${ENV}: [x"}.items():
        monkeypatch.setenv(name, value)

    def loaded(**changes):
        (tmp_path / "inference.yaml").write_text(yaml.safe_dump(BASE | changes))
        return load_config(tmp_path / "inference.yaml")

    return loaded


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("${ENV}/tables", "prod/tables"),
        ("${ENV:-dev}${UNSET:-_eu}", "prod_eu"),
        ("${EMPTY:-dev}", "dev"),
        ("a${UNSET:-}", "a"),
        ("$${ENV}", "${ENV}"),
        ("$ENV", "$ENV"),
        ("${ODD}", "${ENV}: [x"),
    ],
)
def test_a_location_is_filled_once(load, tmp_path, written, meant):
    assert load(storage=written).storage == str(tmp_path / meant)


@pytest.mark.parametrize("written", ["${UNSET}", "${EMPTY}/tables", "${ENV-dev}", "${ENV"])
def test_an_unset_or_misspelt_variable_is_named(load, written):
    with pytest.raises(ConfigError, match=r"storage (needs .* (UNSET|EMPTY)|has a \$\{ that)"):
        load(storage=written)


def test_uris_and_compute_are_filled_and_values_and_sql_are_not(load):
    member = {"model": "models:/${ENV}.ml.m_{Region}@champion", "when": {"tier": "${ENV}"}}
    options = {"url": "jdbc:h2:${ENV}", "query": "select '${ENV}'"}
    config = load(
        storage={"schema": "${ENV}.scores"},
        compute={"cores": "${CORES}", "spark_config": {"a": "${ENV}", "b": "${env:HOME}"}},
        features={"source": {"format": "jdbc", "options": options}, "key": "${ENV}"},
        products={"${ENV}": {"ensemble": {"members": [member]}, "checks": {"c": "id != '${ENV}'"}}},
    )
    product = config.products["${ENV}"]
    assert (config.storage.name, config.compute.cores) == ("prod.scores", 3)
    assert config.compute.spark_config == {"a": "prod", "b": "${env:HOME}"}
    assert config.features.source.options == {"url": "jdbc:h2:prod", "query": "select '${ENV}'"}
    assert product.ensemble.members[0].model == "models:/prod.ml.m_{Region}@champion"
    assert product.ensemble.members[0].when == {"tier": ("${ENV}",)}
    assert (config.features.key, product.checks["c"].condition) == (("${ENV}",), "id != '${ENV}'")


def test_a_folder_that_is_named_like_a_variable_is_kept_by_escaping_it(load, tmp_path):
    (tmp_path / "${ENV}").mkdir()
    assert load(storage="${ENV}").storage == str(tmp_path / "prod")
    assert load(storage="$${ENV}").storage == str(tmp_path / "${ENV}")
