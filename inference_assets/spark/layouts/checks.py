"""The verdicts on a layout's files."""

from collections.abc import Mapping, Sequence

from inference_assets.config.schema import Config
from inference_assets.lake.slices import DataFile, Slice
from inference_assets.layouts.salt import balanced_buckets
from inference_assets.layouts.scan import default_scan, rows_of, task_a_file
from inference_assets.spark.layouts.layout import Layout
from inference_assets.steps.checks import FILES_UNDER_CAP, TASKS_BALANCED
from inference_assets.steps.messages import Check

_TOLERATED_IMBALANCE = 1.25


def files_under_cap(files: Sequence[DataFile], layout: Layout) -> Check:
    cap, salted = layout.settings.max_rows_per_file, layout.cap_blocks
    largest = int(max((file.row_count for file in files), default=0))
    over = sum(file.row_count > cap for file in files)
    description = f"The largest of {len(files):,} files holds {largest:,} rows; the cap is {cap:,}."
    if over:
        rewrite = f"Materialize features_{layout.name} again, and let nothing else compact it."
        if layout.is_clustered:
            rewrite += " If the platform clusters as it writes, use partitioned_salted."
        description += f" {rewrite if salted else 'A salted scenario keeps the cap.'}"
    return Check(
        name=FILES_UNDER_CAP,
        passed=not over,
        blocking=salted,
        description=description,
        metadata={"largest_file_rows": largest, "files_over_cap": over, "cap": cap},
    )


def tasks_balanced(
    files: Sequence[DataFile],
    rows: Mapping[Slice, int],
    slots_of: Mapping[Slice, int],
    config: Config,
    layout: Layout,
) -> Check:
    """Compares each product's largest task with the rows it would get from an even split."""
    ratios = {}
    for name in config.products:
        product = config.product_value(name)
        if not (slices := [each for each in rows if each.product == product]):
            continue
        slots, cap = slots_of[slices[0]], layout.settings.max_rows_per_file
        read = [file for file in files if file.may_hold(product)]
        tasks = task_a_file(read) if layout.cap_blocks else default_scan(read, slots)
        counts = [rows[each] for each in slices]
        fair = max(sum(counts) / slots, *(n / balanced_buckets(n, slots, cap) for n in counts))
        ratios[name] = max((rows_of(task, product) for task in tasks), default=0) / fair
    worst = max(ratios, key=ratios.__getitem__, default=None)
    ratio = 0.0 if worst is None else ratios[worst]
    return Check(
        name=TASKS_BALANCED,
        passed=ratio <= _TOLERATED_IMBALANCE,
        description="No task would hold the other cores up."
        if ratio <= _TOLERATED_IMBALANCE
        else f"The largest task of {worst!r} has {ratio:.1f} times its share of the rows, so other "
        "cores would wait. Use a salted scenario with `salt: balanced` and `optimize: false`.",
        metadata={"largest_task_over_share": round(ratio, 3)},
    )
