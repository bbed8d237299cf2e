"""One output of an ensemble: its type, and its values for a batch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference_assets.errors import ModelError
from inference_assets.models import combining
from inference_assets.models.bundle.contents import Bundle, OutputPlan
from inference_assets.models.combining import Applied, Shape
from inference_assets.models.members import Members
from inference_assets.models.pyfunc.finite import NOT_FINITE, not_finite
from inference_assets.models.pyfunc.output_types import NUMBER, common_type, is_number
from inference_assets.models.routes import Route, Router
from inference_assets.models.std import RunningStd


class Output:
    def __init__(self, plan: OutputPlan, bundle: Bundle, routes: Sequence[Route]) -> None:
        self.plan, self._combine = plan, bundle.manifest.combine
        self.routes = [route for route in routes if route.output == plan.name]
        self._runners = [bundle.runners[m] for m in bundle.manifest.outputs[plan.name]]
        self._votes = plan.must_combine and self._combine == "vote"
        # Otherwise every number is stored as a double.
        self._keeps_types = self._combine in ("none", "vote") or (
            plan.is_chosen and plan.gives == "label"
        )

    def known_type(self, stored: pa.DataType | None = None) -> pa.DataType | None:
        """Where no model need be called to find it. `stored` is that of earlier predictions."""
        plan, earlier = self.plan.stored_as(stored), self._earlier_classes(stored)
        if plan.is_by_class and (
            earlier or (plan is self.plan and (plan.must_combine or plan.is_chosen))
        ):
            names = {name.casefold(): name for name in [*earlier, *plan.class_names, *earlier]}
            return pa.struct([(name, NUMBER) for name in names.values()])
        if self._votes:
            return None
        if plan.must_combine:
            return pa.list_(NUMBER) if plan.width > 1 else NUMBER
        return (
            NUMBER if self._gives_numbers or (stored == NUMBER and not self._keeps_types) else None
        )

    def found_type(self, seen: Sequence[pa.Array], stored: pa.DataType | None) -> pa.DataType:
        """From outputs that were seen, the signatures, and the type of earlier predictions."""
        declared = [stored or pa.null(), *(runner.output for runner in self._runners)]
        found = common_type(seen, list(dict.fromkeys(declared)))
        if not self._keeps_types:
            as_number = common_type(seen, [NUMBER])  # leaves whole numbers that it would round
            has_values = any(column.null_count < len(column) for column in seen)
            if is_number(found) or (has_values and as_number == NUMBER and stored is None):
                return as_number
        return NUMBER if pa.types.is_null(found) else found

    def within(self, predictions: pa.Array) -> pa.Array:
        name = self.plan.name
        return predictions if name is None else pc.struct_field(predictions, [name])

    def type_within(self, dtype: pa.DataType) -> pa.DataType | None:
        """Return this output's part of a prediction's type."""
        if (name := self.plan.name) is None:
            return dtype
        return next((each.type for each in dtype if each.name.casefold() == name.casefold()), None)

    def applied(self, router: Router) -> Applied:
        return [(route, rows) for route in self.routes if (rows := router.rows(route)) is not None]

    def values(self, members: Members, applied: Applied, dtype: pa.DataType | None) -> pa.Array:
        """Null where no member applies. With no `dtype`, in the type that the members give."""
        dtype = dtype or self._own_type
        if self._votes:
            return combining.voted(members, applied, dtype)
        if dtype is None or (shape := self._shape_of_numbers(dtype)) is None:
            return combining.kept(members, applied, dtype)
        combine = combining.median if self._combine == "median" else combining.weighted
        with np.errstate(invalid="ignore", over="ignore"):
            numbers = combine(members, applied, shape, not self.plan.must_combine)
        return self._as_column(numbers, ~covered_by(applied, len(numbers)), dtype)

    def values_and_std(
        self, members: Members, applied: Applied, dtype: pa.DataType | None
    ) -> tuple[pa.Array, pa.Array]:
        """Return `values`, and in the same type the standard deviation of each number in them."""
        dtype = dtype or self._own_type or NUMBER
        std = RunningStd(members, applied, self.std_shape(dtype))
        values = self.values(replace(members, observe=std.add), applied, dtype)
        with np.errstate(invalid="ignore", over="ignore"):
            numbers = std.result()
        is_null = ~covered_by(applied, len(numbers))
        return values, self._as_column(numbers, is_null, dtype, is_std=True)

    def std_shape(self, dtype: pa.DataType) -> Shape:
        """Return the shape of a row's standard deviation, or raise if the output has none."""
        whose = f"the output {self.plan.name!r}" if self.plan.name else "this ensemble"
        if self._combine == "vote" or self.plan.gives == "label":
            raise ModelError(
                f"`std` needs numbers, and {whose} gives labels. Leave `std` out, or combine "
                "probabilities, with `predict: probability` on the members."
            )
        if (shape := self._shape_of_numbers(dtype)) is None:
            raise ModelError(
                f"`std` needs numbers that members combine, and {whose} keeps one member's own "
                f"{dtype} for each row. Leave `std` out."
            )
        return shape

    def of_each_member(self, members: Members, applied: Applied) -> Iterator[tuple[int, pa.Array]]:
        """Yield each member's values as `values` reads them, with null where it does not apply."""
        count, dtype = len(members.batch), self._own_type
        for route, rows in applied:
            if dtype is None or (shape := self._shape_of_numbers(dtype)) is None:
                for member, parts in members.columns(route, rows, dtype):
                    yield member, combining.joined(parts, count, dtype)
                continue
            for member, numbers in members.numbers(route, rows, shape, not self.plan.must_combine):
                column = self._as_column(numbers, np.zeros(len(numbers), bool), dtype)
                yield member, combining.joined([(rows, column)], count, dtype)

    def reject_unsound(self, members: Members, values: pa.Array, covered: np.ndarray) -> None:
        """Combined values, and single numbers. Other outputs were judged as they were given."""
        is_ours = self.plan.must_combine or self.plan.stored_as(values.type).is_by_class
        if members.faults and (pa.types.is_floating(values.type) or (is_ours and not self._votes)):
            members.faults.reject(not_finite(values, nulls_too=True) & covered, NOT_FINITE)

    def _shape_of_numbers(self, dtype: pa.DataType) -> Shape | None:
        """Return the shape of a row's numbers, or None if a member's output is kept as it is."""
        plan = self.plan.stored_as(dtype)
        if dtype == NUMBER or plan.must_combine or (plan.is_by_class and pa.types.is_struct(dtype)):
            return () if dtype == NUMBER or plan.pair else (plan.width,)
        return None

    def _earlier_classes(self, stored: pa.DataType | None) -> list[str]:
        """The fields of earlier predictions, unless they stood for something else."""
        names = stored.names if stored is not None and pa.types.is_struct(stored) else []
        own = {name.casefold() for name in self.plan.stored_as(stored).class_names}
        return names if own & {name.casefold() for name in names} else []

    def _as_column(
        self, numbers: np.ndarray, is_null: np.ndarray, dtype: pa.DataType, is_std: bool = False
    ) -> pa.Array:
        if dtype == NUMBER:
            return pa.array(numbers, mask=is_null)
        if pa.types.is_list(dtype):
            offsets = np.arange(len(numbers) + 1, dtype=np.int32) * self.plan.width
            items = pa.array(numbers.ravel(), mask=is_null.repeat(self.plan.width))
            return pa.ListArray.from_arrays(offsets, items, dtype, mask=pa.array(is_null))
        # The probabilities of two classes add up to 1, and so they deviate alike.
        shares = (numbers if is_std else 1 - numbers, numbers) if self.plan.pair else numbers.T
        names = map(str.casefold, self.plan.stored_as(dtype).class_names)
        by_name = dict(zip(names, shares, strict=True))
        unknown = np.zeros(len(numbers))  # a class that only earlier members knew
        fields = [pa.array(by_name.get(n.casefold(), unknown), mask=is_null) for n in dtype.names]
        return pa.StructArray.from_arrays(fields, fields=list(dtype), mask=pa.array(is_null))

    @cached_property
    def _own_type(self) -> pa.DataType | None:
        return self.known_type()

    @cached_property
    def _gives_numbers(self) -> bool:
        if any(runner.is_plain for runner in self._runners):
            return True
        fit = (is_number(each.output) and each.output != pa.int64() for each in self._runners)
        return not self._keeps_types and all(fit)


def as_struct(
    values: dict[str, pa.Array], covered: np.ndarray, dtype: pa.DataType | None
) -> pa.Array:
    """`dtype` may have outputs that only earlier dates had, which are null."""
    fields = list(dtype) if dtype else [pa.field(name, each.type) for name, each in values.items()]
    own = {name.casefold(): each for name, each in values.items()}
    columns = [own.get(f.name.casefold(), pa.nulls(len(covered), f.type)) for f in fields]
    return pa.StructArray.from_arrays(columns, fields=fields, mask=pa.array(~covered))


def covered_by(applied: Applied, count: int) -> np.ndarray:
    covered = np.zeros(count, bool)
    for _, rows in applied:
        covered[rows] = True
    return covered
