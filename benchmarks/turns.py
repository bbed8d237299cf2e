"""Time commands in turns, so that the machine's drift falls on all of them alike."""

from collections.abc import Callable
from statistics import median

from benchmarks.case import Case

Line = list[object]


def in_turns(case: Case, ways: dict[str, Callable[[], float]], turns: int) -> dict[str, float]:
    """The median seconds of each way, on a new date each turn."""
    for way in dict.fromkeys(ways.values()):
        way()
    times = [case.add_date() or {name: way() for name, way in ways.items()} for _ in range(turns)]
    return {name: median(each[name] for each in times) for name in ways}


def on_new_dates(cases: list[Case], run: Callable[[Case], float], turns: int) -> list[float]:
    """The median seconds of one command in each of several projects."""
    for case in cases:
        run(case)
    times = [[case.add_date() or run(case) for case in cases] for _ in range(turns)]
    return list(map(median, zip(*times, strict=True)))


def line(what: str, ours: float, other: str, theirs: float, target: float | None = None) -> Line:
    """`target` is the most that our time may be of the other's."""
    ratio = ours / theirs
    verdict = "" if target is None else f"{target:.3g}, {'met' if ratio <= target else 'missed'}"
    return [what, f"{ours:.1f}", other, f"{theirs:.1f}", f"{ratio:.2f}", verdict]
