"""A config that is edited after Dagster has loaded it."""

import pytest
from dagster._core.code_pointer import FileCodePointer
from dagster._core.definitions.definitions_load_context import DefinitionsLoadContext
from dagster._core.definitions.reconstruct import (
    initialize_repository_def_from_pointer,
    reconstruct_repository_def_from_pointer,
)

from inference_assets.errors import ConfigError

MODULE = """
import dagster as dg
from inference_assets import definitions_for

@dg.definitions
def defs():
    return dg.Definitions.merge(definitions_for({path!r}), definitions_for({path!r}, "other"))
"""
EDITS = {
    "check": lambda p: p.settings["products"]["A"].update(checks={"sane": "prediction > 0"}),
    "challenger": lambda p: p.challenge(next=p.model),
    "product": lambda p: p.members(p.model, product="C"),
    "no product": lambda p: p.settings["products"].pop("B"),
    "dates": lambda p: p.settings.update(dates="0 0 * * MON"),
}


@pytest.fixture
def kind():
    return "arrow"


@pytest.fixture
def load(project, monkeypatch):
    """Load the config as a code server does, and return how one of its runs loads it."""
    monkeypatch.setattr(DefinitionsLoadContext, "_instance", None)
    module = project.folder / f"{project.folder.parent.name}.py"
    module.write_text(MODULE.format(path=str(project.path)))
    pointer = FileCodePointer(str(module), "defs")

    def load():
        project.save()
        loaded = initialize_repository_def_from_pointer(pointer).repository_load_data
        return lambda: project.save() or reconstruct_repository_def_from_pointer(pointer, loaded)

    return load


@pytest.mark.parametrize("edit", EDITS)
def test_a_run_asks_for_a_reload_when_the_graph_has_changed(project, load, edit):
    project.members(project.model, product="B")
    start_a_run = load()
    EDITS[edit](project)
    with pytest.raises(ConfigError, match=r"inference\.yaml has changed .* Reload definitions"):
        start_a_run()
    assert load()().has_job("daily")


def test_any_other_edit_takes_effect_in_the_next_run(project, load):
    project.settings["products"]["A"]["checks"] = {"sane": "prediction > 0"}
    start_a_run = load()
    project.members("models:/another@champion")
    project.settings["products"]["A"]["checks"] = {"sane": "prediction > 1"}
    graph = start_a_run().asset_graph
    own = [graph.get_check_spec(key) for key in graph.asset_check_keys if key.name == "sane"]
    assert [check.description for check in own] == ["prediction > 1"] * 2
