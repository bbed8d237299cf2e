"""Decide which columns of a CSV source stay text, and which type each of the others gets."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from inference_assets.config.column_names import ColumnNames
from inference_assets.engine.changes import Change
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import Types, is_numeric, type_name
from inference_assets.errors import DataError, some_of, source_option
from inference_assets.sources import text_kinds as kinds
from inference_assets.sources.format import SourceFormat
from inference_assets.sources.text_columns import TextColumn, merged

# In a file that commas or tabs separate, 1,5 may well be a list.
_MAY_BE_LISTS = {kinds.COMMA_FRACTION, kinds.COMMA_OR_THOUSANDS}
# Such as 100,200 or 555 123 456 or 192.168.100.200.
_MAY_BE_CODES = {
    *(kinds.COMMA_OR_THOUSANDS, kinds.POINT_OR_THOUSANDS, kinds.SPACED_WHOLE),
    *(kinds.WHOLE_WITH_COMMAS, kinds.WHOLE_WITH_POINTS),
}


@dataclass
class CsvTypes:
    reader: SourceFormat
    text: Frame
    columns: Sequence[TextColumn]
    declared: Types
    zone: str | None
    separators: Collection[str]
    # Those that `changes` was last given, by their names without case.
    _options: Mapping[str, str] = field(default_factory=dict)

    @property
    def marks_shown(self) -> set[str]:
        """The decimal marks that columns of numbers leave no doubt about."""
        settled = (c.marks for c in self.columns if c.is_numbers and not self._is_identity(c))
        return {mark for marks in settled if len(marks) == 1 for mark in marks}

    def changes(self, options: Mapping[str, str]) -> dict[str, Change]:
        self._options = options
        return merged(map(self._changes_of, self.columns))

    def pattern_for(self, dtype: pa.DataType) -> str | None:
        if pa.types.is_timestamp(dtype):
            return self._options.get("timestampformat")
        return self._options.get("dateformat") if pa.types.is_date(dtype) else None

    def first_changed(self, column: TextColumn) -> str | None:
        """Returns a value of a key or a carried column that would change in becoming a number."""
        if self._is_identity(column):
            changing = column.found.keys() - {kinds.POSITIVE, kinds.NEGATIVE}
        else:
            is_carried = self._is_carried(column)
            changing = {kinds.WHOLE_CODE, kinds.FRACTION_CODE} if is_carried else set()
        return next((text for kind, text in column.found.items() if kind in changing), None)

    def numbers_as_text(self, names: Collection[str]) -> str | None:
        """Returns a warning for those of these columns that an option would make numbers of."""
        warnings: dict[str, dict[str, str]] = {}  # by the option, since the remedies differ
        for column in () if self.declared else self.columns:
            if column.name not in names or self._is_identity(column) or not column.marks:
                continue
            if self._may_be_labels(column):
                continue
            word = column.found.get(kinds.MAYBE_MISSING)
            if word and column.numbers and column.values - column.numbers == {kinds.MAYBE_MISSING}:
                warnings.setdefault(word, {})[column.name] = _unknown_missing(column.name, word)
            elif column.is_numbers and (column.mark is None or self._may_be_lists(column)):
                warnings.setdefault("decimal", {})[column.name] = unknown_mark(column)
        return " ".join(map(_one_warning, warnings.values())) or None

    def _changes_of(self, column: TextColumn) -> dict[str, Change]:
        if (dtype := self.declared.get(column.name)) is not None:
            return self._as_declared(column, dtype)
        if self._options.get("inferschema", "true").lower() != "true":
            return column.as_text(is_declared=True)
        if self._may_be_labels(column):
            return column.as_text(is_declared=True)
        if column.is_numbers and column.mark is None and self._needs_a_mark(column):
            raise DataError(unknown_mark(column))
        if column.name in self.reader.as_text:
            return column.as_text()
        dtype = self._by_pattern(column) or column.own_type(self.zone)
        if dtype == pa.string() or self._stays_text(column, dtype):
            return column.as_text()
        return self._typed(column, dtype)

    def _as_declared(self, column: TextColumn, dtype: pa.DataType) -> dict[str, Change]:
        if dtype == pa.string():
            return column.as_text(is_declared=True)
        if is_numeric(dtype) and column.mark is None and "locale" not in self._options:
            # With room for fewer than three decimals, the mark in 1,234 must stand for thousands.
            is_coarse = pa.types.is_integer(dtype) or getattr(dtype, "scale", 3) < 3
            marks = [m for m in column.marks if all(m in kind.whole for kind in column.numbers)]
            if not (is_coarse and marks):
                raise DataError(unknown_mark(column))
            column = replace(column, mark=marks[0])
        return {column.name: self._typed(column, dtype)[column.name]}

    def _typed(self, column: TextColumn, dtype: pa.DataType) -> dict[str, Change]:
        refusal = (
            f"A file cannot be read. The column {column.name!r} is {type_name(dtype)}. Mend the "
            f"value, or set {source_option()}, such as nullValue or dateFormat. It holds "
        )
        return column.typed(replace(column.parse(dtype, self.pattern_for(dtype)), refusal=refusal))

    def _by_pattern(self, column: TextColumn) -> pa.DataType | None:
        """Returns the type of dates or times, if an option's pattern reads every value."""
        takes_time = self.reader.use_of(column.name) == "time"
        is_date = column.name in ColumnNames([self.reader.features.date])
        # Only where dates are expected is 20260131 one, and not a number.
        if kinds.WORDS not in column.found and not (column.numbers and (is_date or takes_time)):
            return None
        for dtype in (
            () if self._is_identity(column) else (pa.date32(), pa.timestamp("us", self.zone))
        ):
            pattern = self.pattern_for(dtype)
            if (
                pattern
                and self.text.where_unparsed(column.name, column.parse(dtype, pattern)).is_empty()
            ):
                return dtype
        return None

    def _stays_text(self, column: TextColumn, dtype: pa.DataType) -> bool:
        if self._is_identity(column):  # so that no two spellings become one key
            return not column.is_plain_whole
        if self._is_carried(column) and kinds.MISSING in column.found:
            return True
        if not is_numeric(dtype):
            return False
        may_be_codes = not pa.types.is_floating(dtype) and bool(column.values & _MAY_BE_CODES)
        is_unasked = self._is_carried(column) and "decimal" not in self._options
        return column.has_codes or self._may_be_lists(column) or (may_be_codes and is_unasked)

    def _may_be_labels(self, column: TextColumn) -> bool:
        """(1) and $5 are numbers only to a model that takes numbers."""
        return column.is_rewritten and self.reader.use_of(column.name) != "number"

    def _may_be_lists(self, column: TextColumn) -> bool:
        marked = {kind for kind in column.found if kind.is_marked}
        is_expected = ";" in self.separators or "decimal" in self._options
        is_expected |= self.reader.use_of(column.name) == "number"
        return column.mark == "," and bool(marked) and marked <= _MAY_BE_LISTS and not is_expected

    def _needs_a_mark(self, column: TextColumn) -> bool:
        """1,234 can stay text, but 1.234 would pass for a number wherever one is wanted."""
        has_points, use = kinds.POINT_OR_THOUSANDS in column.found, self.reader.use_of(column.name)
        if self.reader.uses is not None:
            return use == "number" or (use == "any" and has_points)
        is_text = self._is_identity(column) or column.name in self.reader.as_text
        return has_points and not is_text

    def _is_identity(self, column: TextColumn) -> bool:
        features = self.reader.features
        return column.name != features.date and column.name in features.identity

    def _is_carried(self, column: TextColumn) -> bool:
        """Return whether it is copied to the output, and not known to be a model's input."""
        if self.reader.uses is not None:
            return self.reader.use_of(column.name) in (None, "text")
        return column.name in self.reader.features.keep


def unknown_mark(column: TextColumn) -> str:
    example = column.ambiguous_example or column.found.get(kinds.COMMA_FRACTION)
    marks = " or ".join(map(repr, sorted(column.marks)))
    remedy = f"Set {source_option('decimal')} to its decimal mark, {marks}"
    return (
        f"The column {column.name!r} holds {example!r}, and a point or a comma can mark decimals "
        f"or thousands. {remedy if marks else 'Write all its numbers alike'}. If it is text, say "
        "so in a `schema`."
    )


def _unknown_missing(name: str, missing: str) -> str:
    return (
        f"The column {name!r} is read as text, for {missing!r} among its numbers. If that "
        f"means a missing value, set {source_option('nullValue')} to {missing!r}."
    )


def _one_warning(warnings: dict[str, str]) -> str:
    first, *others = warnings
    return warnings[first] + (f" The same goes for {some_of(others)}." if others else "")
