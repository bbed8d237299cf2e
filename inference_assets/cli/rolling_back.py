"""The `rollback` command."""

import datetime as dt
from collections.abc import Sequence

from inference_assets.cli.outcomes import ExitCode, Outcome, exit_code_of
from inference_assets.cli.printing import console
from inference_assets.cli.running import Runner
from inference_assets.cli.summary import outcomes_of, print_summary
from inference_assets.compute.deployment import serve_alone
from inference_assets.config.schema import Config
from inference_assets.orchestration.ensembles import ensemble_name
from inference_assets.orchestration.features import FEATURES
from inference_assets.orchestration.graph import needed_for
from inference_assets.steps.messages import RollbackRequest

_CHANGES_SHOWN = 10


def roll_back(
    config: Config, dates: Sequence[dt.date], product: str, ensemble: str | None
) -> ExitCode:
    about = {"date": dates[-1], "product": product, "dates": dates, "ensemble": ensemble}
    chosen = serve_alone(RollbackRequest(config=config, **about)).result
    pinning, outcomes = ensemble_name(config, product), list[Outcome]()
    with Runner(config) as runner:
        for date in dates:
            if (own := chosen.get(str(date))) is None:
                console.print(f"{date} was never run, and is left out.")
                continue
            _print_choice(date, own)
            assets = needed_for(config, [product])
            if own["is_landed"]:  # It is scored as it is, since its files may have left the source.
                assets.remove(FEATURES)
            settings, tags = {pinning: {"roll_back_to": own["to"]}}, {"rollback": own["to"]}
            result = runner.materialize(assets, date, settings, tags)
            print_summary(config, date, [product], result)
            outcomes += outcomes_of(config, date, [product], result)
    code = exit_code_of(outcomes)
    console.print(
        "\nLater runs of these dates keep those versions, until --refresh-models or a change of "
        "the members. New dates still follow the alias, so move it in the registry too."
        if code == ExitCode.DONE
        else "\nA date that failed keeps its published predictions. Mend it, and roll back again. "
        "If a check blocked it, use `run`, which reads the source again and keeps these versions."
    )
    return code


def _print_choice(date: dt.date, choice: dict) -> None:
    if choice["from"] == choice["to"]:
        console.print(f"{date} stays with {choice['to']}. To go further back, use --ensemble.")
        return
    console.print(f"{date} goes back from ensemble {choice['from']} to {choice['to']}:")
    for name, was, now in choice["changes"][:_CHANGES_SHOWN]:
        console.print(f"  {name}: from version {was} to {now}")
    if more := len(choice["changes"][_CHANGES_SHOWN:]):
        console.print(f"  and {more:,} more")
