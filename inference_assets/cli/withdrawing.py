"""The `withdraw` command."""

from inference_assets.cli.printing import console
from inference_assets.compute.deployment import serve_alone
from inference_assets.errors import DataError, some_of
from inference_assets.orchestration.history import open_history
from inference_assets.orchestration.withdrawn import show_as_withdrawn
from inference_assets.steps.messages import WithdrawRequest


def withdraw_date(request: WithdrawRequest) -> None:
    date, rows = request.date, serve_alone(request).result
    if not rows:
        raise DataError(
            f"{date} has no predictions of {some_of(request.products)}, so there is nothing to "
            "withdraw. `inference-assets status` shows what is published."
        )
    verb = "were withdrawn" if request.deletes else "would be withdrawn"
    for product, count in rows.items():
        outcome = f"{count:,} predictions {verb}" if count else "it was withdrawn before"
        console.print(f"{product} on {date}: {outcome}.")
    if not request.deletes:
        console.print("Nothing was changed. To do it, add --yes.")
        return
    with open_history(request.config) as instance:
        show_as_withdrawn(instance, request.config, date, list(rows))
    console.print(
        "A run publishes the date again once its rows or its models have changed. To publish the "
        "same predictions again, or only some of them, use `run --force`."
    )
