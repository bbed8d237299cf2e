"""What a run did, in a few lines."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, cast, get_args

import dagster as dg

from inference_assets.cli.outcomes import ExitCode, Outcome, State
from inference_assets.cli.printing import console, error_console, number_table, print_warning
from inference_assets.config.schema import Config
from inference_assets.config.secrets import Secrets
from inference_assets.orchestration.challengers import challengers_name
from inference_assets.orchestration.ensembles import ensemble_name
from inference_assets.orchestration.examples import Examples
from inference_assets.orchestration.features import layout_name
from inference_assets.orchestration.graph import needed_for
from inference_assets.orchestration.metadata import values_of
from inference_assets.orchestration.predictions import predictions_name
from inference_assets.orchestration.products import WITHDRAWN

RunResult = dg.ExecuteInProcessResult | dg.JobExecutionResult
_LABEL_METRIC = re.compile("(mae|rmse|bias|r2|accuracy|(log|pinball)_loss|auc|labels_below)(_.+)?")
# The headings of a run's table, each with its key in the predictions' metadata.
_COLUMNS = {
    "rows": "dagster/partition_row_count",
    "rejected": "rejected_rows",
    "models": "models",
    "on kernel": "models_on_kernel",
    "rows/s": "rows_per_second",
}


def materialized(result: RunResult) -> dict[str, dict[str, Any]]:
    """The metadata of each asset that the run materialized, by its name without a prefix."""
    made = [event.materialization for event in result.get_asset_materialization_events()]
    return {each.asset_key.path[-1]: values_of(each) for each in made}


def by_ensemble(metadata: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """From keys such as `next/mae`."""
    found: dict[str, dict[str, Any]] = {}
    for key, value in metadata.items():
        name, _, metric = key.partition("/")
        if metric and name != "dagster":
            found.setdefault(name, {})[metric] = value
    return found


def outcomes_of(
    config: Config, date: dt.date, products: Sequence[str], result: RunResult
) -> list[Outcome]:
    """Judge each product by the assets that it needs, so another's failure does not count."""
    assets, mask = materialized(result), Secrets.of(config).mask
    failed = [check for check in result.get_asset_check_evaluations() if not check.passed]
    blocking = [check for check in failed if check.severity == dg.AssetCheckSeverity.ERROR]
    blocked = {check.asset_key.to_python_identifier() for check in blocking}
    errors, withdrawn, outcomes = dict(_failures(result)), set(_withdrawn(result)), []
    # The run, or a step that the products share, can also fail without naming an asset.
    every_asset = set(map(config.scoped, needed_for(config, products)))
    for product in products:
        needed, name = needed_for(config, [product]), predictions_name(config, product)
        unrelated = every_asset - set(map(config.scoped, needed))
        own = {step: message for step, message in errors.items() if step not in unrelated}
        error, published = "\n".join(own.values()), assets.get(name, {})
        state: State
        if config.scoped(name) in withdrawn:
            state, code = "withdrawn", ExitCode.BLOCKED
        elif own and own.keys() <= blocked:
            state, code = "blocked", ExitCode.BLOCKED
        elif own or not published or not (result.success or errors):
            state, code = "failed", ExitCode.FAILED
        else:
            state, code = "published", ExitCode.DONE
        checks = [check for check in failed if check.asset_key.path[-1] == name]
        blockers = [check for check in blocking if check.asset_key.path[-1] in needed]
        outcome = Outcome(
            date=date,
            product=product,
            state="published" if published else state,
            rows=published.get(_COLUMNS["rows"]),
            rejected_rows=published.get("rejected_rows"),
            ensemble_id=published.get("ensemble_id"),
            failed_checks=list(dict.fromkeys(check.check_name for check in checks + blockers)),
            blocking_checks=list(dict.fromkeys(check.check_name for check in blockers)),
            error=mask(error) or None,
            exit_code=code,
        )
        outcomes.append(outcome)
    return outcomes


def print_range_summary(outcomes: Sequence[Outcome]) -> None:
    """Close a backfill with its totals, and with a line for whatever needs attention."""
    by_date: dict[dt.date | None, set[str]] = {}
    for outcome in outcomes:
        by_date.setdefault(outcome.date, set()).add(outcome.state)
    # A date counts as the worst of its products.
    order = get_args(State)
    counts = Counter(max(states, key=order.index) for states in by_date.values())
    totals = ", ".join(f"{counts[state]:,} {state}" for state in order if counts[state])
    span = f"{len(by_date):,} dates from {outcomes[0].date} to {outcomes[-1].date}"
    console.print(f"\n{span}: {totals}", style="bold")
    for outcome in outcomes:
        if outcome.state == "blocked":
            cause = ", ".join(outcome.blocking_checks)
        elif outcome.exit_code != ExitCode.DONE:
            cause = (outcome.error or "See its run above.").splitlines()[0]
        else:
            continue
        console.print(f"  {outcome.date} {outcome.product}: {outcome.state}: {cause}")


