"""The verdicts that steps give on what they measured."""

from collections.abc import Mapping, Sequence

from inference_assets.config.conditions import Condition
from inference_assets.config.quality import Quality
from inference_assets.config.schema import Config
from inference_assets.errors import some_of
from inference_assets.lake.slices import Slice
from inference_assets.lake.tally import Tally
from inference_assets.models.pyfunc.probe import ROWS_SCORED_ALIKE, describe_batch_dependence
from inference_assets.models.unseen import INPUTS_STABLE as INPUTS_STABLE
from inference_assets.steps.messages import Check

CHALLENGERS_SCORED = "challengers_scored"
FEW_ROWS_REJECTED = "few_rows_rejected"
FILES_UNDER_CAP = "files_under_cap"
INPUTS_PRESENT = "inputs_present"
KEYS_ACCOUNTED_FOR = "keys_accounted_for"
KEYS_UNIQUE = "keys_unique"
NULL_RATES_STABLE = "null_rates_stable"
PREDICTIONS_FINITE = "predictions_finite"
PREDICTIONS_IDENTICAL = "predictions_identical"
PREDICTIONS_STABLE = "predictions_stable"
ROWS_AS_EXPECTED = "rows_as_expected"
ROWS_HAVE_A_PRODUCT = "rows_have_a_product"
TASKS_BALANCED = "tasks_balanced"


def keys_accounted_for(expected: Tally, found: Tally, remedy: str) -> Check:
    return Check(
        name=KEYS_ACCOUNTED_FOR,
        passed=found == expected,
        description=f"Each of the {expected.rows:,} input keys is there once."
        if found == expected
        else f"The keys of the {found.rows:,} rows differ from those of the feature table's "
        f"{expected.rows:,}. {remedy}",
        metadata={
            "input_rows": expected.rows,
            "output_rows": found.rows,
            "input_checksum": str(expected.checksum),
            "output_checksum": str(found.checksum),
        },
    )


def keys_unique(repeated_rows: int, product: str | None, examples: Sequence[str] = ()) -> Check:
    """Without a product it is about the whole date, and leaves the blocking to each product's."""
    where = f"of {product!r}" if product else "of the source"
    return Check(
        name=KEYS_UNIQUE,
        passed=not repeated_rows,
        blocking=product is not None,
        is_minor=product is None,
        description=f"{repeated_rows:,} of the rows {where} repeat the key of another row. "
        "Remove the repeats from the source, or add a column to features.key."
        if repeated_rows
        else "No key repeats within a slice.",
        metadata={"repeated_rows": repeated_rows},
        examples=list(examples),
    )


def rows_have_a_product(rows: Mapping[Slice, int], config: Config) -> Check:
    strays: dict[str | None, int] = {}
    for each, count in rows.items():
        if config.features.product_column and each.product not in config.products:
            strays[each.product] = strays.get(each.product, 0) + count
    findings = []
    if named := {name: count for name, count in strays.items() if name is not None}:
        findings.append(
            f"{sum(named.values()):,} rows are not scored, because their product is not "
            f"configured: {some_of(sorted(named, key=lambda name: -named[name]))}. "
            "Add it under `products`, or leave its rows out of the source."
        )
    if None in strays:
        findings.append(
            f"{strays[None]:,} rows are not scored, because their "
            f"{config.features.product_column!r} is null. Fill it in the source, or leave them out."
        )
    return Check(
        name=ROWS_HAVE_A_PRODUCT,
        passed=not strays,
        description=" ".join(findings) or "Every row belongs to a configured product.",
        metadata={"unconfigured_rows": sum(strays.values())},
    )


def predictions_finite(count: int) -> Check:
    return Check(
        name=PREDICTIONS_FINITE,
        passed=not count,
        description=f"{count:,} predictions are NaN or infinite, or lack some of their curve or "
        "their `prediction_std`. Score again with --force."
        if count
        else "No prediction is NaN or infinite.",
        metadata={"non_finite_rows": count},
    )


def rows_scored_alike(members: Sequence[str]) -> Check:
    return Check(
        name=ROWS_SCORED_ALIKE,
        passed=not members,
        description=describe_batch_dependence(members)
        if members
        else "No member's answers changed with the order or grouping of the rows.",
        metadata={"members": list(members)} if members else {},
    )


def few_rows_rejected(
    rejected: int, rows: int, reasons: Sequence[str], quality: Quality, location: str
) -> Check:
    """`location` is the table that has the rows. A reason can quote a row, so it is an example."""
    passed = rejected <= quality.most_rejected(rows)
    description = f"{rejected:,} of {rows:,} rows were rejected."
    if not passed:
        remedy = "Mend the rows or the members"
        if rejected < rows:
            remedy += f", or raise quality.max_rejected_share from {quality.max_rejected_share:g}"
        description += f" The column `reason` of {location} says why. {remedy}."
    return Check(
        name=FEW_ROWS_REJECTED,
        passed=passed,
        description=description,
        metadata={"rejected_rows": rejected, "rejected_share": rejected / max(rows, 1)},
        examples=list(reasons),
    )


def own_check(
    name: str, condition: Condition, rows: int, example: str | None, location: str
) -> Check:
    """`location` is the table that has the rows. An aggregate fails for all of them or none."""
    failing = "The scored rows fail" if condition.aggregate else f"{rows:,} rows fail"
    return Check(
        name=name,
        passed=not rows,
        blocking=condition.blocking,
        description=f"{failing} {name}: {condition.text}. They are in {location}. Mend the rows or "
        "the members, or change the check."
        if rows
        else f"The predictions have: {condition.text}",
        metadata={"failing_rows": rows},
        examples=[example] if example else [],
    )


def challengers_scored(problems: Sequence[str], reasons: Sequence[str] = ()) -> Check:
    return Check(
        name=CHALLENGERS_SCORED,
        passed=not problems,
        description=" ".join(problems) or "Every challenger was scored.",
        examples=list(reasons),
    )


def predictions_identical(differing: Sequence[str]) -> Check:
    return Check(
        name=PREDICTIONS_IDENTICAL,
        passed=not differing,
        description=f"The scenarios' predictions differ for {some_of(differing)}. Look for a "
        "member that is random, or whose result for a row depends on the rest of its batch."
        if differing
        else "Every scenario gave every key the same prediction.",
    )
