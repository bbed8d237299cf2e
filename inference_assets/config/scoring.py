"""A product's `scoring` section: how its models are run. None of it changes a prediction."""

from pydantic import Field, NonNegativeInt, PositiveInt

from inference_assets.config.section import Section


class Scoring(Section):
    batch_size: PositiveInt | None = None
    loader_workers: PositiveInt = 2
    prefetch: NonNegativeInt = 2
    max_tasks: PositiveInt | None = None
    retries: int = Field(default=5, ge=0, le=100)
    backoff_seconds: float = Field(default=1, gt=0, le=60)
    # The limit on one call of a model, and on loading one.
    timeout_seconds: float = Field(default=3600, gt=0, le=30 * 24 * 3600)
    model_memory_mb: PositiveInt | None = None
    challenger_load_seconds: PositiveInt = 300

    def usable(self, slots: int) -> int:
        return min(slots, self.max_tasks or slots)
