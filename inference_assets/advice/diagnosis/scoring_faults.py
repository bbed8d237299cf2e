"""Look for what keeps a product's scoring slow: idle slots, a busy service, unpacked trees."""

from collections.abc import Sequence

from inference_assets.advice.reports.diagnosis import SPREAD, Finding, config_line
from inference_assets.config.schema import Config
from inference_assets.errors import some_of
from inference_assets.layouts.salt import MIN_ROWS_PER_FILE
from inference_assets.models.bundle.contents import Bundle
from inference_assets.scoring.costs import RowCosts
from inference_assets.scoring.records import TaskRecord
from inference_assets.scoring.spread import TaskLoad, fastest
from inference_assets.spark.layouts.scenarios import layout_of

_LOG_BARE = "Log one that docs/kernel.md lists as covered, alone or as a Pipeline's last step."


def few_tasks(loads: Sequence[TaskLoad], columns: int, config: Config, slots: int) -> list[Finding]:
    layout, working = config.layout, [load for load in loads if load.rows]
    if len(working) >= slots:
        return []
    pays = fastest(loads, slots, RowCosts(columns), layout.max_rows_per_file).spreads
    is_large = sum(load.rows for load in working) >= slots * MIN_ROWS_PER_FILE
    # The balanced salt makes no tiny files, and counts on spreading where few rows cost much.
    if not (pays and not layout.spread if layout_of(config).has_buckets else pays or is_large):
        return []
    balanced = config_line("layout", value={"scenario": "liquid_salted", "salt": "balanced"})
    return [
        Finding(
            fault="few_tasks",
            message=f"With `scenario: {layout.scenario}`, the rows fill {len(working):,} of "
            f"{slots:,} task slots.",
            fix=SPREAD if pays else balanced,
            mended=pays and layout.spread,
        )
    ]


def throttled(tasks: Sequence[TaskRecord], config: Config, product: str) -> list[Finding]:
    if not (retries := sum(task.retries for task in tasks)):
        return []
    share = sum(task.backoff_seconds for task in tasks) / sum(task.seconds for task in tasks)
    message = (
        f"A service refused {retries:,} calls from {len(tasks):,} tasks, which spent {share:.0%} "
        "of their time waiting for it."
    )
    return [refused(message, len(tasks), config, product)]


def refused(message: str, tasks: int, config: Config, product: str) -> Finding:
    scoring = config.products[product].scoring
    patience = {"retries": min(scoring.retries + 5, 100)}
    change = {"max_tasks": tasks // 2} if tasks > 1 else patience
    fix = config_line("products", product, "scoring", value=change)
    return Finding(fault="throttled_service", message=message, fix=fix)


def off_fast_path(bundle: Bundle) -> list[Finding]:
    by_reason: dict[str | None, list[str]] = {}
    for model, runner in zip(bundle.manifest.models, bundle.runners, strict=True):
        if runner.has_trees and runner.runs_on == "pyfunc":
            by_reason.setdefault(runner.reason, []).append(model.uri)
    return [
        Finding(
            fault="off_fast_path",
            message=f"{some_of(uris, 3)}: its trees run through pyfunc, and not on the kernel, "
            f"because {reason}. {_LOG_BARE}",
            # Not the list of members, which would replace the others.
            fix='model: "models:/THE_NEW_MODEL@champion"  # in that member',
        )
        for reason, uris in by_reason.items()
    ]
