import pytest

from inference_assets.config.java import require_java
from inference_assets.errors import SetupError
from inference_assets.spark.java import delta_jars


def test_missing_java_gets_one_message(monkeypatch, tmp_path):
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SetupError, match=r"none on PATH\. Install Java 17"):
        require_java()


def test_old_java_is_named(monkeypatch, tmp_path):
    java = tmp_path / "bin" / "java"
    java.parent.mkdir()
    java.write_text("#!/bin/sh\necho 'openjdk version \"11.0.2\"' >&2\n")
    java.chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(SetupError, match=r"is version 11\.0\.2"):
        require_java()


def test_unreachable_jars_get_one_message(monkeypatch, tmp_path):
    require_java()  # A missing Java would give the same message.
    settings = tmp_path / "ivy.xml"
    settings.write_text(
        '<ivysettings><settings defaultResolver="empty"/><resolvers>'
        f'<ibiblio name="empty" m2compatible="true" root="{tmp_path.as_uri()}"/>'
        "</resolvers></ivysettings>"
    )
    monkeypatch.setenv("INFERENCE_CACHE", str(tmp_path))
    monkeypatch.delenv("INFERENCE_DELTA_JARS", raising=False)
    with pytest.raises(SetupError, match=r"could not be fetched.*INFERENCE_DELTA_JARS"):
        delta_jars({"spark.jars.ivySettings": str(settings)})
