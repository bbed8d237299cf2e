"""Forecast a whole command from its rehearsals, and from earlier dates where there are some.

The first rehearsal pays for all that is done once, such as the JVM's warm-up. Two more, of
different sizes and in the same warm process, differ only by what rows cost.
"""

import math
from dataclasses import dataclass
from statistics import median

from inference_assets.advice.forecast.earlier import ScoredDate
from inference_assets.advice.forecast.plan import Parts
from inference_assets.advice.forecast.rehearsal import Preparation
from inference_assets.config.schema import Config

# The first rehearsal stays within each of these, for each core.
ROWS_A_CORE, _BYTES_A_CORE, _ROWS_TIMES_MODELS_A_CORE = 250_000, 80 * 2**20, 20_000_000
# A product that is not wholly on the kernel is rehearsed once, on this many rows.
_FEW_ROWS = 16
# The largest rehearsal has about this share of the date, within these multiples of the first.
# A JVM still gets quicker from one rehearsal to the next, which more rows have to outweigh.
_LARGEST_SHARE, _GROWTH = 0.3, {"arrow": (2, 4), "spark": (4, 6)}
# An earlier date says little about one that is more than this many times as large.
_MOST_GROWTH = 10


@dataclass(frozen=True)
class Rehearsed:
    """One rehearsal."""

    sample_rows: int
    # The rows of each product that it scored.
    scored_rows: dict[str, int]
    seconds: Parts


def sample_sizes(
    config: Config, prepared: Preparation, bytes_per_row: float
) -> list[dict[str, int]]:
    """Give each product's rows in each rehearsal. A small date needs only the first."""
    rows, value_of = prepared.rows, config.product_value
    count = sum({value_of(product): rows[product] for product in rows}.values())
    rehearsed = (each for each in prepared.ensembles if each.is_rehearsed)
    calls = sum(each.models * (1 + each.curve_length) * rows[each.product] for each in rehearsed)
    by_models = _ROWS_TIMES_MODELS_A_CORE * count / max(calls, 1)
    share = prepared.cores * min(ROWS_A_CORE, _BYTES_A_CORE / bytes_per_row, by_models) / count

    def sized(share: float) -> dict[str, int]:
        return {product: math.ceil(rows[product] * share) for product in rows}

    # Rehearsing all the rows is exact, and up to this size it is quicker than two more rehearsals.
    is_small = share >= 0.5
    first, share = (sized(1), max(share, 1)) if is_small else (sized(share), share)
    few = {value_of(each.product) for each in prepared.champions if not each.is_rehearsed}
    first |= {p: min(first[p], _FEW_ROWS) for p in rows if value_of(p) in few}
    is_tiny = share >= 10  # The census of the rows that were left out then costs next to nothing.
    if is_tiny or (is_small and not few):
        return [first]
    least, most = _GROWTH[config.engine]
    # A date that has changed has a fixed cost, which one more row makes both later ones pay.
    small = {product: count + 1 for product, count in sized(share).items()}
    return [first, small, sized(share * min(most, max(least, _LARGEST_SHARE / share)))]


def telling_dates(prepared: Preparation, first: dict[str, int]) -> list[ScoredDate]:
    """Choose the earlier dates that tell more about scoring than a sample of `first` rows does."""
    fewest = max(2 * sum(first.values()), sum(prepared.rows.values()) / _MOST_GROWTH)
    return [each for each in prepared.earlier if each.rows >= fewest]


def forecast_parts(
    prepared: Preparation, rows: int, rehearsals: list[Rehearsed], first_scoring: ScoredDate
) -> Parts:
    """Add the cost of the date's other rows to the first rehearsal.

    `first_scoring` is that rehearsal as `attempts` recorded it, to compare earlier dates with.
    """
    first, small, large = rehearsals if len(rehearsals) > 1 else rehearsals * 3
    more_rows = large.sample_rows - small.sample_rows
    of_the_sample = _per_row(large.seconds.features - small.seconds.features, more_rows)
    features = max(of_the_sample, prepared.read_seconds)
    layout = _per_row(large.seconds.layout - small.seconds.layout, more_rows)
    if first.seconds.layout:  # Its write reads the source again, which is as much slower there.
        layout += features - of_the_sample
    left = {product: count - first.scored_rows[product] for product, count in prepared.rows.items()}
    unrehearsed = [each for each in prepared.ensembles if not each.is_rehearsed]
    if earlier := telling_dates(prepared, first.scored_rows):
        scoring = sum(left.values()) * median(
            _per_row(each.seconds - first_scoring.seconds, each.rows - first_scoring.rows)
            for each in earlier
        )
        unrehearsed = [each for each in unrehearsed if each.challenger]  # They have no attempts.
    else:
        scoring = _scoring_by_samples(prepared, left, rows - first.sample_rows, small, large)
    # Besides calling its models, such an ensemble's pass reads its rows, as the census does.
    scoring += sum(each.seconds + features * left[each.product] for each in unrehearsed)
    return Parts(
        start=first.seconds.start,
        features=first.seconds.features + features * (rows - first.sample_rows),
        layout=first.seconds.layout + layout * (rows - first.sample_rows),
        scoring=first.seconds.scoring + scoring,
    )


def _scoring_by_samples(
    prepared: Preparation, left: dict[str, int], unread: int, small: Rehearsed, large: Rehearsed
) -> float:
    """Forecast the seconds that the rehearsed products take for the rows that are `left`.

    Products may share rows, so the source has only `unread` more.
    """
    more_rows = sum(large.scored_rows.values()) - sum(small.scored_rows.values())
    per_row = _per_row(large.seconds.scoring - small.seconds.scoring, more_rows)
    rehearsed = (each for each in prepared.ensembles if each.is_rehearsed)
    in_models = sum(e.seconds * left[e.product] / prepared.rows[e.product] for e in rehearsed)
    rows = [left[product] for product in large.scored_rows]
    reads_a_copy = prepared.is_landed or large.seconds.layout
    reading = 0.0 if reads_a_copy else prepared.read_seconds * min(sum(rows), unread)
    # Whatever the rehearsals say, scoring takes as long as its models do, and as the source does.
    return max(per_row * sum(rows), in_models, reading)


def _per_row(more_seconds: float, more_rows: int) -> float:
    return max(0.0, more_seconds) / more_rows if more_rows else 0.0
