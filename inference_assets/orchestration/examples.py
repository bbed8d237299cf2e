"""Hand the checks' examples to the terminal, past Dagster's history, which must hold no key."""

from collections.abc import Iterator
from contextlib import contextmanager

from inference_assets.steps.checks import CHALLENGERS_SCORED
from inference_assets.steps.messages import Check

# By the asset's name and the check's.
Examples = dict[tuple[str, str], list[str]]

_collecting: list[Examples] = []


@contextmanager
def collected_examples() -> Iterator[Examples]:
    """Gather the examples of the checks that fail in this process meanwhile."""
    examples: Examples = {}
    _collecting.append(examples)
    try:
        yield examples
    finally:
        _collecting.pop()


def offer_examples(asset: str, check: Check) -> None:
    # No table has a challenger's rejected rows, so their examples are shown even if it passes.
    is_wanted = not check.passed or check.name == CHALLENGERS_SCORED
    if _collecting and check.examples and is_wanted:
        _collecting[-1][asset, check.name] = check.examples
