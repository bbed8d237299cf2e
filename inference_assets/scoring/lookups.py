"""Find stored answers for rows. The engine joins them by a hash, and the task picks them out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.engine.frame import Frame
from inference_assets.lake.answers import ANSWER, ASKED_AT, INPUT_HASH, MEMBER
from inference_assets.models.answers.hashing import InputColumns, input_hashes


@dataclass(frozen=True)
class Lookup:
    """Members that read the same columns, whose answers are therefore found by one join."""

    columns: InputColumns
    # Each member's id, by its position in the manifest.
    members: Mapping[int, str]
    # The id of each member's curves, if it reads a column that a grid varies.
    curves: Mapping[int, str] = field(default_factory=dict)

    def with_hashes(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        return rows.append_column(INPUT_HASH, input_hashes(rows, self.columns))


@dataclass(frozen=True)
class StoredAnswers:
    """The answers that a job's members give without being called."""

    # Each frame has the columns MEMBER, INPUT_HASH, ASKED_AT and ANSWER.
    frames: Sequence[tuple[Lookup, Frame]] = ()

    @property
    def lookups(self) -> list[Lookup]:
        return [lookup for lookup, _ in self.frames]

    @property
    def columns(self) -> list[str]:
        return list(map(_column_name, range(len(self.frames))))

    def attach(self, rows: Frame) -> Frame:
        """Add `columns`, in which each row has a list of the answers to its inputs."""
        for name, (lookup, answers) in zip(self.columns, self.frames, strict=True):
            hashed = rows.map_batches(lookup.with_hashes, rows.types | {INPUT_HASH: pa.binary()})
            rows = hashed.with_matches(answers, INPUT_HASH, name).drop(INPUT_HASH)
        return rows


def attached_answers(rows: pa.RecordBatch, lookups: Sequence[Lookup]) -> dict[int, pa.StructArray]:
    """Return each member's answer for each row, or null where it has none."""
    return _newest(rows, [lookup.members for lookup in lookups])


def attached_curves(rows: pa.RecordBatch, lookups: Sequence[Lookup]) -> dict[int, pa.StructArray]:
    return _newest(rows, [lookup.curves for lookup in lookups])


def _newest(rows: pa.RecordBatch, ids: Sequence[Mapping[int, str]]) -> dict[int, pa.StructArray]:
    found = {}
    for position, own_ids in enumerate(ids):
        lists = rows[_column_name(position)]
        stored = lists.flatten()
        owners = np.repeat(np.arange(len(rows)), pc.list_value_length(lists).fill_null(0))
        by_age = np.argsort(stored.field(ASKED_AT).to_numpy(), kind="stable")
        for member, member_id in own_ids.items():
            own = by_age[pc.equal(stored.field(MEMBER), member_id).to_numpy(False)[by_age]]
            newest = np.full(len(rows), -1)
            newest[owners[own]] = own  # Of several for one row, NumPy keeps the last.
            found[member] = stored.field(ANSWER).take(pa.array(newest, mask=newest < 0))
    return found


def _column_name(position: int) -> str:
    return f"_answers_{position}"