def print_summary(
    config: Config,
    date: dt.date,
    products: Sequence[str],
    result: RunResult,
    examples: Examples | None = None,
) -> None:
    assets = materialized(result)
    for product in products:
        for change in assets.get(ensemble_name(config, product), {}).get("version_changes", []):
            console.print(f"{product}: the model {change}")
    if "files" in (layout := assets.get(layout_name(config.layout.scenario), {})):
        console.print(
            f"\n{config.layout.scenario}: {layout['dagster/partition_row_count']:,} rows in "
            f"{layout['files']:,} file{'s' * (layout['files'] != 1)}, "
            f"the largest with {layout['largest_file_rows']:,}"
        )
    table = number_table("product", *_COLUMNS)
    table.add_column("outcome")
    for product in products:
        found = assets.get(predictions_name(config, product), {})
        cells = [f"{found[key]:,}" if key in found else "" for key in _COLUMNS.values()]
        table.add_row(product, *cells, found.get("outcome", "not published"))
    if any(predictions_name(config, product) in assets for product in products):
        console.print(table)
    for product in products:
        found = assets.get(predictions_name(config, product), {})
        if "reused_rows" in found:
            console.print(f"{product}: {_describe_reuse(found)}")
        if metrics := [f"{k} {v:.4g}" for k, v in found.items() if _LABEL_METRIC.fullmatch(k)]:
            label = config.for_product(product).features.label
            console.print(f"{product}, against {label}: {', '.join(metrics)}")
        for name, own in by_ensemble(assets.get(challengers_name(config, product), {})).items():
            gaps = [f"{k} {v:.4g}" for k, v in own.items() if "differen" in k]
            figures = ", ".join([f"{own['rows']:,} rows {own['outcome']}", *gaps])
            figures += f"; {_describe_reuse(own)}" if "reused_rows" in own else ""
            console.print(f"{product}, challenger {name}: {figures}")
    print_problems(result)
    for (step, check), rows in (examples or {}).items():
        error_console.print(f"Examples of {check} in {step}: {' '.join(rows)}")
    if result.success:
        checks = result.get_asset_check_evaluations()
        passed = sum(check.passed for check in checks)
        place = config.storage if isinstance(config.storage, str) else config.storage.name
        console.print(f"{date}: {passed} of {len(checks)} checks passed. The tables are in {place}")


def print_problems(result: RunResult) -> None:
    for name, metadata in materialized(result).items():
        for warning in metadata.get("warnings", []):
            print_warning(f"{name}: {warning}")
    for check in result.get_asset_check_evaluations():
        if not check.passed and check.severity == dg.AssetCheckSeverity.WARN:
            name = check.asset_key.to_user_string()
            print_warning(f"{name}: {check.check_name}: {check.description}")
    steps_by_message: dict[str, list[str]] = {}
    for step, message in _failures(result):
        steps_by_message.setdefault(message, []).append(step)
    for message, steps in steps_by_message.items():
        error_console.print(f"Error: {', '.join(steps)}: {message}", style="red")


def _describe_reuse(metadata: dict[str, Any]) -> str:
    return f"{metadata['reused_rows']:,} rows reused, {metadata['asked_rows']:,} asked"


def _withdrawn(result: RunResult) -> Iterator[str]:
    for event in result.get_step_failure_events():
        if (failure := event.step_failure_data.user_failure_data) and WITHDRAWN in failure.metadata:
            yield from cast(list[str], failure.metadata[WITHDRAWN].value)


def _failures(result: RunResult) -> Iterator[tuple[str, str]]:
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        if failure.user_failure_data and (by_asset := failure.user_failure_data.metadata):
            yield from ((key, str(by_asset[key].value)) for key in by_asset if key != WITHDRAWN)
        elif failure.user_failure_data and failure.user_failure_data.description:
            yield str(event.step_key), failure.user_failure_data.description
        elif failure.error:
            lines = (failure.error.cause or failure.error).message.strip().splitlines()
            cause = " ".join(line.strip() for line in lines[:2])[:500]
            yield str(event.step_key), f"{cause}\n`inference-assets dev` shows the whole log."
