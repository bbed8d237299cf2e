"""Apply a person's choices to the checks' verdicts: `quality.checks` and `--accept`."""

from collections.abc import Collection, Iterable, Mapping

from inference_assets.config.quality import FIXED_CHECKS, Level
from inference_assets.steps.messages import Check


def graded(
    checks: Iterable[Check], levels: Mapping[str, Level], accepted: Collection[str] = ()
) -> list[Check]:
    """A check comes with its default level, and leaves saying whether it stops this run."""
    return [_graded(check, levels.get(check.name), check.name in accepted) for check in checks]


def would_block(checks: Iterable[Check], levels: Mapping[str, Level]) -> set[str]:
    return {check.name for check in graded(checks, levels) if check.blocking and not check.passed}


def _graded(check: Check, level: Level | None, is_accepted: bool) -> Check:
    if check.name in FIXED_CHECKS:
        return check
    if level == "off":
        description = "It is switched off in quality.checks."
        return Check(name=check.name, passed=True, blocking=False, description=description)
    blocks = (level == "block" if level else check.blocking) and not check.is_minor
    if check.passed or not blocks:
        return check.model_copy(update={"blocking": blocks})
    advice = f"If the rows are right as they are, use --accept {check.name}."
    description = f"{check.description} {f'{check.name} was accepted.' if is_accepted else advice}"
    return check.model_copy(update={"blocking": not is_accepted, "description": description})
