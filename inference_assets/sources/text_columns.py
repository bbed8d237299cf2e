"""Give a column of text its type, and keep what a model needs to read it in another way.

The source is read before any model is known, and two models may take one column differently. So a
column is stored in the type that its values suggest, and `models.inputs.readings` names the columns
beside it that hold its other readings.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from inference_assets.engine.changes import Change, Copy, Parse, Replace, Spelling
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import MOST_DIGITS, is_numeric
from inference_assets.models.inputs.readings import NOT_A_NUMBER, numbers_in, text_of, value_of
from inference_assets.sources import text_kinds as kinds
from inference_assets.sources.text_kinds import Kind, Survey, any_of

_MISSING = any_of(kinds.MISSING, kinds.NAN)
# A double holds such a whole number too, should the column be widened.
_SPELLS_ITSELF = r"^(0|-?[1-9]\d{0,14})$"
_TWO_READINGS = {kinds.POINT_OR_THOUSANDS, kinds.COMMA_OR_THOUSANDS}
_POINTS_GROUP = {kinds.WHOLE_WITH_POINTS, kinds.POINTS_THEN_COMMA}
_PLAIN_WHOLE = {kinds.POSITIVE, kinds.NEGATIVE}
_CODES = {kinds.WHOLE_CODE, kinds.FRACTION_CODE}

_TO_USUAL_NUMBERS = (
    Replace("", "", f"^{kinds.NO_BREAK}+|{kinds.NO_BREAK}+$"),
    Replace("", r"-\1", r"^\((.+)\)$"),
    Replace("", r"-\1", "^(.+)-$"),
    *(Replace("", each, chr(ord(each) + 0xFEE0)) for each in ",-.0123456789"),
)


@dataclass(frozen=True)
class TextColumn:
    name: str
    found: Survey
    # The decimal mark of its numbers, or None if they can be read in two ways.
    mark: str | None = "."
    # The kinds, such as (3.5) and $3.5, that were written as usual before `found` was surveyed.
    unusual: tuple[Kind, ...] = ()

    @property
    def is_rewritten(self) -> bool:
        return bool(self.unusual)

    @property
    def values(self) -> set[Kind]:
        """The kinds that it holds, besides the words for a missing value."""
        return self.found.keys() - {kinds.MISSING, kinds.NAN}

    @property
    def numbers(self) -> set[Kind]:
        return {kind for kind in self.found if kind.marks}

    @property
    def marks(self) -> set[str]:
        """The decimal marks that fit all of its numbers."""
        return {mark for mark in ".," if all(mark in kind.marks for kind in self.numbers)}

    @property
    def is_numbers(self) -> bool:
        return bool(self.numbers and self.marks) and self.values == self.numbers

    @property
    def has_codes(self) -> bool:
        return bool(self.values & _CODES)

    @property
    def is_plain_whole(self) -> bool:
        return self.found.keys() <= _PLAIN_WHOLE and not self.is_rewritten

    @property
    def ambiguous_example(self) -> str | None:
        return next((self.found[kind] for kind in kinds.KINDS if kind in self._two_ways), None)

    def as_whole(self) -> "TextColumn":
        """Where the numbers are known to be whole, the comma in 1,234 stands for thousands."""
        is_settled = self.mark is None and all("." in kind.whole for kind in self.numbers)
        return replace(self, mark=".") if is_settled else self

    def own_type(self, zone: str | None) -> pa.DataType:
        """Returns the narrowest type that holds every value, which is text if no other does."""
        values = self.values
        if self.mark and self._is_read_as_numbers:
            return self._number_type(self.mark)
        if values == {kinds.BOOLEAN}:
            return pa.bool_()
        if values == {kinds.DATE}:
            return pa.date32()
        if values and values <= {kinds.DATE, kinds.LOCAL_TIME, *([kinds.INSTANT] if zone else [])}:
            return pa.timestamp("us", zone)
        return pa.timestamp("us", "UTC") if values == {kinds.INSTANT} else pa.string()

    def parse(self, dtype: pa.DataType, pattern: str | None = None) -> Parse:
        steps = [Replace(_MISSING, None)] if self.found.keys() - self.values else []
        steps += self._number_steps() if is_numeric(dtype) else []
        return Parse(dtype, self.name, tuple(steps), pattern)

    def typed(self, parse: Parse) -> dict[str, Change]:
        """Returns the column in another type, with its text wherever that may be lost."""
        changes: dict[str, Change] = {self.name: parse}
        if pa.types.is_integer(parse.dtype) and self.is_plain_whole:
            return changes
        spelling: Change = Copy(self.name, pa.string())
        if parse.dtype == pa.float64() and self.mark == ".":
            spelling = Spelling(self.name)
        elif is_numeric(parse.dtype):
            spelling = Parse(pa.string(), self.name, (Replace(_SPELLS_ITSELF, None),))
        return changes | {text_of(self.name): spelling}

    def as_text(self, is_declared: bool = False) -> dict[str, Change]:
        """Returns the readings beside a column that stays text.

        If the user declared it as text, only a model that asks for numbers gets them.
        """
        is_values = self._is_read_as_numbers or self.values == {kinds.BOOLEAN}
        steps = [Replace(_MISSING, NOT_A_NUMBER), *self._number_steps()]
        if is_values and not is_declared:
            return {value_of(self.name): Parse(pa.string(), self.name, tuple(steps))}
        only = [*(self.found.keys() - self.values), *(self.numbers if steps[1:] else ())]
        only += self.unusual
        only = [kind for kind in kinds.KINDS if kind in only]
        parse = Parse(pa.string(), self.name, tuple(steps), only=any_of(*only))
        return {numbers_in(self.name): parse} if only else {}

    @property
    def _is_read_as_numbers(self) -> bool:
        return self.is_numbers and self.mark in self.marks

    @property
    def _two_ways(self) -> set[Kind]:
        return self.found.keys() & _TWO_READINGS

    def _number_steps(self) -> list[Replace]:
        """Returns the steps that spell its numbers as a cast takes them."""
        return [*_rewriting(self.unusual), *self._unmarking()]

    def _unmarking(self) -> list[Replace]:
        if self.mark is None:  # so that a model is never given one of two readings
            return [Replace(kinds.POINT_OR_THOUSANDS.pattern, "(. or ,)", r"\.")]
        is_marked = any(kind.is_marked for kind in self.found)
        if not (is_marked or (self.mark == "," and self._two_ways)):
            return []
        # Among words a value may have the other mark, and must not lose it.
        fitting = [kind for kind in kinds.KINDS if kind in self.found and self.mark in kind.marks]
        when = "" if self._is_read_as_numbers else any_of(*fitting)
        grouping = "," if self.mark == "." else "."
        steps = [Replace(when, "", f"[{grouping}{kinds.SPACES}]")] if fitting else []
        steps += [Replace("", ".", ",")] if self.mark == "," else []
        return [*steps, Replace("", "-", kinds.MINUS)]

    def _number_type(self, mark: str) -> pa.DataType:
        wholes = [
            int(re.sub(r"\D", "", text)) * (-1 if text[0] in f"-{kinds.MINUS}" else 1)
            for kind, text in self.found.items()
            if mark in kind.whole
        ]
        if any(mark not in kind.whole for kind in self.numbers):
            # A double would round an id.
            return pa.float64() if all(abs(each) <= 2**53 for each in wholes) else pa.string()
        for dtype in (pa.int32(), pa.int64()):
            limit = 2 ** (dtype.bit_width - 1)
            if all(-limit <= each < limit for each in wholes):
                return dtype
        digits = max(len(str(abs(each))) for each in wholes)
        return pa.decimal128(digits, 0) if digits <= MOST_DIGITS else pa.string()


def surveyed(rows: Frame, names: Sequence[str]) -> list[TextColumn]:
    """Takes one pass, and another only for columns with a number in an unusual form."""
    found = rows.survey(names)
    unusual = {name: own for name in names if (own := _unusual_kinds(found[name]))}
    steps = {name: Parse(pa.string(), name, _rewriting(own)) for name, own in unusual.items()}
    found |= rows.with_columns(steps).survey(list(unusual)) if unusual else {}
    return [TextColumn(name, found[name], unusual=unusual.get(name, ())) for name in names]


def _unusual_kinds(found: Survey) -> tuple[Kind, ...]:
    money = tuple(kind for kind in kinds.MONEY if kind in found)
    others = (kinds.UNUSUAL_NUMBER,) if kinds.UNUSUAL_NUMBER in found else ()
    return (*others, *money) if len(money) == 1 else others


def _rewriting(unusual: Collection[Kind]) -> tuple[Replace, ...]:
    """Returns the steps that write numbers of these kinds as usual."""
    signs = (
        Replace(kind.pattern, "", f"[{kinds.SPACES}]*[{sign}][{kinds.SPACES}]*")
        for kind, sign in kinds.MONEY.items()
        if kind in unusual
    )
    return (*signs, *_TO_USUAL_NUMBERS) if unusual else ()


def with_marks(
    columns: Collection[TextColumn], given: str | None, separators: Collection[str]
) -> list[TextColumn]:
    """Settle each column's decimal mark: by the option, its own numbers, or the other columns'."""
    settled = [column for column in columns if column.is_numbers and len(column.marks) == 1]
    shown = {mark for column in settled for mark in column.marks}
    points_group = any(column.values & _POINTS_GROUP for column in settled)

    def mark_of(column: TextColumn) -> str | None:
        if given and (given in column.marks or given == "." or not column.marks):
            return given
        if len(column.marks) == 1:
            return min(column.marks)
        if column.ambiguous_example is None:
            return "."
        has_points = kinds.POINT_OR_THOUSANDS in column.found
        # Another column's 3,7 may be a list, so it alone does not make thousands of 1.125.
        if column.marks and (
            shown == {"."} or (shown == {","} and (points_group or not has_points))
        ):
            return min(shown)
        # Spreadsheets use semicolons because of the decimal comma.
        may_be_commas = ";" in separators or ("," in shown and "," not in separators)
        return None if may_be_commas or kinds.COMMA_OR_THOUSANDS in column.found else "."

    return [replace(column, mark=mark_of(column)) for column in columns]


def merged(changes: Iterable[dict[str, Change]]) -> dict[str, Change]:
    return {name: change for each in changes for name, change in each.items()}
