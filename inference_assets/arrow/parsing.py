"""Convert columns of text to other types."""

import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.arrow.texts import by_pattern, matching, parsed
from inference_assets.engine.changes import Parse, Replace, Spelling
from inference_assets.errors import DataError


def parsed_as(text: pa.Array, parse: Parse) -> pa.Array:
    given = respelt(text, parse)
    values = _cast(given, parse)
    if parse.refusal and values.null_count > given.null_count:
        first = text.filter(pc.and_(given.is_valid(), values.is_null()))[0]
        raise DataError(f"{parse.refusal}{first.as_py()!r}.")
    return values


def is_unparsed(text: pa.Array, parse: Parse) -> pa.Array:
    given = respelt(text, parse)
    return pc.and_(given.is_valid(), _cast(given, parse).is_null())


def respelt(text: pa.Array, parse: Parse) -> pa.Array:
    text = matching(text, parse.only) if parse.only else text
    for step in parse.steps:
        text = _replaced(text, step)
    return text


def unusual_spellings(text: pa.Array) -> pa.Array:
    plain = matching(text, Spelling.PLAIN)
    is_usual = pc.equal(plain.cast(pa.float64()).cast(pa.string()), plain)
    return pc.if_else(is_usual.fill_null(False), None, text)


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
