"""Open a database for a SQL source."""

from contextlib import AbstractContextManager
from pathlib import Path

import duckdb

from inference_assets.arrow.database import Session
from inference_assets.engine.dialect import DUCKDB

quote = DUCKDB.quote


def connect(spill: Path | None, zone: str) -> AbstractContextManager[duckdb.DuckDBPyConnection]:
    return Session(spill, zone).cursor(in_zone=True, is_private=True)
