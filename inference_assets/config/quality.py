"""The `quality` section: what stops a date from being published, and what only warns."""

from collections.abc import Collection, Iterable
from typing import Annotated, Literal, Self

from pydantic import Field

from inference_assets.config.section import Names, Section, Text
from inference_assets.errors import did_you_mean, some_of

Level = Literal["block", "warn", "off"]
Share = Annotated[float, Field(ge=0, le=1)]
DateCount = Annotated[int, Field(ge=1, le=366)]

# These prove that no row is lost, so they always block and cannot be accepted.
FIXED_CHECKS = ("keys_accounted_for", "predictions_finite", "few_rows_rejected")
# Each of the others has this level, unless `quality.checks` gives it another.
DEFAULT_LEVELS: dict[str, Level] = {
    "inputs_present": "block",
    "rows_as_expected": "block",
    "inputs_stable": "block",
    "keys_unique": "block",
    "rows_scored_alike": "block",
    "predictions_stable": "warn",
    "null_rates_stable": "warn",
    "rows_have_a_product": "warn",
    "files_under_cap": "block",
    "tasks_balanced": "warn",
    "challengers_scored": "warn",
    "predictions_identical": "warn",
}


class ProductQuality(Section):
    """A product's own `quality`. What it leaves out is taken from the config's."""

    max_rejected_share: Share | None = None
    max_prediction_shift: Share | None = None
    max_null_rate_shift: Share | None = None
    baseline_dates: DateCount | None = None
    checks: dict[Text, Level] = {}
    segments: Names | None = None


class Quality(Section):
    max_rejected_share: Share = 0.001
    max_prediction_shift: Share = 0.2
    max_null_rate_shift: Share = 0.1
    baseline_dates: DateCount = 28
    checks: dict[Text, Level] = {}
    # The columns by whose values an evaluation is also broken down.
    segments: Names = ()
    experiment: Text | None = None

    def most_rejected(self, rows: int) -> int:
        """Never all of them, since publishing no rows would delete the date."""
        return max(0, min(rows - 1, int(rows * self.max_rejected_share + 1e-9)))

    def overridden_by(self, own: ProductQuality) -> Self:
        given = own.model_dump(exclude_none=True)
        return self.model_copy(update=given | {"checks": self.checks | own.checks})


def why_not_adjustable(names: Iterable[str], own_checks: Collection[str]) -> str | None:
    """Explain the first name that `quality.checks` and `--accept` cannot take, if there is one."""
    known = [*DEFAULT_LEVELS, *own_checks]
    for name in names:
        if name in FIXED_CHECKS:
            is_rejects = name == "few_rows_rejected"
            remedy = "Raise quality.max_rejected_share instead." if is_rejects else "Remove it."
            return f"{name} proves that no row is lost, so it always blocks. {remedy}"
        if name not in known:
            remedy = did_you_mean(name, known) or f" Use {some_of(known, 20)}."
            return f"there is no check {name!r}.{remedy}"
    return None
