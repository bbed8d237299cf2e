"""What a scheduler reads of a command: its exit code, and the JSON of `run`."""

import datetime as dt
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import Literal

from pydantic import BaseModel

from inference_assets.cli.printing import stdout_sent_to_stderr
from inference_assets.config.secrets import Secrets
from inference_assets.errors import InferenceError, first_line

# From the best to the worst.
State = Literal["published", "withdrawn", "blocked", "failed"]


class ExitCode(IntEnum):
    """Typer uses 2 for a wrong command line, and a signal gives 128 plus its number."""

    DONE = 0
    FAILED = 1
    SOME_ROWS_REJECTED = 3
    BLOCKED = 4


class Outcome(BaseModel):
    """What a run did with one date and product. The names are those of `status --json`."""

    # Both are None for an error that stopped the whole command.
    date: dt.date | None = None
    product: str | None = None
    state: State
    # These three describe what was published, and are otherwise None.
    rows: int | None = None
    rejected_rows: int | None = None
    ensemble_id: str | None = None
    failed_checks: list[str] = []
    # Those of them that did more than warn.
    blocking_checks: list[str] = []
    error: str | None = None
    # A product may be published although its challengers were blocked, or failed.
    exit_code: ExitCode


def exit_code_of(outcomes: Sequence[Outcome]) -> ExitCode:
    """A failure wins over a block, since trying again may help it."""
    codes = {outcome.exit_code for outcome in outcomes}
    return ExitCode.FAILED if ExitCode.FAILED in codes else max(codes, default=ExitCode.DONE)


@contextmanager
def printed_as_json(outcomes: list[Outcome]) -> Iterator[None]:
    """Print the outcomes that the list has at the end, however the command ends."""
    try:
        with stdout_sent_to_stderr():
            yield
    except Exception as error:
        message = str(error) if isinstance(error, InferenceError) else first_line(error)
        masked = Secrets.of().mask(message)
        outcomes.append(Outcome(state="failed", error=masked, exit_code=ExitCode.FAILED))
        raise
    finally:
        print(json.dumps([each.model_dump(mode="json") for each in outcomes], indent=2))
