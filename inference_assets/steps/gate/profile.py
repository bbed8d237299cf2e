"""Sum up a date's inputs and predictions, in figures that later dates can be compared with.

Profiles are stored for good. So they hold no key, and no value that only a few rows share: counts,
rounded percentiles and common labels only. One person can have many rows, so an erasure raises the
number of rows that must share a value.
"""

import datetime as dt
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from inference_assets.config.column_names import ColumnNames
from inference_assets.models.unseen import UnseenLabels
from inference_assets.scoring.input_sample import joined_sample
from inference_assets.steps.predictions.audit import Audit

# A value is stored as it is only if so many rows share it.
_COMMON_ROWS = 10
_FEWEST_FOR_PERCENTILES = 30
_FEWEST_PERCENTILES, _MOST_PERCENTILES, _VALUES_A_PERCENTILE = 10, 50, 20
_MOST_LABELS = 30


class InputProfile(BaseModel):
    """One input's values in the sample, without its nulls. A new field needs a default."""

    values: int
    distinct: int
    commonest_share: float
    # Numbers have these. The magnitude is the typical size of those that are not zero.
    percentiles: list[float] = []
    magnitude: float | None = None
    is_whole: bool = False
    # Text has each label's share instead, and the most that a label which is left out can have.
    labels: dict[str, float] | None = None
    unlisted_share: float = 0.0

    def with_common_labels(self, common_rows: int = _COMMON_ROWS) -> Self:
        if not self.labels:
            return self
        ranked = Counter(self.labels).most_common()
        common = [pair for pair in ranked if round(pair[1] * self.values) >= common_rows]
        kept = {label: round(share, 4) for label, share in common[:_MOST_LABELS]}
        unlisted = ranked[len(kept)][1] if len(ranked) > len(kept) else self.unlisted_share
        return self.model_copy(update={"labels": kept, "unlisted_share": round(unlisted, 4)})

    def anonymous(self, common_rows: int) -> Self:
        percentiles = self.percentiles  # They were rounded for the usual number as they were made.
        if common_rows > _COMMON_ROWS:
            percentiles = _rounded(percentiles, self.values, common_rows)
        return self.with_common_labels(common_rows).model_copy(update={"percentiles": percentiles})


class Profile(BaseModel):
    """Stored in `attempts`. A new field needs a default."""

    rows: int
    # Empty unless the predictions are numbers.
    percentiles: list[float]
    # For each input, the share of rows with a null or NaN.
    null_rates: dict[str, float]
    # Against the label, if there is one.
    errors: dict[str, float] = {}
    # By path in the prediction: a number's percentiles, and the shares of the commonest labels.
    parts: dict[str, list[float]] = {}
    label_shares: dict[str, dict[str, float]] = {}
    # The mean of each number over all the rows. A prediction that is one number has the path "".
    means: dict[str, float] = {}
    inputs: dict[str, InputProfile] = {}
    # For each input, the share of rows with a label that a member was not trained on.
    unseen_rates: dict[str, float] = {}
    # These two are never stored. An input is quotable if its example is common, and is no key.
    unseen: UnseenLabels = Field(default_factory=UnseenLabels, exclude=True)
    quotable: list[str] = Field(default=[], exclude=True)

    def without_values_of(self, rows: int) -> Self:
        """Take out of a stored profile whatever a person with this many rows may alone have had."""
        return self if rows < _COMMON_ROWS else self.anonymous(rows + 1)

    def anonymous(self, common_rows: int = _COMMON_ROWS) -> Self:
        """Give the form that may be stored, with no value that fewer rows than this share."""

        def common(shares: dict[str, float]) -> dict[str, float]:
            pairs = shares.items()
            return {label: each for label, each in pairs if round(each * self.rows) >= common_rows}

        changes = {
            "percentiles": _rounded(self.percentiles, self.rows, common_rows),
            "parts": {
                path: _rounded(each, self.rows, common_rows) for path, each in self.parts.items()
            },
            "means": self.means if self.rows >= common_rows else {},
            "inputs": {name: each.anonymous(common_rows) for name, each in self.inputs.items()},
            "label_shares": {path: common(each) for path, each in self.label_shares.items()},
            "unseen": UnseenLabels(),
            "quotable": [],
        }
        return self.model_copy(update=changes)


