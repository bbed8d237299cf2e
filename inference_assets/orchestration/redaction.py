"""Take out of Dagster's history whatever may quote a row, or find the runs that quote a key.

A model's error can quote any of a person's values, so searching for the key would not be enough.
All free text goes, and the runs, their materializations, verdicts and numbers stay. Dagster has no
call that edits an event, so this edits the JSON in the SQLite files of the project's own instance.
"""

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import dagster as dg

from inference_assets.errors import DataError
from inference_assets.orchestration.calendar import plans_any
from inference_assets.steps.keys import Keys

REDACTED = "This text was removed by an erasure."
# The fields that hold free text, by the name of the class that Dagster stores.
_FREE_TEXT = {
    "SerializableErrorInfo": ("message",),
    "UserFailureData": ("description",),
    "AssetCheckEvaluation": ("description",),
    "DagsterEvent": ("message",),
    "EventLogEntry": ("user_message", "message"),
}
# Dagster words the other events' messages by itself, from names alone.
_EVENTS_THAT_QUOTE = re.compile("FAILURE|RETRY|ASSET_CHECK_EVALUATION$|ENGINE_EVENT|HOOK_ERRORED")
# The checksum of a slice that has one row is the plain hash of that row's key.
_METADATA_OF_ROWS = {"warnings", "census", "read_back", "slices"}
_METADATA_OF_ROWS |= {"input_checksum", "output_checksum"}
# The name of a predicted label's share holds the label, which a model may have made from a row.
_SHARE_OF_A_LABEL = re.compile(r"prediction(\..*)?_share_")
# A shorter key is looked for only beside its column's name, since 7 is also a count of rows.
_SHORTEST_BARE_KEY = 5


def redact_history(home: Path) -> None:
    for database in sorted(home.rglob("*.db")):
        try:
            _redact_database(database)
        except (sqlite3.Error, OSError) as error:
            raise DataError(f"{database} was not cleared: {error}. Erase again.") from error
    for printed in home.glob("storage/*/compute_logs/*"):  # A model may have printed its rows.
        if printed.is_file():
            printed.write_bytes(b"")


def runs_that_quote(
    instance: dg.DagsterInstance, assets: set[dg.AssetKey], keys: Keys
) -> list[str]:
    """Find the ids of this project's runs that have one of the keys in their free text."""
    pattern, found = _pattern_of(keys), []
    for run_id in instance.get_run_ids():
        if plans_any(instance, run_id, assets):
            events = (json.loads(dg.serialize_value(each)) for each in instance.all_logs(run_id))
            if any(pattern.search(text) for event in events for text in _take_free_text(event)):
                found.append(run_id)
    return found


def _redact_database(path: Path) -> None:
    with closing(sqlite3.connect(path, timeout=60)) as database:
        database.create_function("redacted", 1, _redacted)
        columns = database.execute(
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
            "WHERE t.type = 'table' AND c.type LIKE '%TEXT%'"
        )
        with database:
            for table, column in columns.fetchall():
                database.execute(
                    f'UPDATE "{table}" SET "{column}" = redacted("{column}") '
                    f"""WHERE "{column}" LIKE '{{%"__class__"%'"""
                )
        # The old text is still in the file's free pages, and in its write-ahead log.
        database.execute("VACUUM")
        is_busy, *_ = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if is_busy:
            raise OSError("Another process keeps reading it")


def _redacted(stored: str) -> str:
    value = json.loads(stored)
    return json.dumps(value, sort_keys=True) if list(_take_free_text(value)) else stored


def _take_free_text(value: Any) -> Iterator[str]:
    """Yield each piece of free text in one of Dagster's objects, and remove it from the object."""
    if isinstance(value, dict):
        event = value.get("dagster_event") or value
        kind = event.get("event_type_value") if isinstance(event, dict) else None
        if kind is None or _EVENTS_THAT_QUOTE.search(kind):
            for field in _FREE_TEXT.get(str(value.get("__class__")), ()):
                if value.get(field):
                    yield value[field]
                    value[field] = REDACTED
        yield from _take_metadata_of_rows(value)
    children = value.values() if isinstance(value, dict) else value
    for child in children if isinstance(value, dict | list) else ():
        yield from _take_free_text(child)


def _take_metadata_of_rows(value: dict[str, Any]) -> Iterator[str]:
    """Events store their metadata as a list of entries, and checks store theirs as a mapping."""
    is_a_failure = value.get("__class__") == "UserFailureData"  # It has each asset's message.
    for entry in list(value.get("metadata_entries") or ()):
        name = entry["label"]
        if is_a_failure or name in _METADATA_OF_ROWS or _SHARE_OF_A_LABEL.match(name):
            value["metadata_entries"].remove(entry)
            yield from _strings(entry)
    if isinstance(metadata := value.get("metadata"), dict):
        for name in _METADATA_OF_ROWS & metadata.keys():
            yield from _strings(metadata.pop(name))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _strings(child)


def _pattern_of(keys: Keys) -> re.Pattern[str]:
    """Messages quote a key as JSON, and a model's own error may quote it in any way."""
    ways = []
    for column, texts in keys.items():
        spellings = {*texts, *(json.dumps(text, ensure_ascii=False)[1:-1] for text in texts)}
        ways += [rf'(?i:{re.escape(column)})"?[:=] ?"?(?:{"|".join(map(re.escape, spellings))})']
        ways += [re.escape(text) for text in spellings if len(text) >= _SHORTEST_BARE_KEY]
    return re.compile(rf"(?<!\w)(?:{'|'.join(ways)})(?!\w)")
