"""The `doctor` command."""

import datetime as dt
from collections.abc import Iterator
from tempfile import TemporaryDirectory

from inference_assets.advice.doctor.findings import Finding, finding, has_failed
from inference_assets.cli.printing import console
from inference_assets.compute.deployment import serve_alone
from inference_assets.config.java import require_java
from inference_assets.config.schema import Config
from inference_assets.errors import InferenceError
from inference_assets.steps.messages import DoctorRequest

_STYLES = {"warning": "yellow", "FAILED": "red"}


def run_doctor(config: Config, is_live: bool) -> bool:
    """Whether nothing failed."""
    found = []
    # Downloads, locks and Spark's log go with the folder.
    with TemporaryDirectory(prefix="inference-doctor-", ignore_cleanup_errors=True) as state:
        for each in _findings(config.model_copy(update={"state_dir": state}), is_live):
            found.append(each)
            line = f"{each.state:<8} {each.name}: {' '.join(each.message.split())}"
            console.print(line, style=_STYLES.get(each.state))
    return not has_failed(found)


def _findings(config: Config, is_live: bool) -> Iterator[Finding]:
    today, compute = dt.datetime.now(dt.UTC).date(), config.compute
    try:
        if compute.kind == "databricks":
            from inference_assets.compute.databricks.doctor import workspace_findings

            yield from workspace_findings(config, today, is_live)
            return
        if config.engine == "spark" and not getattr(compute, "remote", None):
            yield (java := finding("java", lambda: require_java().splitlines()[0]))
            if has_failed([java]):
                return
        report = serve_alone(DoctorRequest(config=config, date=today))
        yield Finding(name="compute", state="ok", message=f"{config.engine.title()} started.")
        yield from map(Finding.model_validate, report.result["findings"])
    except InferenceError as error:
        yield Finding(name="compute", state="FAILED", message=str(error))
