"""Run real commands cheaply, each in a fork of a process whose imports are done, and strike them.

A command passes a number of *moments*: writes to a table or a file, calls of a worker, and some of
Dagster's events. A fault strikes a few milliseconds after one of them, so it can fall inside a
commit. The forking process opens no Delta table, since deltalake's threads do not survive a fork.
"""

import faulthandler
import gc
import json
import os
import pkgutil
import resource
import signal
import subprocess
import sys
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from importlib import import_module
from itertools import count
from pathlib import Path

# A command that has not ended by then is killed, and its threads' stacks are printed.
_LONGEST_SECONDS = 120
_EVENTS_A_MOMENT = 8
_EVENTS_KEPT = {"ASSET_MATERIALIZATION", "ASSET_OBSERVATION"}
_EVENTS_KEPT |= {"RUN_START", "RUN_SUCCESS", "RUN_FAILURE", "RUN_CANCELED"}
_MOMENTS = [
    *(f"deltalake:DeltaTable.{name}" for name in ("create", "delete", "merge", "vacuum")),
    *(f"deltalake:DeltaTable.{name}" for name in ("create_checkpoint", "cleanup_metadata")),
    "deltalake:DeltaTable.create_write_transaction",
    "pyarrow.parquet:ParquetWriter.write_batch",
    "pyarrow.parquet:write_table",
    "inference_assets.engine.files:_link",
    "inference_assets.arrow.scoring.staging_writer:create_table_with_add_actions",
    "shutil:rmtree",
    "inference_assets.models.workers.process:Worker.call",
    "inference_assets.arrow.table:write_deltalake",
]


@dataclass
class Fault:
    name: str
    moment: int
    delay_seconds: float


@dataclass
class Outcome:
    status: int
    output: str
    moments: int
    # From the fault to the end of the command and its workers. It is None if no fault struck.
    seconds_after_fault: float | None


class Forker:
    """The tests' end of the forking process."""

    def __init__(self, tracking_uri):
        self._process = subprocess.Popen(
            [sys.executable, "-m", __spec__.name, tracking_uri],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def run(self, folder, arguments, fault=None):
        order = [str(folder), list(map(str, arguments)), fault and asdict(fault)]
        print(json.dumps(order), file=self._process.stdin, flush=True)
        return Outcome(**json.loads(self._process.stdout.readline()))


class _ForkedWorker:
    """Stands in for the Popen of a worker, which would take seconds to import MLflow."""

    def __init__(self, *descriptors):
        from inference_assets.models.workers.serving import serve

        self.pid, self._status = os.fork(), None
        if not self.pid:
            os.setsid()
            for low, high in zip(
                [2, *sorted(descriptors)], [*sorted(descriptors), 256], strict=True
            ):
                os.closerange(low + 1, high)
            serve(*descriptors)
        while os.getpgid(self.pid) != self.pid:
            time.sleep(0.001)

    def poll(self, flags=os.WNOHANG):
        if self._status is None and (ended := os.waitpid(self.pid, flags))[0]:
            self._status = os.waitstatus_to_exitcode(ended[1])
        return self._status

    def wait(self, timeout=None):
        return self.poll(0)


def _strike(name):
    from inference_assets.models.workers import pool

    if name == "full disk":
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    elif name == "killed workers":
        for slot in list(pool._slots):
            with suppress(ProcessLookupError):
                os.killpg(slot.worker._process.pid, signal.SIGKILL)
    else:  # A terminal sends Ctrl-C to the whole process group.
        (os.killpg if name == "SIGINT" else os.kill)(os.getpid(), signal.Signals[name])


def _count_moments(fault, notes):
    numbers, events = count(), count()

    def strike():
        os.write(notes, f"{time.time()} ".encode())
        _strike(fault.name)

    def at_a_moment():
        os.write(notes, b"moment ")
        if fault and next(numbers) == fault.moment:
            timer = threading.Timer(fault.delay_seconds, strike)
            timer.daemon = True
            timer.start() if fault.delay_seconds else strike()

    def wrap(target, before):
        module, _, path = target.partition(":")
        *owners, name = path.split(".")
        owner = pkgutil.resolve_name(f"{module}:{'.'.join(owners)}")
        real = getattr(owner, name)
        setattr(owner, name, lambda *given, **named: before() or real(*given, **named))

    for target in _MOMENTS:
        wrap(target, at_a_moment)
    wrap(
        "dagster:DagsterInstance.handle_new_event",
        lambda: None if next(events) % _EVENTS_A_MOMENT else at_a_moment(),
    )


def _run_the_command(folder, arguments, fault, notes):
    from inference_assets import cli
    from inference_assets.models.workers import pool, process

    os.chdir(folder)
    start_process, process.start_process = process.start_process, _ForkedWorker
    pool.start_a_worker_early()  # Only now, before there are threads, is it safe to fork.
    process.start_process = start_process
    faulthandler.dump_traceback_later(_LONGEST_SECONDS, exit=True)
    _count_moments(fault, notes)
    sys.argv = ["inference-assets", *arguments]
    try:
        cli.main()
    except SystemExit as stopped:
        return stopped.code or 0


def _fork(folder, arguments, fault):
    (output, to_output), (notes, to_notes) = os.pipe(), os.pipe()
    if not (pid := os.fork()):
        status = 1
        try:
            os.setsid()
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(to_output, 1)
            os.dup2(to_output, 2)
            status = _run_the_command(folder, arguments, fault and Fault(**fault), to_notes)
        except BaseException:
            traceback.print_exc()
        finally:
            with suppress(OSError):
                sys.stdout.flush()
            os._exit(status)
    os.close(to_output)
    os.close(to_notes)
    with os.fdopen(notes) as noted, os.fdopen(output, errors="replace") as printed:
        words = noted.read().split()
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        with suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)  # Dagster's `tail` outlives a killed run by a second.
        text = printed.read()  # This ends only once the worker has ended too.
    struck = [time.time() - float(word) for word in words if word != "moment"]
    return Outcome(status, text, words.count("moment"), next(iter(struck), None))


