"""The file that a Databricks task runs. It is uploaded on its own, and fetches the package."""

import logging
import shutil
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any
from uuid import uuid4

import dagster_pipes as pipes


def main() -> None:
    with pipes.open_dagster_pipes(
        params_loader=pipes.PipesCliArgsParamsLoader(),
        context_loader=pipes.PipesUnityCatalogVolumesContextLoader(),
        message_writer=pipes.PipesUnityCatalogVolumesMessageWriter(interval=2),
    ) as context:
        log = logging.getLogger("inference_assets")
        log.setLevel(logging.INFO)
        log.handlers = list(context.log.handlers)
        try:
            context.report_custom_message({"report": _serve(dict(context.extras))})
            return
        except Exception as error:
            failure, kind = error, type(error)
            context.log.debug(traceback.format_exc())
            details = {"module": kind.__module__, "type": kind.__name__, "message": _brief(error)}
            context.report_custom_message({"failure": details})
    raise failure  # once the messages are written, so that Databricks shows a failure too


def _serve(order: dict[str, Any]) -> dict[str, Any]:
    # A cluster that outlives its jobs keeps each file that was added, and wants a new name for it.
    code = Path(tempfile.gettempdir(), f"inference-assets-{uuid4().hex}.zip")
    shutil.copyfile(order["code"], code)
    sys.path.insert(0, str(code))
    from inference_assets.compute.remote import serve

    with tempfile.TemporaryDirectory(prefix="inference-", ignore_cleanup_errors=True) as scratch:
        return serve(order, code, Path(scratch))


def _brief(error: Exception) -> str:
    """Without the JVM's stack, and with the end of a worker's, where its cause is."""
    lines = [line for line in str(error).splitlines() if not line.startswith(("\tat ", "\t..."))]
    text = "\n".join(lines).strip()
    return text if len(text) <= 4000 else f"{text[:2000]}\n…\n{text[-2000:]}"


if __name__ == "__main__":
    main()
