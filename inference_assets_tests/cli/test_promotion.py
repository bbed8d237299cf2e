"""Runs the commands of examples/promotion, and compares what they print with its README."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "examples" / "promotion"
PAGE = (FOLDER / "README.md").read_text(encoding="utf-8")


def pattern_of(shown):
    """The README leaves out what it marks with an ellipsis, and wraps the long lines."""
    parts = (re.escape(" ".join(part.split())) for part in shown.split("…"))
    return ".*?".join(parts)


@pytest.mark.slow
@pytest.mark.on_arrow
def test_each_command_prints_what_the_readme_shows(command, tmp_path, monkeypatch):
    made = shutil.ignore_patterns(".inference", "data", "warehouse", "ml*", "report.html")
    monkeypatch.chdir(shutil.copytree(FOLDER, tmp_path / "promotion", ignore=made))
    codes = []
    for line, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ |```).*\n)*)", PAGE):
        program, *arguments = shlex.split(line)
        if program == "python":
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
            continue
        code, said, errors = command(*arguments)
        codes.append(code)
        # The README shows the errors first.
        assert re.search(pattern_of(shown), " ".join(f"{errors} {said}".split())), line
    # Two runs are blocked, and `status` finds dates that are not published.
    assert codes == [4, 0, 0, 0, 4, 0, 0, 1, 0, 0, 0]

    report = Path("report.html").read_text(encoding="utf-8")
    for sentence in (
        "EWR for 2013-02-28 were blocked",
        "LGA for 2013-02-19 were withdrawn",
        "JFK for 2013-02-08 were accepted by a person",
        "all 3 products for 2013-02-15 came from other models",
        "To promote it, move delay from version 2 to 3.",
    ):
        assert sentence in report
