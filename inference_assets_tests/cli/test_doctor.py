import socket

import pytest

from inference_assets_tests.project import feature_rows

pytestmark = pytest.mark.both_engines


def test_doctor_passes_a_sound_project_and_names_each_fault_of_another(project, command):
    def doctor():
        project.save()
        before = set(project.folder.rglob("*"))
        code, said, errors = command("doctor", "--config", project.path)
        assert (errors, set(project.folder.rglob("*"))) == ("", before)
        return code, [line for line in said.splitlines() if not line.startswith("ok")], said

    project.write_parquet(feature_rows())
    code, others, said = doctor()
    assert (code, others, "java:" in said) == (0, [], bool(project.spark))
    assert "1 run on the kernel. The source has their inputs." in said

    project.write_parquet(feature_rows().drop(columns="y"))
    project.members(project.model, "models:/absent@champion", product="B")
    project.settings["storage"] = "inference.yaml/tables"
    project.challenge(next="models:/absent@challenger")
    code, (storage, inputs, challenger, member), _ = doctor()
    assert challenger.startswith("warning") and "challenger next" in challenger
    assert (code, "Check `storage`" in storage) == (1, True)
    assert "needs the column 'y'" in inputs and "matches none" in member

    project.settings["features"]["key"], project.settings["mlflow"] = (
        "idd",
        {"tracking_uri": "sqlite:///no.db"},
    )
    _, (_, source, store), _ = doctor()
    assert "Did you mean 'id'" in source and "Correct mlflow.tracking_uri" in store


@pytest.mark.slow_on_spark
def test_doctor_tries_own_checks_and_labels(project, command):
    def doctor(check, column):
        project.settings["products"]["A"]["checks"] = {"mine": check}
        project.settings["labels"] = {
            "source": {"format": "delta", "path": "labels"},
            "column": column,
        }
        project.save()
        code, said, _ = command("doctor", "--config", project.path)
        return code, *said.splitlines()[-2:]

    project.write(rows := feature_rows())
    project.write(rows.assign(sold=1.0), to="labels")
    code, checks, labels = doctor({"aggregate": "count(*) > 5"}, "sold")
    assert (code, "A: checks" in checks, "A: labels" in labels) == (0, True, True)
    code, checks, labels = doctor("count(*) > 5", "solt")
    assert (code, "{aggregate: " in checks, "Did you mean 'sold'" in labels) == (1, True, True)
    code, checks, labels = doctor("x > 0", "half")
    assert (code, "features.keep" in checks, "Make it a number" in labels) == (1, True, True)


@pytest.mark.one_engine
def test_doctor_says_how_to_get_java(project, command, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(project.folder))
    project.save()
    code, said, _ = command("doctor", "--config", project.path)
    assert (code, said.startswith("FAILED   java"), "Install Java 17" in said) == (1, True, True)


@pytest.mark.one_engine
@pytest.mark.parametrize("kind", ["arrow"])
def test_doctor_looks_at_dates_and_values_and_shows_no_password(project, command, monkeypatch):
    def doctor():
        project.save()
        return command("doctor", "--config", project.path)[1]

    project.settings["mlflow"]["tracking_uri"] += "?timeout=30"
    project.write_parquet(feature_rows().assign(x="many"))
    assert "warning  A: models: None of the source's first rows can be scored" in doctor()
    project.write_parquet(feature_rows().assign(day="01/31/2026"))
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.socket() as ours:  # bound, and not listening
        ours.bind(("127.0.0.1", 0))
        project.settings["mlflow"]["tracking_uri"] = (
            f"http://me:hunter2@127.0.0.1:{ours.getsockname()[1]}"
        )
        said = doctor()
    assert ("'01/31/2026', which is not a date" in said, "me:***@" in said, "hunter2" in said) == (
        True,
        True,
        False,
    )
