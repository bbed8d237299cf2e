"""On a machine without Java, skip the tests that need it, and say which those were.

Most ask for the `spark` fixture, and are skipped before anything is set up. Others start a JVM
through a command or a process of their own. To find those, JAVA_HOME names a `java` that only
notes each call and fails, and a test that fails after calling it counts as skipped.
"""

import os
import shlex
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from inference_assets.config.java import INSTALL_JAVA

REASON = "needs Java 17 or later, for Spark"


class WithoutJava:
    def __init__(self):
        self._home = TemporaryDirectory(prefix="no-java-")
        self._called, java = Path(self._home.name, "called"), Path(self._home.name, "bin", "java")
        java.parent.mkdir()
        java.write_text(f"#!/bin/sh\n: > {shlex.quote(str(self._called))}\nexit 1\n")
        java.chmod(0o755)
        os.environ["JAVA_HOME"] = self._home.name
        # A shared fixture raises its one error again for each later test, without another call.
        self._errors = []

    def pytest_unconfigure(self):
        self._home.cleanup()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        for item in filter(_asks_for_spark, items):
            item.add_marker(pytest.mark.skip(REASON))

    def pytest_runtest_logstart(self):
        self._called.unlink(missing_ok=True)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        error = call.excinfo and call.excinfo.value
        if report.failed and (self._called.exists() or any(error is e for e in self._errors)):
            self._errors.append(error)
            report.outcome, report.longrepr = "skipped", (str(item.path), item.location[1], REASON)
        return report

    def pytest_terminal_summary(self, terminalreporter):
        skipped = terminalreporter.stats.get("skipped", [])
        tests = {report.nodeid for report in skipped if REASON in str(report.longrepr)}
        if tests:
            folders = Counter(Path(test.partition("::")[0]).parent.as_posix() for test in tests)
            terminalreporter.section(f"{len(tests):,} tests were skipped: each {REASON}")
            for folder, count in sorted(folders.items()):
                terminalreporter.line(f"{count:>6,} in {folder}")
            terminalreporter.line(f"`-rs` lists them. {INSTALL_JAVA}")


def _asks_for_spark(item):
    """`engine` asks only as it runs. Where `kind` is not a parameter, that call finds it out."""
    kind = item.callspec.params.get("kind") if hasattr(item, "callspec") else None
    return "spark" in item.fixturenames or (kind == "spark" and "engine" in item.fixturenames)