def _engine_for(create, engines, address, **options):
    if address not in engines:
        engines[address] = create(address, **options)
    return engines[address]


def _make_dagster_cheap():
    """Its history would take most of a small run, so keep only the events that are read again."""
    import dagster as dg
    from alembic.script import ScriptDirectory

    store = dg.DagsterInstance.handle_new_event

    def store_if_read_again(instance, event, **options):
        if event.dagster_event_type and event.dagster_event_type.name in _EVENTS_KEPT:
            store(instance, event, **options)

    dg.DagsterInstance.handle_new_event = store_if_read_again
    # Each query would get an engine of its own, and so be compiled again. None keeps a connection.
    for name in ("event_log.sqlite.sqlite_event_log", "runs.sqlite.sqlite_run_storage"):
        storage = import_module(f"dagster._core.storage.{name}")
        storage.create_engine = partial(_engine_for, storage.create_engine, {})
    # Each opening of a database would read the same scripts of migrations again.
    read, scripts = ScriptDirectory.from_config, {}
    ScriptDirectory.from_config = lambda config: scripts.setdefault(
        config.get_main_option("script_location"), read(config)
    )


def _warm_up(tracking_uri):
    """Import everything, and let Dagster and MLflow prepare their SQL."""
    from inference_assets.without_spark import keep_pyspark_out_of_mlflow

    keep_pyspark_out_of_mlflow()
    import dagster as dg
    import mlflow

    for name in ("arrow", "cli", "models", "orchestration", "steps", "trees"):
        package = import_module(f"inference_assets.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)
    for name in (
        "inference_assets.compute.arrow",
        "mlflow.lightgbm",
        "lightgbm",
        "pyarrow.dataset",
    ):
        import_module(name)
    import_module("inference_assets.cores").usable_cores()
    import_module("inference_assets.models.bundle.environment").installed_versions()
    import_module("inference_assets.models.workers.serving")._import_mlflow()
    _make_dagster_cheap()
    mlflow.MlflowClient(tracking_uri, tracking_uri).search_registered_models(max_results=1)
    with dg.instance_for_test() as instance:
        quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
        dg.materialize([dg.asset(name="warm")(lambda: None)], instance=instance, run_config=quiet)
    gc.collect()
    gc.freeze()


if __name__ == "__main__":
    _warm_up(sys.argv[1])
    for line in sys.stdin:
        print(json.dumps(asdict(_fork(*json.loads(line)))), flush=True)
