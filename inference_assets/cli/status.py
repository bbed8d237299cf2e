"""The `status` command."""

import datetime as dt
from collections import Counter
from collections.abc import Sequence

from pydantic import TypeAdapter

from inference_assets.cli.printing import stdout_sent_to_stderr
from inference_assets.cli.serving import serve_from_storage
from inference_assets.config.schema import Config
from inference_assets.lake.unfinished import unfinished_here
from inference_assets.steps.messages import StatusRequest
from inference_assets.steps.status import DateStatus, report_states

_STATES = TypeAdapter(list[DateStatus])
_MODELS_SHOWN = 3


def show_status(config: Config, dates: list[dt.date], as_json: bool) -> bool:
    """Print the states, and tell whether every date that is due is published."""
    about = {"date": dt.date.today(), "dates": dates, "unfinished": list(unfinished_here(config))}
    with stdout_sent_to_stderr():
        report = serve_from_storage(StatusRequest(config=config, **about), report_states)
    states = _STATES.validate_python(report.result["states"])
    print(_STATES.dump_json(states, indent=2).decode() if as_json else _as_text(states))
    return not any(status.needs_attention for status in states)


def _as_text(states: Sequence[DateStatus]) -> str:
    """Align the lines here, since Rich takes seconds over a year of many products."""
    rows = [("date", "product", "state", "rows", "")]
    rows += [
        (str(s.date), s.product, s.state, "" if s.rows is None else f"{s.rows:,}", _remarks(s))
        for s in states
    ]
    name_width, rows_width = (max(len(row[column]) for row in rows) for column in (1, 3))
    lines = [
        f"{date:10}  {product:{name_width}}  {state:9}  {count:>{rows_width}}  {remarks}".rstrip()
        for date, product, state, count, remarks in rows
    ]
    late = Counter(status.state for status in states if status.needs_attention)
    counts = ", ".join(f"{count:,} {state}" for state, count in late.most_common())
    summary = f"Due, but not published: {counts}." if late else "All that is due is published."
    return "\n".join([*lines, "", summary])


def _remarks(status: DateStatus) -> str:
    models = status.changed_models[:_MODELS_SHOWN]
    if more := len(status.changed_models) - len(models):
        models.append(f"and {more:,} more")
    failed = [
        name + " (accepted)" * (name in status.accepted) for name in status.other_failed_checks
    ]
    reason = [repr(status.reason)] if status.reason else []  # This escapes control characters.
    lists = {
        "Reason": reason,
        "Blocked by": status.blocking_checks,
        "Other failed checks" if status.blocking_checks else "Failed checks": failed,
        "Changed models": models,
    }
    remarks = [f"{title}: {', '.join(items)}." for title, items in lists.items() if items]
    return " ".join(filter(None, [status.detail, *remarks]))
