"""Convert columns of text to other types."""

import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.arrow.texts import by_pattern, matching, parsed
from inference_assets.engine.changes import Parse, Replace, Spelling
from inference_assets.errors import DataError


def parsed_as(text: pa.Array, parse: Parse) -> pa.Array:
    given, values = _read(text, parse)
    if parse.refusal and values.null_count > given.null_count:
        first = text.filter(pc.and_(given.is_valid(), values.is_null()))[0]
        raise DataError(f"{parse.refusal}{first.as_py()!r}.")
    return values


def is_unparsed(text: pa.Array, parse: Parse) -> pa.Array:
    given, values = _read(text, parse)
    return pc.and_(given.is_valid(), values.is_null())


def unusual_spellings(text: pa.Array) -> pa.Array:
    size = pc.abs(values := parsed(text, pa.float64()))
    is_plain = pc.and_(pc.greater_equal(size, Spelling.LEAST), pc.less(size, Spelling.LIMIT))
    is_usual = pc.and_(is_plain, pc.equal(values.cast(pa.string()), text)).fill_null(False)
    return pc.if_else(pc.or_(is_usual, pc.equal(text, "0")), None, text)


def _read(text: pa.Array, parse: Parse) -> tuple[pa.Array, pa.Array]:
    """Return the text after the steps, and its values. Dates repeat, so each is read once."""
    encoded = text.dictionary_encode() if pa.types.is_date(parse.dtype) else None
    text = text if encoded is None else encoded.dictionary
    text = matching(text, parse.only) if parse.only else text
    for step in parse.steps:
        text = _replaced(text, step)
    values = _cast(text, parse)
    if encoded is None:
        return text, values
    return text.take(encoded.indices), values.take(encoded.indices)


def _replaced(text: pa.Array, step: Replace) -> pa.Array:
    new = step.new if step.old is None else pc.replace_substring_regex(text, step.old, step.new)
    return pc.if_else(pc.match_substring_regex(text, step.when), new, text) if step.when else new


def _cast(text: pa.Array, parse: Parse) -> pa.Array:
    if parse.dtype == pa.string():
        return text
    if not parse.pattern:
        return parsed(text, parse.dtype)
    values = by_pattern(text, parse.pattern, parse.dtype)
    is_whole = values.null_count == text.null_count
    return values if is_whole else pc.coalesce(values, parsed(text, parse.dtype))
