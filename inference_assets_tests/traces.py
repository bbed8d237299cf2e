"""Search every file of some folders for a text, in whatever way the file stores it."""

import sqlite3
import zlib
from contextlib import closing, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def files_with(texts, *folders):
    paths = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    assert paths
    found = {}
    for path in paths:
        content = _content(path)
        if held := [text for text in texts if text.encode() in content]:
            found[str(path)] = held
    return found


def _content(path):
    """The raw bytes, which include SQLite's free pages, and whatever they hold compressed."""
    try:
        raw = path.read_bytes()
    except FileNotFoundError:  # SQLite removes its write-ahead log when a connection closes.
        return b""
    parts = [str(path).encode(), raw]
    if raw.startswith(b"PAR1"):
        with suppress(pa.ArrowInvalid):
            parts.append(str(pq.ParquetFile(path).read().to_pylist()).encode())
    if raw.startswith(b"SQLite format 3"):
        with closing(sqlite3.connect(path)) as database:
            tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            for (table,) in tables.fetchall():
                cells = (
                    cell for row in database.execute(f'SELECT * FROM "{table}"') for cell in row
                )
                for cell in cells:
                    with suppress(TypeError, zlib.error):
                        parts.append(zlib.decompress(cell))
    return b"\n".join(parts)
