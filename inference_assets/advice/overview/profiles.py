"""Read a few of the profiles in `attempts`, and parse each only as far as it is needed.

A year of 40 products has 14,600 profiles, each of some kilobytes, which are mostly the inputs'.
"""

import datetime as dt
from collections.abc import Collection

from pydantic import BaseModel

from inference_assets.lake.small_table import Filter, SmallTable
from inference_assets.lake.storage import Storage
from inference_assets.steps.attempts import FORMAT_VERSION
from inference_assets.steps.gate.profile import Profile
from inference_assets.steps.status import DateStatus

_COLUMNS = ["run_date", "product", "state", "recorded_at", "profile", "format_version"]


class PredictionsProfile(BaseModel):
    """The fields of a `Profile` that describe the predictions."""

    percentiles: list[float] = []
    parts: dict[str, list[float]] = {}
    label_shares: dict[str, dict[str, float]] = {}
    means: dict[str, float] = {}
    errors: dict[str, float] = {}

    @property
    def numbers(self) -> dict[str, list[float]]:
        """Give the percentiles of each number in the prediction that is not a class, by path."""
        every = {"": self.percentiles, **self.parts}
        return {path: own for path, own in every.items() if own and path not in self.label_shares}


class Profiles:
    def __init__(self, storage: Storage, dates: Collection[dt.date]) -> None:
        """Read every product's last published and last blocked profile of these dates."""
        filters: list[Filter] = [("run_date", "in", sorted(dates))]
        rows = SmallTable(storage.attempts, FORMAT_VERSION).read(filters, _COLUMNS) if dates else []
        self._texts: dict[tuple[str, dt.date, str], str | None] = {
            (row["product"], row["run_date"], row["state"]): row["profile"]
            for row in sorted(rows, key=lambda row: row["recorded_at"])
        }

    def of_predictions(self, status: DateStatus) -> PredictionsProfile:
        """A date that readers do not have gets an empty one."""
        text = self._texts.get((status.product, status.date, "published"))
        return PredictionsProfile.model_validate_json(
            text if text and status.has_predictions else "{}"
        )

    def whole(self, status: DateStatus, state: str = "published") -> Profile | None:
        """A date has none if it has no rows, or if it was blocked before it was scored."""
        text = self._texts.get((status.product, status.date, state))
        return Profile.model_validate_json(text) if text else None
