"""The operations of `lake.rows`, on a `Stream`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial, reduce

import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.arrow.erasing import key_matcher
from inference_assets.arrow.parsing import is_unparsed, parsed_as, unusual_spellings
from inference_assets.arrow.stream import BATCH_BYTES, Batches, Derived, Filter, Scan, Stream
from inference_assets.arrow.texts import parsed, spelt
from inference_assets.arrow.types import conformed, merged
from inference_assets.cores import on_threads
from inference_assets.errors import DataError, first_line
from inference_assets.lake import rows as generic
from inference_assets.lake.rows import Change, Copy, Parse, Search, Spelling, Widen
from inference_assets.lake.types import folded, rounding

generic.types_of.register(Stream, lambda rows: dict(rows.types))
generic.names_of.register(Stream, lambda rows: list(rows.types))
generic.is_empty.register(Stream, lambda rows: next(rows.batches([]), None) is None)
generic.selected.register(Stream, Stream.select)
generic.renamed.register(Stream, Stream.rename)


@generic.changed.register(Stream)
def changed(rows: Stream, changes: Mapping[str, Change], on_every_core: bool = False) -> Stream:
    rows = spelt_like(rows, changes)
    columns = {name: _derived(rows, name, changes[name]) for name in changes}
    return rows.derive(columns, on_every_core)


@generic.concatenated.register(Stream)
def concatenated(*parts: Stream) -> Stream:
    def read(scan: Scan) -> Batches:
        return (batch for part in alike for batch in part.read(scan))

    names: dict[str, str] = {}
    types: dict[str, pa.DataType] = {}
    for name, dtype in (column for part in parts for column in part.types.items()):
        name = names.setdefault(name.casefold(), name)
        try:
            types[name] = dtype if types.get(name, dtype) == dtype else merged(types[name], dtype)
        except pa.ArrowException as error:
            raise DataError(
                f"The column {name!r} has types that cannot be joined: {first_line(error)}. Save "
                "it with one type in every file."
            ) from error
    alike = [in_types(part, types) for part in parts]
    return Stream(types, read)


@generic.where_null.register(Stream)
def where_null(rows: Stream, name: str, is_null: bool = True) -> Stream:
    return rows.where(Filter(name, pc.is_null if is_null else pc.is_valid))


@generic.where_spelt.register(Stream)
def where_spelt(rows: Stream, name: str, text: str) -> Stream:
    dtype, bounds = rows.types[name], None
    if dtype == pa.string() or pa.types.is_integer(dtype):
        value = parsed(pa.array([text]), dtype)[0]
        bounds = (value, value) if value.is_valid else None
    return rows.where(Filter(name, lambda values: pc.equal(spelt(values), text), bounds))


@generic.where_any.register(Stream)
def where_any(rows: Stream, conditions: Sequence[Mapping[str, Collection[str | None]]]) -> Stream:
    def keeps(batch: pa.RecordBatch) -> pa.Array:
        def holds(name: str, texts: Collection[str | None]) -> pa.Array:
            return pc.is_in(spelt(batch[name]), pa.array(list(texts), pa.string()))

        return reduce(pc.or_, (reduce(pc.and_, map(holds, w, w.values())) for w in conditions))

    return rows.masked([name for when in conditions for name in when], keeps)


@generic.where_in.register(Stream)
def where_in(rows: Stream, keys: pa.Table) -> Stream:
    if not len(keys):
        return Stream(rows.types, lambda _: iter(()))
    for name, values in zip(keys.column_names, keys.columns, strict=True):
        if len(keys) == 1 and (values.type == pa.string() or pa.types.is_integer(values.type)):
            rows = where_spelt(rows, name, str(values[0].as_py()))  # This lets files be skipped.
    return rows.masked(keys.column_names, key_matcher(keys))


@generic.group_counts.register(Stream)
def group_counts(rows: Stream) -> pa.Table:
    schema = pa.schema(rows.types)

    def counted(part: pa.Table) -> pa.Table:
        if any(map(pa.types.is_nested, schema.types)):  # Arrow cannot group by these.
            return part.append_column("count_all", pa.repeat(1, len(part)))
        return part.group_by(schema.names, use_threads=False).aggregate([([], "count_all")])

    parts = (pa.table(batch).cast(schema) for batch in rows.batches())
    return pa.concat_tables([counted(schema.empty_table()), *map(counted, parts)])


@generic.without_rows.register(Stream)
def without_rows(rows: Stream, unwanted: Sequence[Mapping[str, str | None]]) -> Stream:
    def keeps(batch: pa.RecordBatch) -> pa.Array:
        def holds(name: str, text: str | None) -> pa.Array:
            return pc.is_in(batch[name], pa.array([text], pa.string()))

        each = (reduce(pc.and_, map(holds, row, row.values())) for row in unwanted)
        return pc.invert(reduce(pc.or_, each))

    return rows.masked([name for row in unwanted for name in row], keeps)


@generic.where_unparsed.register(Stream)
def where_unparsed(rows: Stream, name: str, parse: Parse) -> Stream:
    return rows.where(Filter(name, partial(is_unparsed, parse=parse)))


@generic.first_rows.register(Stream)
def first_rows(rows: Stream, count: int) -> pa.RecordBatch:
    found, size = [pa.RecordBatch.from_pylist([], pa.schema(rows.types))], 0
    for batch in rows.batches(is_ordered=True):
        found.append(batch[:count].cast(found[0].schema))
        count, size = count - len(batch), size + batch.nbytes
        if count <= 0 or size > BATCH_BYTES:
            break
    return pa.concat_batches(found)


@generic.first_texts.register(Stream)
def first_texts(rows: Stream, names: Sequence[str], count: int, longest: int) -> pa.Table:
    def cut(values: pa.Array) -> pa.Array:
        return pc.utf8_slice_codeunits(spelt(values), 0, longest)

    texts = rows.derive({name: Derived(pa.string(), name, cut) for name in names})
    return pa.table(first_rows(texts.select(names), count))


@generic.distinct_texts.register(Stream)
def distinct_texts(rows: Stream, name: str, most: int) -> list[str | None]:
    found: dict[str | None, None] = {}
    for batch in rows.batches([name]):
        found |= dict.fromkeys(spelt(batch[name]).unique()[:most].to_pylist())
        if len(found) >= most:
            break
    return list(found)[:most]


@generic.examples.register(Stream)
def examples(rows: Stream, searches: Sequence[Search]) -> list[str | None]:
    def look(batch: pa.RecordBatch) -> list[str | None]:
        texts = {name: spelt(batch[name]).unique() for name in batch.column_names}
        return [_example(texts[search.name], search) for search in searches]

    best: list[str | None] = [None] * len(searches)
    batches = rows.batches({search.name for search in searches})
    for found in on_threads(look, batches, pa.cpu_count()) if searches else ():
        pairs = zip(best, found, strict=True)
        best = [max((text for text in pair if text is not None), default=None) for pair in pairs]
    return best


def spelt_like(rows: Stream, names: Iterable[str]) -> Stream:
    """A table ignores the case of its columns' names."""
    wanted = {name.casefold(): name for name in names}
    pairs = ((name, wanted.get(name.casefold(), name)) for name in rows.types)
    return rows.rename({old: new for old, new in pairs if old != new})


