"""The `diagnose` command."""

from inference_assets.advice.reports.diagnosis import Diagnosis
from inference_assets.cli.planning import ask
from inference_assets.cli.printing import console
from inference_assets.steps.messages import DiagnoseRequest

_RATES = {
    "input": "input: reading, decoding and the way to Python",
    "model": "model: the members alone",
    "output": "output: staging and publishing",
    "ensemble": "the ensemble, through the scoring path",
    "trivial_model": "a trivial model, through the same path",
}


def make_diagnosis(request: DiagnoseRequest) -> Diagnosis:
    return Diagnosis.model_validate(ask(request))


def print_diagnosis(found: Diagnosis) -> None:
    if found.bottleneck:
        _print_timings(found)
    if not found.findings:
        console.print("\nNone of the known faults was found.", style="bold")
    for finding in found.findings:
        state = " (a run works around it)" if finding.mended else ""
        console.print(f"\n{finding.fault}{state}", style="bold")
        console.print(f"  {finding.message}")
        console.print(f"  {'This line is in force' if finding.mended else 'Set'}:  {finding.fix}")


def _print_timings(found: Diagnosis) -> None:
    console.print(f"The bottleneck of {found.product} is the {found.bottleneck}.", style="bold")
    console.print(
        f"Rows a second, on {found.sample_rows:,} of its {found.rows:,} rows and "
        f"{found.slots:,} task slots:"
    )
    for part, rate in found.rows_per_second.items():
        console.print(f"{_rate(rate)}  {_RATES[part]}")
    if found.gpu_utilization is not None:
        console.print(f"The GPU was busy {found.gpu_utilization:.0%} of the time.")
    if found.trials:
        console.print("\nThe ensemble, writing nothing; ignore a gap under a fifth:", style="bold")
    for trial in found.trials:
        console.print(f"{_rate(trial.rows_per_second)}  {trial.setting}")
    if found.members:
        console.print("\nThe most expensive members:", style="bold")
    for member in found.members:
        console.print(f"{member.share:>13.0%}  {member.model} ({member.engine})")


def _rate(rate: float) -> str:
    return f"{rate:>13,.{0 if rate >= 100 else 1}f}"
