"""A forecast, in the shape that `plan --json` prints."""

from typing import Literal, Self

from pydantic import BaseModel

from inference_assets.config.schema import Config


class Choice(BaseModel):
    scenario: str
    salt: str | None

    @property
    def label(self) -> str:
        return f"{self.scenario} ({self.salt})" if self.salt else self.scenario


class Forecast(Choice):
    """One product's scoring on its cluster, from the first task's start to the last one's end."""

    product: str
    slots: int
    files: int
    tasks: int
    seconds: float
    core_use: float
    cost: float | None


class LayoutForecast(Choice):
    files: int
    seconds: float
    cost: float | None


class Total(Choice):
    """The layout, then every product: side by side where each has a cluster."""

    seconds: float
    cost: float | None


class Recommendation(Total):
    deadline_seconds: float | None
    # The fewest workers that meet the deadline, or None where no number does.
    workers: dict[str, int | None]


class Parts(BaseModel):
    """The seconds of a command, by what it does in them."""

    # Imports, starting the engine, resolving and loading the models, and Dagster's own work.
    start: float
    # Landing and the census.
    features: float
    layout: float
    # Scoring, the audit and publishing.
    scoring: float


class Shortfall(BaseModel):
    limit: Literal["deadline", "schedule", "disk", "memory"]
    advice: str


class CommandForecast(BaseModel):
    """`run` for the date on this machine, from the start of its process to its end."""

    engine: Literal["arrow", "spark"]
    cores: int
    seconds: float
    parts: Parts
    # What it rests on: the rows of the largest rehearsal, and how many dates from `attempts`.
    sample_rows: int
    earlier_dates: int
    # A run that does not find the packed models in the cache takes this much longer.
    packing_seconds: float
    disk_bytes: int
    # The JVM's memory is not measured, so this is None on Spark.
    memory_bytes: int | None
    # If there are any, this machine is not enough.
    shortfalls: list[Shortfall] = []


class Plan(BaseModel):
    rows: int
    bytes_per_row: float
    forecasts: list[Forecast]
    layouts: list[LayoutForecast]
    totals: list[Total]
    recommendation: Recommendation
    # This is None where a run's work is done on a cluster.
    command: CommandForecast | None = None

    def with_command(self, command: CommandForecast, config: Config) -> Self:
        """Where the totals are for this machine, add to them all else that the command does."""
        plan = self.model_copy(update={"command": command}, deep=True)
        if not any(map(config.cluster_of, config.products)):
            layout = config.layout
            chosen = layout.scenario, layout.salt if layout.is_salted else None
            (own,) = (each for each in self.totals if (each.scenario, each.salt) == chosen)
            for total in (*plan.totals, plan.recommendation):
                more = total.seconds - own.seconds
                total.seconds = max(command.parts.start, command.seconds + more)
        return plan