def in_types(rows: Stream, types: Mapping[str, pa.DataType]) -> Stream:
    """Just these columns, with nulls in those that the rows lack."""
    rows, own = spelt_like(rows, types), folded(rows.types)
    columns = {
        name: Derived(dtype, name if name in rows.types else None, partial(conformed, dtype=dtype))
        for name, dtype in types.items()
        if own.get(name.casefold()) != dtype
    }
    return rows.derive(columns).select(types)


def _derived(rows: Stream, name: str, change: Change) -> Derived:
    if isinstance(change, Copy):
        return Derived(change.dtype, change.name, partial(_copied, dtype=change.dtype))
    if isinstance(change, Parse):
        return Derived(change.dtype, change.source or name, partial(parsed_as, parse=change))
    if isinstance(change, Spelling):
        return Derived(pa.string(), change.name, unusual_spellings)
    if not isinstance(change, Widen):
        return Derived(change.type, None, lambda nulls: pa.repeat(change, len(nulls)))

    def widened(values: pa.Array) -> pa.Array:
        try:
            return conformed(values, change.dtype)
        except pa.ArrowInvalid as error:
            raise DataError(rounding(name, values.type, change.dtype) or str(error)) from error

    return Derived(change.dtype, name, widened)


def _copied(values: pa.Array, dtype: pa.DataType) -> pa.Array:
    return spelt(values) if dtype == pa.string() else values.cast(dtype, safe=False)


def _example(texts: pa.Array, search: Search) -> str | None:
    if search.pattern:
        texts = texts.filter(pc.match_substring_regex(texts, search.pattern))
    if search.unless:
        texts = texts.filter(pc.invert(pc.match_substring_regex(texts, search.unless)))
    return pc.max(texts).as_py()
