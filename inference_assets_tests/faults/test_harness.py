"""The fault harness on Arrow. Each seed draws a command, a fault and the moment that it strikes.

After the fault, a reader must find every date of every table whole: as it was before the command,
or as the command leaves it. The same command must then end what was begun.
"""

import random
import shutil
from contextlib import suppress
from functools import cache

import dagster as dg
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, QueryBuilder
from deltalake.exceptions import TableNotFoundError

from inference_assets.orchestration.history import open_history
from inference_assets_tests.faults.forking import Fault, Forker
from inference_assets_tests.faults.misbehaving import add_misbehaving
from inference_assets_tests.project import DAY, NEXT_DAY, Project, engine_on, feature_rows
from inference_assets_tests.registry import train_booster

pytestmark = [pytest.mark.slow, pytest.mark.on_arrow]

TRIALS = 500
THIRD_DAY = NEXT_DAY.replace(day=3)
# The source's rows of DAY have changed since it was run, and THIRD_DAY has never been run.
COMMANDS = {
    "run a new date": ["run", "--date", THIRD_DAY],
    "run a changed date": ["run", "--date", DAY],
    "run with new models": ["run", "--date", NEXT_DAY, "--refresh-models", "--product", "A"],
    "run by force": ["run", "--date", NEXT_DAY, "--force", "--product", "B"],
    "rollback": ["rollback", "--date", NEXT_DAY, "--product", "A"],
    "evaluate": ["evaluate", "--date", NEXT_DAY, "--product", "A"],
    "prune": ["prune", "--yes", "--before", NEXT_DAY, "--also=features", "--also=predictions"],
    "erase": ["prune", "--yes", "--key", "id=7"],
    "score": ["score", "files", "--output", "scored.parquet", "--model"],
    "explain": ["explain", "--date", NEXT_DAY, "--product", "B", "--key", "id=3"],
}
SIGNALS = {"SIGINT": 130, "SIGTERM": 143}
# Product B's model does these when it is called, whatever the moment.
OF_THE_MODEL = ["os._exit", "sys.exit", "segfault", "hang"]
USING_THE_MODEL = ["run a new date", "run a changed date", "run by force", "score", "explain"]
TABLES = ["features", "ensembles", "evaluations"]
TABLES += ["predictions_a", "rejected_a", "challengers_a", "predictions_b"]


def draw(seed):
    chance = random.Random(seed)
    command, faults = chance.choice(list(COMMANDS)), ["SIGKILL", "SIGKILL", "full disk", *SIGNALS]
    if command in USING_THE_MODEL:
        faults += ["killed workers", chance.choice(OF_THE_MODEL)]
    delay_seconds = chance.choice([0, chance.uniform(0, 0.004), chance.uniform(0, 0.02)])
    return command, chance.choice(faults), chance.random(), delay_seconds


def rows_of(date, seed):
    """One of product A's rows has no member, and is rejected."""
    rows = feature_rows(80, date, seed).assign(half="low")
    rows.loc[4 * seed, "half"] = "high"
    return rows


