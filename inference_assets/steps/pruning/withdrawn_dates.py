"""Limit a withdrawn date's rows at an erasure, although no table of ours has them to count."""

import datetime as dt
from collections.abc import Iterator, Mapping

from inference_assets.config.schema import Config
from inference_assets.errors import InferenceError
from inference_assets.lake.erasures import ErasedDate
from inference_assets.steps.census import take_census
from inference_assets.steps.engine import Engine
from inference_assets.steps.feature_table import FeatureTable
from inference_assets.steps.keys import Keys, typed_keys


def limits_of_a_withdrawn_date(
    engine: Engine, config: Config, keys: Keys, date: dt.date, withdrawn_rows: Mapping[str, int]
) -> Iterator[ErasedDate]:
    """Count the keys in the source instead. The mapping gives the rows that each product had."""
    errors: tuple[type[Exception], ...] = (InferenceError, OSError, *engine.errors)
    try:
        rows = FeatureTable(engine, config, date).rows()
        typed = typed_keys(keys, rows.types, config.features.timezone)
        of_all = take_census(engine, rows, config.features, 0)
        of_the_keys = take_census(engine, rows.where_key_in(typed.values), config.features, 0)
    except errors:  # This must not hold up the erasure, and any row may be the person's.
        yield from (ErasedDate(date, name, had, 0) for name, had in withdrawn_rows.items())
        return
    erasures = engine.storage(config).erasures
    earlier_limits = erasures.rows_left(date)
    earlier_erasures = {(each.product, each.fingerprint) for each in erasures.limits(date)}
    for product, had in withdrawn_rows.items():
        value = config.product_value(product)
        others = (of_all.values(value) - of_the_keys.values(value)).id
        if (product, others) in earlier_erasures:  # The limit allows for these people already.
            continue
        held, matched = of_all.keys(value).rows, of_the_keys.keys(value).rows
        # The source may still hold those of an earlier erasure too.
        left = max(min(held, earlier_limits.get(product, held)) - matched, 0)
        if matched or left < had:  # The person may have left the source first.
            yield ErasedDate(date, product, matched, left, others)
