"""Which rows of a batch each group of models applies to."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.errors import DataError
from inference_assets.models.bundle.contents import Bundle
from inference_assets.models.inputs.batch import ALL_ROWS, Batch, RowIndex
from inference_assets.models.inputs.binding import Input
from inference_assets.models.registry.manifest import Condition, Manifest


@dataclass(frozen=True)
class Route:
    """The models of an output that share a condition, and so can be scored in one call."""

    output: str | None
    when: Condition
    # For `when: otherwise`, the conditions of the output's other models.
    unless: tuple[Condition, ...]
    # Positions in the manifest. A wrapper is native, although its trees run on the kernel.
    packed: tuple[int, ...]
    native: tuple[int, ...]
    total_weight: float
    # The positions in the bundle of the inputs whose labels its models know.
    labelled: tuple[int, ...]

    @property
    def members(self) -> tuple[int, ...]:
        return *self.packed, *self.native

    def only(self, member: int) -> Self:
        """Leave out the other members, to see what one gives. The total weight stays."""
        packed, native = ((member,) if member in own else () for own in (self.packed, self.native))
        return replace(self, packed=packed, native=native)


def routes_of(bundle: Bundle) -> list[Route]:
    models, runners = bundle.manifest.models, bundle.runners
    groups: dict[tuple[str | None, bool, tuple[Any, ...]], list[int]] = {}
    for position, model in enumerate(models):
        key = model.output, model.otherwise, tuple(sorted(model.when.items()))
        groups.setdefault(key, []).append(position)
    routes = []
    for (output, otherwise, when), members in groups.items():
        inputs = {at: bundle.inputs[at] for m in members for at in runners[m].inputs}
        others = (dict(own) for name, is_last, own in groups if name == output and not is_last)
        routes.append(
            Route(
                output=output,
                when=dict(when),
                unless=tuple(others) if otherwise else (),
                packed=tuple(m for m in members if runners[m].forests),
                native=tuple(m for m in members if not runners[m].forests),
                total_weight=sum(models[m].weight for m in members),
                labelled=tuple(at for at, each in inputs.items() if each.labels or each.encoded),
            )
        )
    return routes


class Router:
    """Matches conditions against one batch, encoding each column once."""

    def __init__(self, batch: Batch, manifest: Manifest) -> None:
        self._batch, self._caseless = batch, manifest.caseless_values
        self._models = manifest.models
        self._encoded: dict[Input, tuple[np.ndarray, dict[object, int], pa.DataType]] = {}
        # For each column and fraction that a condition has named, how it was spelt.
        self._fractions: dict[tuple[str, float], str] = {}

    def rows(self, route: Route) -> RowIndex | None:
        """Those that it applies to, or None if there are none."""
        if (applies := self.mask(route.when, route.unless)).all():
            return ALL_ROWS
        return np.flatnonzero(applies) if applies.any() else None

    def mask(self, when: Condition, unless: Iterable[Condition] = ()) -> np.ndarray:
        applies = np.ones(len(self._batch), bool)
        for column, texts in when.items():
            codes, code_of, dtype = self._encode(Input(column))
            values = [_as_type(text, dtype) for text in texts]
            if pa.types.is_floating(dtype):
                self._reject_two_spellings(column, texts, values)
            wanted = [code_of[value] for value in values if value in code_of]
            if not wanted:
                return np.zeros(len(self._batch), bool)
            applies &= codes == wanted[0] if len(wanted) == 1 else np.isin(codes, wanted)
        for other in unless:
            applies &= ~self.mask(other)
        return applies

    def _reject_two_spellings(
        self, column: str, texts: Iterable[str | None], values: Iterable[object]
    ) -> None:
        """The models of the versions 1.1 and 1.10 would both score the rows of either."""
        for text, value in zip(texts, values, strict=True):
            if not (text and "." in text and isinstance(value, float)):
                continue
            if (other := self._fractions.setdefault((column, value), text)) != text:
                raise DataError(
                    f"The members tell {other!r} from {text!r} in the column {column!r}, but it is "
                    "read as numbers, where they are one. Save it as text, or make it a string in "
                    "the source's `schema`."
                )

    def _encode(self, column: Input) -> tuple[np.ndarray, dict[object, int], pa.DataType]:
        if column not in self._encoded:
            values = self._batch.stored(column)
            if pa.types.is_null(values.type):
                values = values.cast(pa.string())
            encoded = pc.dictionary_encode(values, null_encoding="encode")
            distinct = encoded.dictionary.to_pylist()
            if (known := self._caseless.get(column.name)) is not None:
                refuse_other_cases(column.name, spellings(encoded.dictionary, known))
                distinct = [each.lower() if isinstance(each, str) else each for each in distinct]
            codes = encoded.indices.to_numpy()
            if values.type == pa.string() and self._batch.is_numbers_as_text(column):
                named = {text for model in self._models for text in model.when.get(column.name, ())}
                distinct = [each if each in named else _plainly(each) for each in distinct]
            code_of = {value: code for code, value in enumerate(distinct)}
            if len(code_of) < len(distinct):
                codes = np.array([code_of[value] for value in distinct])[codes]
            self._encoded[column] = (codes, code_of, values.type)
        return self._encoded[column]


def spellings(values: pa.Array, known: Collection[str | None]) -> list[str]:
    """The values that, in lower case, choose a model."""
    return [v for v in values.unique().to_pylist() if isinstance(v, str) and v.lower() in known]


def refuse_other_cases(column: str, values: Iterable[str]) -> None:
    first: dict[str, str] = {}
    for value in values:
        if (other := first.setdefault(value.lower(), value)) != value:
            raise DataError(
                f"The column {column!r} holds both {other!r} and {value!r}. Unity Catalog's names "
                "have no case, so both would choose one model. Spell them alike in the source, or "
                f"replace every {{{column}}} in the members' names with `when`."
            )


def _plainly(text: str | None) -> str | None:
    """Spells a CSV file's or a folder's 03 and True as a condition spells them, 3 and true."""
    if text is None:
        return None
    return text.lower() if text.lower() in ("true", "false") else re.sub(r"^0+(?=\d+$)", "", text)


def _as_type(text: str | None, dtype: pa.DataType) -> object:
    """Conditions are text. Text that is no value of the column's type stays, and equals none."""
    if text is None or pa.types.is_string(dtype):
        return text
    try:
        return pa.scalar(text).cast(dtype).as_py()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return text