class Published(NamedTuple):
    """A date of the baseline."""

    date: dt.date
    rows: int
    # A date without rows has none.
    profile: Profile | None
    accepted: Collection[str] = ()
    # The rows of each of the other products.
    other_rows: Mapping[str, int] = {}


def profile_of(audited: Audit, key: Sequence[str], taken_as_text: Collection[str]) -> Profile:
    """`taken_as_text` names the inputs whose digits are labels to the models."""
    missing, unseen = Counter[str](), UnseenLabels.total(t.unseen_labels for t in audited.tasks)
    for task in audited.tasks:
        missing.update(task.missing)
    sample, inputs = joined_sample(audited.input_samples), {}
    for name, values in zip(sample.column_names, sample.columns, strict=True):
        found = profile_input(values, name in taken_as_text)
        if found and name not in key:
            inputs[name] = found
        elif found and len(key) > 1 and not found.labels:
            # Such a number is often a feature too, such as a candidate price. It keeps two digits.
            coarse = [float(f"{value:.2g}") for value in found.percentiles]
            inputs[name] = found.model_copy(update={"percentiles": coarse})
    common = [name for name, (_, rows) in unseen.examples.items() if rows >= _COMMON_ROWS]
    return Profile(
        rows=audited.scored,
        percentiles=audited.percentiles.get("", []),
        parts={path: each for path, each in audited.percentiles.items() if path},
        label_shares=audited.label_shares,
        # With all its digits, a mean and the other rows would give an erased row's value away.
        means={path: float(f"{mean:.4g}") for path, mean in audited.means.items()},
        null_rates={name: count / audited.keys.rows for name, count in missing.items()},
        unseen_rates={name: unseen.share(name) for name in unseen.counts},
        unseen=unseen,
        quotable=[name for name in common if name not in ColumnNames(key)],
        inputs=inputs,
        errors=audited.errors,
    )


def profile_input(values: pa.ChunkedArray, is_taken_as_text: bool = False) -> InputProfile | None:
    """The result is None if every value is null."""
    values = values.drop_null()
    if not is_taken_as_text:
        with suppress(pa.ArrowInvalid):  # It is text, and not the spelling of numbers.
            return _profile_numbers(values.cast(pa.float64(), safe=False).to_numpy())
    if not (counts := Counter(values.cast(pa.string()).to_pylist())):
        return None
    return InputProfile(
        values=len(values),
        distinct=len(counts),
        commonest_share=round(max(counts.values()) / len(values), 4),
        labels={label: count / len(values) for label, count in counts.items()},
    )


def _profile_numbers(numbers: np.ndarray) -> InputProfile | None:
    if not (size := len(numbers := np.sort(numbers[np.isfinite(numbers)]))):
        return None
    counts = np.diff(np.flatnonzero(np.diff(numbers, prepend=-np.inf, append=np.inf)))
    steps = min(max(size // _VALUES_A_PERCENTILE, _FEWEST_PERCENTILES), _MOST_PERCENTILES)
    percentiles = numbers[((np.arange(steps) + 0.5) * size / steps).astype(int)]
    return InputProfile(
        values=size,
        distinct=len(counts),
        commonest_share=round(counts.max() / size, 4),
        percentiles=_rounded(percentiles.tolist(), size, _COMMON_ROWS),
        magnitude=_magnitude(numbers),
        is_whole=bool((numbers == numbers.round()).all()),
    )


def _magnitude(numbers: np.ndarray) -> float | None:
    """Take the geometric mean, without the smallest and largest tenth. A new unit scales it."""
    sizes = np.sort(np.abs(numbers[numbers != 0]))
    if len(sizes) < _COMMON_ROWS:
        return None
    tenth = len(sizes) // 10
    return float(f"{np.exp(np.log(sizes[tenth:-tenth]).mean()):.3g}")


def _rounded(percentiles: Sequence[float], rows: int, common_rows: int) -> list[float]:
    """Each percentile is one row's value, so round it to about a hundredth of their range.

    A value that many rows share is kept, since it must compare as equal on another date.
    """
    if rows < _FEWEST_FOR_PERCENTILES or not percentiles:
        return []
    width, repeats = percentiles[-1] - percentiles[0], Counter(percentiles)
    decimals = 2 - math.floor(math.log10(width)) if 0 < width < math.inf else 0
    return [
        float(f"{value:.7g}")
        if (repeats[value] - 1) * rows >= common_rows * len(percentiles)
        else round(value, decimals)
        for value in percentiles
    ]
