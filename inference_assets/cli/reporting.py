"""The `report` command."""

import datetime as dt
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from inference_assets.advice.overview.step import make_overview
from inference_assets.cli.printing import console
from inference_assets.cli.serving import serve_from_storage
from inference_assets.config.schema import Config
from inference_assets.errors import DataError
from inference_assets.lake.unfinished import unfinished_here
from inference_assets.steps.messages import OverviewRequest


def write_report(config: Config, dates: list[dt.date], output: Path) -> None:
    """The page replaces an earlier one at once, since a web server may be serving that."""
    about = {"date": dt.date.today(), "dates": dates, "unfinished": list(unfinished_here(config))}
    page = serve_from_storage(OverviewRequest(config=config, **about), make_overview).result["page"]
    draft = output.with_name(f".{uuid4().hex}.partial")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(page, encoding="utf-8")
        draft.replace(output)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise DataError(
            f"{output} cannot be written: {error.strerror}. Use another --output."
        ) from error
    console.print(f"The report is {output}")
