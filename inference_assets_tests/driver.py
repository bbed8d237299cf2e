"""A driver in a process of its own, which runs the dates that it is sent."""

import datetime as dt
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from inference_assets.compute.dispatch import run_step
from inference_assets.config.loading import load_config
from inference_assets.steps import messages

EVERY_STEP = ("layout", "ensemble", "predictions")


class Driver:
    def __init__(self, **environment):
        self.process = subprocess.Popen(
            [sys.executable, "-m", __spec__.name],
            cwd=Path(__file__).parents[1],
            env=os.environ | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self, project, date, steps=EVERY_STEP):
        project.save()
        print(
            json.dumps([str(project.path), str(date), steps]), file=self.process.stdin, flush=True
        )

    def finish(self):
        """The last step's metadata, or None if the driver failed."""
        return json.loads(self.process.stdout.readline() or "null")

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def engine_of(config):
    state, is_cut_small = Path(config.state_dir), os.environ.get("NOTHING_IS_SMALL")
    if config.engine == "arrow":
        from inference_assets.arrow.engine import ArrowEngine
        from inference_assets.arrow.scoring import products, staging_writer, tasks
        from inference_assets.models.ensemble import Ensemble
        from inference_assets.models.workers import pool

        if is_cut_small:
            tasks.BATCH_ROWS = products.MOST_TASK_ROWS = 10
            staging_writer.SHORTEST_CHUNK_SECONDS = staging_writer.CHUNK_SHARE = 0
        if os.environ.get("IN_WORKERS"):
            Ensemble.is_on_kernel, pool.WORTH_PROCESSES_SECONDS = False, 0
        return ArrowEngine(state, config.compute.cores)
    from inference_assets.spark.engine import SparkEngine
    from inference_assets.spark.scoring import chunking
    from inference_assets.spark.starting import local_session

    if is_cut_small:
        chunking._SMALL = 0
    return SparkEngine(local_session(config.compute, state))


def run(path, date, steps):
    config = load_config(Path(path))
    engine = engine_of(config)

    def step(kind, **fields):
        report = run_step(engine, kind(config=config, date=dt.date.fromisoformat(date), **fields))
        assert not report.blockers, report.blockers
        return report

    report = step(messages.FeaturesRequest)
    given = {"census": report.metadata["census"]}
    if "layout" in steps and config.layout.scenario != "none":
        report = step(messages.LayoutRequest, scenario=config.layout.scenario, **given)
        given["read_back"] = report.metadata["read_back"]
    if "ensemble" in steps:
        report = step(messages.EnsembleRequest, products=["A"], census=given["census"])
    if "predictions" in steps:
        report = step(messages.PredictionsRequest, product="A", **given)
    return report.metadata | {"warnings": report.warnings}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(run(*json.loads(line))), flush=True)
