"""Write a Parquet or CSV file whole or not at all."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from inference_assets.arrow.texts import to_text
from inference_assets.arrow.types import stored_type
from inference_assets.errors import DataError, first_line

Write = Callable[[pa.RecordBatch], None]

# A spreadsheet runs a cell that starts so, unless it is a number, a phone number or a lone sign.
_FORMULA = r"^\s*[-=+@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]|^[\t\r]"
_DIGITS = r"[-\d .,'()/\x{a0}\x{202f}]*([eE][-+]?\d+|%|(x|ext\.?) ?\d+)?"
_HARMLESS = f"^ *[-+]({_DIGITS}|(?i:inf|infinity|nan)) *$"


@dataclass
class Guarded:
    """Counts the cells of a CSV file that were given an apostrophe."""

    cells: int = 0

    @property
    def warnings(self) -> list[str]:
        message = (
            f"{self.cells:,} of the output's text cells would run as a formula in a spreadsheet, "
            "and now start with an apostrophe. To keep them as they are, write Parquet."
        )
        return [message] if self.cells else []

    def guard(self, text: pa.Array) -> pa.Array:
        if not (is_formula := pc.match_substring_regex(text, _FORMULA)).true_count:
            return text
        is_formula = pc.and_not(is_formula, pc.match_substring_regex(text, _HARMLESS))
        self.cells += is_formula.true_count
        return pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)


def is_csv(path: Path) -> bool:
    return path.suffix.lower() == ".csv"


@contextmanager
def writing(path: Path, schema: pa.Schema, guarded: Guarded) -> Iterator[Write]:
    draft = path.with_name(f".{uuid4().hex}.partial")
    try:
        with (
            draft.open("xb") as file,
            _csv(file, schema, guarded) if is_csv(path) else _parquet(file, schema) as write,
        ):
            yield write
        draft.replace(path)
    except OSError as error:
        raise DataError(
            f"{path} cannot be written: {error.strerror}. Use another --output."
        ) from error
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _parquet(file: BinaryIO, schema: pa.Schema) -> Iterator[Write]:
    # Trying a dictionary on measurements takes longer than writing them. These names match no
    # nested field, so a curve gets neither a dictionary nor statistics.
    may_repeat = [field.name for field in schema if not pa.types.is_floating(field.type)]
    options = {"use_dictionary": may_repeat, "write_statistics": schema.names}
    with pq.ParquetWriter(file, schema, **options) as writer:
        yield lambda batch: writer.write_batch(batch.cast(schema))


@contextmanager
def _csv(file: BinaryIO, schema: pa.Schema, guarded: Guarded) -> Iterator[Write]:
    def text_of(batch: pa.RecordBatch, quoting: str) -> pa.Buffer:
        options = csv.WriteOptions(include_header=False, quoting_style=quoting)
        csv.write_csv(batch, text := pa.BufferOutputStream(), options)
        return text.getvalue()

    def cells(values: pa.Array) -> pa.Array:
        if pa.types.is_nested(values.type):
            return to_text(values)
        if pa.types.is_binary(values.type):
            with suppress(pa.ArrowInvalid):  # Bytes that are no text are refused below.
                values = values.cast(pa.string())
        is_text = stored_type(values.type, None) == pa.string()
        return guarded.guard(values.cast(pa.string())) if is_text else values

    def write(batch: pa.RecordBatch) -> None:
        batch = pa.record_batch(list(map(cells, batch.columns)), names=schema.names)
        try:
            file.write(text_of(batch, "none"))
        except pa.ArrowInvalid:  # a value needs quotes, which Arrow then gives to all text
            try:
                file.write(text_of(batch, "needed"))
            except pa.ArrowException as error:
                cause = f"A column cannot be written as CSV: {first_line(error).rstrip('.')}."
                raise DataError(f"{cause} Write Parquet, or choose others with --keep.") from error

    write(pa.record_batch([[name] for name in schema.names], names=schema.names))
    yield write
