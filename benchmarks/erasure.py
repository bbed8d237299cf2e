"""Whole commands: erasing 1,000 keys against erasing one, on each engine."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import hardware, workload
from benchmarks.case import Case
from benchmarks.project import print_table, registered_models

MANY_KEYS, TARGET = 1000, 2
CONFIGS = {"arrow": "arrow.yaml", "spark": "inference.yaml"}


def compare(folder: Path, engine: str, rows: int) -> list[object]:
    case = Case(folder / engine, rows, [registered_models(1)], warms_up=False)
    case.on_arrow() if engine == "arrow" else case.run()
    case.erase([0], CONFIGS[engine])  # The first erasure also makes the table that records them.
    one = case.erase([1], CONFIGS[engine])
    many = case.erase(range(2, rows, (rows - 2) // MANY_KEYS)[:MANY_KEYS], CONFIGS[engine])
    verdict = f"{TARGET}, {'met' if many / one <= TARGET else 'missed'}"
    return [engine.title(), f"{one:.1f}", f"{many:.1f}", f"{many / one:.2f}", verdict]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=CONFIGS, action="append")
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    workload.CACHE.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=workload.CACHE) as folder:
        found = [compare(Path(folder), name, arguments.rows) for name in arguments.only or CONFIGS]
    print_table(
        f"`prune --keys` on {arguments.rows:,} rows, on {hardware.describe()}",
        ["engine", "seconds for one key", f"for {MANY_KEYS:,}", "ratio", "at most"],
        found,
    )


if __name__ == "__main__":
    main()