class Scene:
    """A project with a history, which is put back in the same folder before each trial."""

    def __init__(self, registry, forker, folder):
        self.forker, self._copy = forker, folder / "copy"
        self.project = project = Project(engine_on(None, folder), registry, folder / "project")
        self.switch = project.folder / "misbehave"
        self.model = add_misbehaving(registry, None, self.switch, output=[0.5])
        project.members(
            {"model": registry.add(project.booster, "harness"), "when": {"half": "low"}}
        )
        project.members(self.model, product="B")
        project.challenge(next=project.model)
        project.settings["quality"]["max_rejected_share"] = 0.05
        labels = {"source": {"format": "csv", "path": "labels.csv"}, "column": "truth"}
        project.settings["labels"] = labels
        for seed, date in enumerate((DAY, NEXT_DAY, THIRD_DAY)):
            project.write_parquet(rows_of(date, seed), str(date))
        truth = rows_of(NEXT_DAY, 1).assign(truth=10.0)[["id", "line", "half", "day", "truth"]]
        truth.to_csv(project.folder / "labels.csv", index=False)
        project.save()
        self.succeed(["run", "--date", DAY, "--to", NEXT_DAY])
        for seed, date in ((1, NEXT_DAY), (2, DAY)):
            registry.add(train_booster(seed=seed), "harness")
            self.succeed(["run", "--date", date, "--refresh-models"])
        project.write_parquet(rows_of(DAY, 3), str(DAY))
        self.succeed([*self.arguments("score")[:3], "warm.parquet", "--model", self.model])
        shutil.copytree(project.folder, self._copy)
        self.before, self.undisturbed = self.seen(), cache(self._undisturbed)

    def arguments(self, command):
        return COMMANDS[command] + [self.model] * (command == "score")

    def succeed(self, arguments):
        outcome = self.forker.run(self.project.folder, arguments)
        assert outcome.status == 0, outcome.output
        return outcome

    def restore(self):
        shutil.rmtree(self.project.folder)
        shutil.copytree(self._copy, self.project.folder)

    def _undisturbed(self, command):
        self.restore()
        return self.succeed(self.arguments(command)).moments, self.seen()

    def seen(self):
        """What a reader finds, by table and date."""
        found = {}
        for name in TABLES:
            with suppress(TableNotFoundError):
                table = DeltaTable(self.project.folder / "warehouse" / name)
                read = QueryBuilder().register("rows", table).execute("SELECT * FROM rows")
                for row in pa.table(read.read_all()).to_pylist():
                    date = row.get("day") or row["run_date"]
                    if name == "rejected_a" and row.pop("attempt_id") != self._attempt_of(date):
                        continue  # Rejected rows count once the predictions' commit names them.
                    if name == "evaluations":  # A sum's last digits depend on the rows' order.
                        row["value"] = round(row["value"], 9)
                    stable = {key: value for key, value in row.items() if not key.endswith("_at")}
                    found.setdefault((name, date), []).append(repr(stable))
        if (scored := self.project.folder / "scored.parquet").exists():
            found["scored", None] = [pd.read_parquet(scored).to_json()]
        return {place: sorted(rows) for place, rows in found.items()}

    def _attempt_of(self, date):
        note = self.project.table("predictions_a").last_note(date)
        return note and note.attempt_id

    def last_records(self):
        """For each product and date, the table's attempt and the one that Dagster shows."""
        with open_history(self.project.config) as instance:
            for name in ("predictions_a", "predictions_b"):
                table = self.project.table(name)
                for date in (DAY, NEXT_DAY, THIRD_DAY):
                    wanted = dg.AssetRecordsFilter(dg.AssetKey(name), asset_partitions=[str(date)])
                    records = instance.fetch_materializations(wanted, limit=1).records
                    shown = [r.asset_materialization.metadata["attempt_id"].value for r in records]
                    yield [note.attempt_id] if (note := table.last_note(date)) else [], shown


@pytest.fixture(scope="module")
def scene(shared_registry, tmp_path_factory):
    folder = tmp_path_factory.mktemp("harness")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", shared_registry.uri)
        patch.setenv("INFERENCE_CACHE", str(folder / "cache"))
        forker = Forker(shared_registry.uri)
    with forker:
        yield Scene(shared_registry, forker, folder)


def test_the_seeds_draw_every_fault_for_every_command_that_it_can_strike():
    drawn = {draw(seed)[:2] for seed in range(TRIALS)}
    for command in COMMANDS:
        assert {(command, fault) for fault in ("SIGKILL", "full disk", *SIGNALS)} <= drawn
    assert {fault for _, fault in drawn} >= {"killed workers", *OF_THE_MODEL}


@pytest.mark.parametrize(
    "seed", range(TRIALS), ids=lambda n: "-".join([f"seed{n:03}", *draw(n)[:2]])
)
def test_a_reader_finds_whole_dates_and_the_same_command_ends_the_work(scene, seed):
    command, fault, share, delay_seconds = draw(seed)
    (moments, after), before = scene.undisturbed(command), scene.before
    project, arguments = scene.project, scene.arguments(command)
    scene.restore()
    if fault in OF_THE_MODEL:
        # `score` has no config in which to shorten the timeout.
        scene.switch.write_text("segfault" if (fault, command) == ("hang", "score") else fault)
        project.settings["products"]["B"]["scoring"] = {"timeout_seconds": 1}
        project.save()
        outcome = scene.forker.run(project.folder, arguments)
        del project.settings["products"]["B"]["scoring"]
        project.save()
        scene.switch.unlink()
        assert outcome.status == 1 and scene.model.removesuffix("@champion") in outcome.output
    else:
        strike = Fault(fault, int(share * moments), delay_seconds)
        outcome = scene.forker.run(project.folder, arguments, strike)
    print(outcome.output)

    seen = scene.seen()
    for place in before.keys() | after.keys() | seen.keys():
        assert seen.get(place) in (before.get(place), after.get(place)), place
    if outcome.status == 0:
        assert seen == after
    if fault in OF_THE_MODEL or fault == "killed workers":
        of_product_a = [place for place in after if place[0] == "predictions_a"]
        assert all(seen.get(place) == after[place] for place in of_product_a)
    if fault in SIGNALS and outcome.seconds_after_fault is not None:
        assert outcome.status in (0, SIGNALS[fault]) and outcome.seconds_after_fault < 10
    if fault != "full disk":
        assert "Traceback" not in outcome.output
    if fault not in ("SIGKILL", "full disk") and command.startswith(("run", "rollback")):
        assert all(stored == shown for stored, shown in scene.last_records())

    scene.succeed(arguments)
    assert scene.seen() == after
    assert not list((project.folder / "warehouse").glob("scratch_staging*/_delta_log/*.json"))
