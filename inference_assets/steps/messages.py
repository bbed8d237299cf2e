"""What passes between an asset and its step. All of it survives a trip through JSON."""

import datetime as dt
from typing import Any, ClassVar

from pydantic import BaseModel, Field

from inference_assets.config.quality import DEFAULT_LEVELS
from inference_assets.config.schema import Config, Scenario
from inference_assets.lake.census import Census
from inference_assets.lake.read_back import ReadBack
from inference_assets.lake.unfinished import Unfinished
from inference_assets.models.registry.manifest import Manifest


class Request(BaseModel):
    """`compute.dispatch` has the step that serves each kind."""

    # What a Databricks job of it is called.
    title: ClassVar[str]
    # If so, a project on Arrow serves it on local Spark.
    needs_spark: ClassVar[bool] = False
    # If so, `prune` leaves alone what it may be using.
    uses_storage: ClassVar[bool] = True

    config: Config
    date: dt.date


class FeaturesRequest(Request):
    title = "features"

    # The date's last census, which is kept if nothing has changed.
    earlier: Census | None = None
    force: bool = False
    land_again: bool = False


class CountedRequest(Request):
    """For a step below `features`. Without the census, the step takes one itself."""

    census: Census | None = None
    # What to count in that case: the version that `features` pinned, or else the latest.
    features_version: int | None = None
    # The layout's last read-back, which is kept if the date's files have not changed.
    read_back: ReadBack | None = None
    force: bool = False


class LayoutRequest(CountedRequest):
    title = "layout"
    needs_spark = True

    scenario: Scenario


class PredictionsRequest(CountedRequest):
    title = "predictions"

    product: str
    # The checks to publish in spite of.
    accept: list[str] = []
    # With `force`, the run's id. Its products and challengers share the answers that it asks again.
    forced_run: str | None = None


class ChallengersRequest(PredictionsRequest):
    title = "challengers"


class ProductRequest(Request):
    """About what one product has published."""

    product: str


class EvaluationRequest(ProductRequest):
    title = "evaluation"


class ExplainRequest(ProductRequest):
    title = "explain"

    keys: dict[str, list[str]]


class RollbackRequest(Request):
    title = "rollback"

    product: str
    dates: list[dt.date]
    ensemble: str | None = None


class PruneRequest(Request):
    title = "prune"
    uses_storage = False

    # Otherwise it only says what would go.
    deletes: bool = False
    before: dt.date | None = None
    # The kinds of table, besides the layouts, that lose those dates.
    also: list[str] = []
    keys: dict[str, list[str]] = {}
    # The dates of unfinished runs.
    running: list[dt.date] = []


class WithdrawRequest(Request):
    title = "withdraw"

    products: list[str]
    reason: str | None = None
    # Otherwise it only says what would go.
    deletes: bool = False


class StatusRequest(Request):
    title = "status"
    uses_storage = False

    dates: list[dt.date]
    # What the command's own machine can see of the steps that have not returned.
    unfinished: list[Unfinished] | None = None


class OverviewRequest(StatusRequest):
    title = "report"


class EnsembleRequest(Request):
    title = "ensemble"

    products: list[str]
    # Those whose members are to be resolved again.
    refreshed: list[str] = []
    # Those that are rolled back, each with the id of an earlier ensemble.
    restored: dict[str, str] = {}
    census: Census | None = None
    # What the members resolved to when the job's libraries were chosen. An alias may move since.
    manifests: dict[str, Manifest] = {}


class RequirementsRequest(Request):
    title = "requirements"

    products: list[str]
    of_challengers: bool = False


class DatesRequest(Request):
    """This and the requests for observations below only look, and their `date` is today."""

    title = "observation"
    uses_storage = False

    since: dt.date


class SourceRequest(Request):
    title = "observation"
    uses_storage = False

    dates: list[dt.date]


class SourceLook(BaseModel):
    """What the sensor saw of a date in the source."""

    # Identifies the files or the commit. It is None where that cannot be told without reading.
    stamp: str | None
    fingerprint: str


class WatchRequest(Request):
    title = "observation"
    uses_storage = False

    # The dates to look at, each with its last look if it had one.
    earlier: dict[dt.date, SourceLook | None]


class RegistryRequest(Request):
    title = "aliases"
    uses_storage = False

    # For each product that has one, the date whose pinned versions to compare with.
    pinned_dates: dict[str, dt.date]


class PlanRequest(Request):
    title = "plan"
    uses_storage = False

    rows: int | None = None
    bytes_per_row: float | None = None
    deadline_seconds: float | None = None
    # With this, the step also prepares a rehearsal of the whole command there.
    rehearsal_folder: str | None = None


class CompareRequest(Request):
    title = "compare"
    needs_spark = True

    features_version: int | None = None
    most_rows: int


class DiagnoseRequest(Request):
    title = "diagnose"
    needs_spark = True

    product: str
    rows: int | None = None


class DoctorRequest(Request):
    title = "doctor"
    uses_storage = False

    # On Databricks, a name under `clusters`, or None for serverless compute.
    cluster: str | None = None


class Check(BaseModel):
    name: str
    passed: bool
    # Whether a failure stops the run, or only warns.
    blocking: bool = Field(default_factory=lambda own: DEFAULT_LEVELS.get(own["name"]) != "warn")
    # This and the metadata are stored, so neither holds a key or a row's values.
    description: str
    metadata: dict[str, Any] = {}
    # Whether the failure is too small to block, whatever `quality.checks` says.
    is_minor: bool = False
    # Rows that fail it. They are only printed on the terminal.
    examples: list[str] = []


class BlockedRequest(Request):
    """Record that a check of the whole date has stopped its run."""

    title = "blocked"

    step: str
    checks: list[Check]


class Report(BaseModel):
    data_version: str = ""
    # Numbers and text as they are; a list of dicts is shown as a table.
    metadata: dict[str, Any] = {}
    rows: int | None = None
    columns: dict[str, str] = {}
    checks: list[Check] = []
    warnings: list[str] = []
    # A Plan, a Comparison or a Diagnosis, for the steps that make one.
    result: dict[str, Any] = {}
    # For a request of several products, the report of each one that succeeded.
    parts: dict[str, "Report"] = {}

    @property
    def blockers(self) -> list[Check]:
        return [check for check in self.checks if check.blocking and not check.passed]
