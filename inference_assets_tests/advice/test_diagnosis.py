import os
import time

import mlflow.sklearn
import numpy as np
import pytest
import yaml
from sklearn.ensemble import AdaBoostRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from inference_assets.advice.diagnosis.step import Examination
from inference_assets.scoring.gpu_use import gpu_readings
from inference_assets.steps.messages import DiagnoseRequest
from inference_assets_tests.project import DAY, feature_rows
from inference_assets_tests.registry import training_frame


def findings(project):
    """All but a throttled service, which takes the timed sample to find."""
    request = DiagnoseRequest(config=project.config, date=DAY, product="A")
    examination = Examination(project.engine, request)
    examination.look_at_tasks()
    return examination.result.findings


def named(project):
    return [(finding.fault, finding.mended) for finding in findings(project)]


def merge(settings, line):
    for key, value in (yaml.safe_load(line) if isinstance(line, str) else line).items():
        if isinstance(value, dict):
            merge(settings.setdefault(key, {}), value)
        else:
            settings[key] = value


def landed_files(project):
    project.features()
    return len(project.table("features").read().native.inputFiles())


@pytest.mark.slow
def test_a_healthy_pipeline_has_no_finding_and_its_slow_member_is_named(project, registry):
    slow = registry.add_function(lambda frame: time.sleep(len(frame) / 10_000) or frame.x)
    project.members(project.model, slow)
    project.write(feature_rows(6000))
    found = project.step(DiagnoseRequest, product="A").result
    assert (found["findings"], found["bottleneck"], found["rows"]) == ([], "model", 4500)
    assert set(found["rows_per_second"]) == {
        "input",
        "model",
        "output",
        "ensemble",
        "trivial_model",
    }
    assert [member["engine"] for member in found["members"]] == ["pyfunc", "kernel"]
    unchanged, *others = (yaml.safe_load(trial["setting"]) for trial in found["trials"])
    arrow = "spark.sql.execution.arrow.maxRecordsPerBatch"
    tried = [each["compute"]["spark_config"] for each in others]
    assert (unchanged, tried) == (None, [{arrow: 512}, {arrow: 2048}, {"spark.task.cpus": 2}])
    assert [path.name for path in (project.folder / "warehouse").iterdir()] == ["_locks"]


@pytest.mark.parametrize("scenario", ["none", "liquid"])
def test_fewer_tasks_than_cores(project, scenario):
    project.settings["layout"] = {"scenario": scenario, "spread": False}
    project.write(feature_rows(30_000, products="A"))
    (finding,) = findings(project)
    assert (finding.fault, "1 of 2 task slots" in finding.message) == ("few_tasks", True)
    merge(project.settings, finding.fix)
    assert named(project) == []


@pytest.mark.slow
def test_a_gzip_file_is_named_and_spread_as_it_lands(project):
    feature_rows(120_000, products="A").to_csv(project.folder / "rows.csv.gz", index=False)
    project.settings["features"]["source"] = {"format": "csv", "path": "rows.csv.gz"}
    project.settings["layout"]["spread"] = False
    (finding,) = findings(project)
    assert (finding.fault, finding.mended) == ("unsplittable_source", False)
    assert "rows.csv.gz is compressed" in finding.message
    merge(project.settings, finding.fix)
    assert landed_files(project) > 1


@pytest.mark.slow
def test_a_fan_out_is_named_and_spread_as_it_lands(project):
    feature_rows(300, products="A").to_parquet(small := project.folder / "small.parquet")
    query = f"""
        SELECT id * 1000 + step AS id, line, half, day, x + step AS x, y * step AS y
        FROM (SELECT HINT * FROM parquet.`{small}`) LATERAL VIEW explode(sequence(1, 600)) AS step
    """
    (project.folder / "features.sql").write_text(query.replace("HINT", ""))
    project.settings["features"]["source"] = {"sql": "features.sql"}
    (finding,) = findings(project)
    assert (finding.fault, finding.mended) == ("fan_out", True)
    assert "turns 300 rows into 180,000" in finding.message
    assert landed_files(project) > 1
    (project.folder / "features.sql").write_text(query.replace("HINT", "/*+ REPARTITION(2) */"))
    assert named(project) == []


@pytest.mark.slow
def test_a_hot_key_and_a_null_key(project):
    rows = feature_rows(2000, products="A").assign(visit=np.arange(2000))
    rows["id"] = rows.id.astype("Int64").mask(rows.id < 800, 7).mask(rows.id >= 1500)
    project.write(rows)
    hot, null = findings(project)
    assert (hot.fault, null.fault) == ("hot_key", "null_key")
    assert '40% of the rows have the key {"id":7}' in hot.message
    assert hot.fix == null.fix == "features: {key: [id, visit]}"
    merge(project.settings, hot.fix)
    assert named(project) == []


@pytest.mark.slow
def test_trees_off_the_kernel_are_named_and_a_linear_model_is_not(project, registry):
    frame, as_logged = training_frame(), {"serialization_format": "cloudpickle"}
    trees = make_pipeline(StandardScaler(), AdaBoostRegressor(n_estimators=2))
    uris = [
        registry.add(model.fit(frame, frame.x), name, mlflow.sklearn, **as_logged)
        for name, model in {"scaled_trees": trees, "just_linear": Ridge()}.items()
    ]
    project.members(project.model, *uris)
    project.write(feature_rows())
    (finding,) = findings(project)
    assert (finding.fault, "AdaBoostRegressor" in finding.message) == ("off_fast_path", True)
    assert "scaled_trees" in finding.message and "just_linear" not in finding.message


@pytest.mark.slow
def test_an_expensive_query_makes_the_input_the_bottleneck(project):
    (project.folder / "features.sql").write_text("""
        SELECT id, 'A' AS line, 'low' AS half, :run_date AS day, rand(0) AS y,
            CAST(crc32(sha2(repeat(CAST(id AS string), 100000), 512)) AS double) AS x
        FROM range(0, 5000, 1, 2)
    """)
    project.settings["features"]["source"] = {"sql": "features.sql"}
    result = project.step(DiagnoseRequest, product="A").result
    assert (result["bottleneck"], result["findings"]) == ("input", [])


def test_gpu_readings_come_from_a_stand_in_for_nvidia_smi(tmp_path, monkeypatch):
    program, asked = tmp_path / "nvidia-smi", tmp_path / "asked"
    program.write_text(
        f'#!/bin/sh\nprintf "40\\n[N/A]\\n 80\\n"\necho "$@" > {asked}\nexec sleep 60'
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with gpu_readings("3", wanted=True) as readings:
        while not (asked.exists() and asked.read_text()):
            time.sleep(0.01)
    assert (readings, "--id=3" in asked.read_text()) == ([0.4, 0.8], True)
