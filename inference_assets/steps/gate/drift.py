"""The checks `predictions_stable` and `null_rates_stable`, which only warn by default."""

from collections import Counter
from collections.abc import Iterator, Mapping
from statistics import median

from inference_assets.errors import some_of
from inference_assets.steps.checks import NULL_RATES_STABLE, PREDICTIONS_STABLE
from inference_assets.steps.gate.distances import by_chance, percentile_gap
from inference_assets.steps.gate.inputs import Earlier
from inference_assets.steps.gate.moves import Move
from inference_assets.steps.gate.profile import Profile
from inference_assets.steps.messages import Check

_INPUTS_SHOWN = 3


def nothing_to_compare(name: str) -> Check:
    return Check(name=name, passed=True, description="There is nothing to compare.")


def predictions_stable(
    now: Profile, earlier: Earlier, limit: float, moves: Mapping[str, Move]
) -> Check:
    """Compare the predictions with the date of the baseline that is most like them."""
    worst = {day: max(_shifts(now, earlier[day]), default=None) for day in reversed(list(earlier))}
    if not (compared := {day: shift for day, shift in worst.items() if shift}):
        return nothing_to_compare(PREDICTIONS_STABLE)
    nearest = min(compared, key=lambda day: compared[day][0])
    shift, path, detail = compared[nearest]
    limit = max(limit, by_chance(now.rows, earlier[nearest].rows))
    subject = f"The distribution of prediction.{path}" if path else "The predictions' distribution"
    description = f"{subject} moved by {shift:.2f} since {nearest}, and {detail}."
    if shift > limit:
        names = sorted(moves, key=lambda name: -moves[name].distance)[:_INPUTS_SHOWN]
        description += f" The inputs that moved most: {some_of(names)}." if names else ""
        description += " Check the features and models, or raise quality.max_prediction_shift."
    return Check(
        name=PREDICTIONS_STABLE,
        passed=shift <= limit,
        description=description,
        metadata={"shift": shift, "limit": limit, "previous_date": str(nearest)},
    )


def _shifts(now: Profile, then: Profile) -> Iterator[tuple[float, str, str]]:
    """For each part of the prediction that both dates have: how far it moved, and in words."""
    labelled = now.label_shares.keys() & then.label_shares.keys()
    for path in (path for path in labelled if now.label_shares[path] and then.label_shares[path]):
        new, old = Counter(now.label_shares[path]), Counter(then.label_shares[path])
        shift, label = max((abs(new[label] - old[label]), label) for label in new | old)
        yield shift, path, f"the share of {label!r} from {old[label]:.0%} to {new[label]:.0%}"
    earlier = {"": then.percentiles, **then.parts}
    for path, after in {"": now.percentiles, **now.parts}.items():
        if after and (before := earlier.get(path)) and path not in labelled:
            medians = f"the median from {median(before):.4g} to {median(after):.4g}"
            yield percentile_gap(after, before), path, medians


def null_rates_stable(now: Profile, earlier: Earlier, limit: float) -> Check:
    """Compare each input's share of nulls with the nearest share that the baseline has for it."""
    if not earlier:
        return nothing_to_compare(NULL_RATES_STABLE)
    limit, nearest = max(limit, by_chance(now.rows, earlier[max(earlier)].rows)), {}
    for name, rate in now.null_rates.items():
        before = [then.null_rates[name] for then in earlier.values() if name in then.null_rates]
        if before:
            nearest[name] = min(before, key=lambda each: abs(each - rate))
    shifts = {name: abs(now.null_rates[name] - rate) for name, rate in nearest.items()}
    moved = sorted((name for name in shifts if shifts[name] > limit), key=lambda n: -shifts[n])
    shown = (
        f"{name!r} from {nearest[name]:.0%} to {now.null_rates[name]:.0%}" for name in moved[:5]
    )
    return Check(
        name=NULL_RATES_STABLE,
        passed=not moved,
        description=f"The share of nulls moved since {max(earlier)}: {', '.join(shown)}. Check "
        "the source, or raise quality.max_null_rate_shift."
        if moved
        else "No input's share of nulls has left its baseline.",
        metadata={
            "inputs_moved": len(moved),
            "largest_shift": max(shifts.values(), default=0.0),
            "previous_date": str(max(earlier)),
        },
    )
