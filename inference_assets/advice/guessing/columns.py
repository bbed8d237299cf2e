"""Guess which columns are the date, the product, the split and the key."""

import re
from collections.abc import Sequence
from itertools import combinations

import pandas as pd
import pyarrow as pa

from inference_assets.config.features import ATTEMPT_ID, ENSEMBLE_ID, PREDICTION, REASON
from inference_assets.config.schema import slug
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import type_name
from inference_assets.sources.date_spellings import fitting_patterns

SAMPLE_ROWS = 100_000
_MOST_COLUMNS = 40
_MOST_GROUPS = 12
_MOST_DATES = 100
_MOST_KEY_CANDIDATES = 8
_MAY_HAVE_A_ROLE = re.compile("string.*|(tiny|small|big)?int|date|timestamp(_ntz)?")
_RUN_DATE = re.compile(
    r"(run|as_?of|snapshot|scor(e|ing)|batch|feature|partition|event)?_?(date|day|dt|ds)|as_?of"
)
_ID = re.compile(r"(?i:(.*[^a-z])?(id|key|uuid|sku|code|no|number))|.*[a-z](Id|ID|Key)")
_ISO_DATE = r"\s*\d{4}-\d\d?-\d\d?([T\s].*)?"


def sample_as_text(rows: Frame) -> pd.DataFrame:
    """The first rows, in the columns that could have a role."""
    names = [
        name
        for name, dtype in rows.types.items()
        if _MAY_HAVE_A_ROLE.fullmatch(type_name(dtype))
        and name.casefold() not in (PREDICTION, ENSEMBLE_ID, REASON, ATTEMPT_ID)
        and "`" not in name
    ]
    names.sort(key=lambda name: not (_is_id(name) or is_run_date(name) or _is_product(name)))
    # Cut, since a column may hold whole documents.
    return rows.first_texts(names[:_MOST_COLUMNS], SAMPLE_ROWS, 100).to_pandas()


def guess_date(rows: Frame, sample: pd.DataFrame, takes_date_patterns: bool) -> str | None:
    """Not a date of birth or of joining, since a run scores the rows of only one date."""
    for name in sorted(sample, key=lambda name: not is_run_date(name)):
        values = sample[name].dropna()
        has_few = values.nunique() <= min(_MOST_DATES, len(values) / 2)
        if values.empty or not (is_run_date(name) or has_few):
            continue
        if values.str.fullmatch(_ISO_DATE).any():
            return name
        could_be = values.str.fullmatch(r"(?=.*\d).{6,}").all()  # spares most columns a job
        if takes_date_patterns and could_be and fitting_patterns(rows, name):
            return name
    return None


def guess_slices(rows: Frame, sample: pd.DataFrame) -> tuple[str | None, str | None]:
    """The product column, by its name, and a column of few words to split its products by."""
    few = [
        name
        for name in sample
        if sample[name].str.len().gt(0).all() and 1 < sample[name].nunique() <= _MOST_GROUPS
    ]
    product = next((name for name in few if _is_product(name) and not _is_id(name)), None)
    words = [n for n in few if n != product and rows.types[n] == pa.string()]
    repeated = [name for name in words if sample[name].duplicated().any()]
    return product, min(repeated, key=lambda n: sample[n].nunique()) if repeated else None


def product_values(rows: Frame, name: str) -> list[str]:
    """Of every date. None if they are too many, or would not each have a table."""
    found = rows.distinct_texts(name, _MOST_GROUPS + 1)
    values = sorted(filter(None, found))
    return values if len({*map(slug, values)}) == len(found) <= _MOST_GROUPS else []


def guess_key(sample: pd.DataFrame, slices: Sequence[str]) -> list[str]:
    """Up to three columns that tell the rows apart, with names like ids if possible, or none."""
    names = [name for name in sample if name not in slices and sample[name].notna().all()]
    names.sort(key=lambda name: (not _is_id(name), -sample[name].nunique()))
    keys = [key for size in (1, 2, 3) for key in combinations(names[:_MOST_KEY_CANDIDATES], size)]
    keys.sort(key=lambda key: sum(not _is_id(name) for name in key))
    unique = (key for key in keys if not sample.duplicated([*key, *slices]).any())
    return list(next(unique, ()))


def _is_id(name: str) -> bool:
    return bool(_ID.fullmatch(name))


def is_run_date(name: str) -> bool:
    return bool(_RUN_DATE.fullmatch(slug(name)))


def _is_product(name: str) -> bool:
    return "product" in name.casefold()
