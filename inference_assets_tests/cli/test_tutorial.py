"""Runs the commands of docs/tutorial.md, and compares what they print with the page."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from inference_assets_tests.ui import Ui

PAGE = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")
SCRIPTS = re.findall(r"(?s)this as `(\S+)`.*?```python\n(.*?)```", PAGE)
*COMMANDS, DEV = re.findall(r"(?s)```console\n\$ ([^\n]*)\n(.*?)```", PAGE)


def words(text):
    """Without the speed, and the table's rule, whose length follows it."""
    return re.sub(r"─+|[\d,]+(?= +scored)", "", text).split()


@pytest.fixture
def followed(spark, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    for name, code in SCRIPTS:
        (tmp_path / name).write_text(code)
    printed = []
    for line, _ in COMMANDS:
        program, *arguments = shlex.split(line)
        if program == "python":
            said = subprocess.check_output([sys.executable, *arguments], text=True)
        else:
            code, said, errors = command(*arguments)
            assert code == 0, errors
        printed.append(said.replace(str(tmp_path), "/home/you/spend"))
    return printed


def test_each_command_prints_what_the_page_shows(followed):
    assert list(map(words, followed)) == [words(shown) for _, shown in COMMANDS]


@pytest.mark.slow
def test_the_ui_shows_the_runs_and_scores_the_other_day(followed, tmp_path):
    assert DEV[0] == "inference-assets dev"
    with Ui(tmp_path / "inference.yaml") as ui:
        assert ui.ask("{ runsOrError { ... on Runs { count } } }")["runsOrError"]["count"] == 2
        assert ui.end_of(ui.materialize_all("2026-01-01")) == "SUCCESS"
