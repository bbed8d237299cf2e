"""What someone sees who has only Python."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from inference_assets import read_predictions
from inference_assets.config.loading import load_config
from inference_assets.sample.project import write_sample_config

ROOT = Path(__file__).parents[1]
SOME_TESTS = """
import subprocess, sys
import pytest

ASK = "from inference_assets.config.java import require_java; require_java()"

@pytest.fixture
def files_are_at_rest(): ...  # The shared one has slow imports.

@pytest.fixture(scope="module")
def server():
    subprocess.run([sys.executable, "-c", ASK], check=True)

def test_by_the_fixture(spark): ...
def test_by_another_process(server): ...
def test_by_a_fixture_that_failed_before(server): ...
def test_in_its_body(): exec(ASK)
def test_that_needs_none(): assert True
def test_that_fails_for_another_reason(): assert False
"""


@pytest.fixture(autouse=True)
def java_is_hidden(monkeypatch, tmp_path):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))


def run_some_tests(folder, *options):
    (folder / "test_some.py").write_text(SOME_TESTS)
    variables = os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "inference_assets_tests.conftest", *options]
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


def test_only_the_tests_that_need_java_are_skipped_and_they_are_named(tmp_path):
    said = run_some_tests(tmp_path).stdout
    assert "1 failed, 1 passed, 4 skipped" in said
    assert "4 tests were skipped: each needs Java 17" in said and "Install Java 17" in said


def test_ci_fails_and_skips_nothing(tmp_path):
    assert "--require-java" in (ROOT / ".ci/run").read_text()
    ended = run_some_tests(tmp_path, "--require-java")
    assert ended.returncode != 0 and "Install Java 17" in ended.stderr


def test_only_the_sample_changes_its_engine(tmp_path):
    write_sample_config(path := tmp_path / "inference.yaml", None, None)
    assert load_config(path).engine == "arrow"
    assert load_config(path, compute={"kind": "local"}).engine == "spark"
    path.write_text(path.read_text().replace("\nsample:", "\n# sample:"))
    assert load_config(path).engine == "spark"


@pytest.mark.slow
def test_the_demo_runs_on_arrow_and_says_what_java_would_add(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, said, errors = command("demo", "--rows", 5000, "--models", 12)
    assert code == 0, errors
    assert "this ran on Arrow" in said and "Install Java 17" in said
    scored = [read_predictions("inference.yaml", "2026-01-01", each).to_pandas() for each in "ABCD"]
    assert sorted(pd.concat(scored).Id) == list(range(5000))
    assert command("run", "--date", "2026-01-01")[1].count("unchanged") == 4
