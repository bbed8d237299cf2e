"""Compare predictions with the known answers in `features.label`, or in late labels."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

import pyarrow as pa

from inference_assets.config.column_names import ColumnNames
from inference_assets.engine.changes import Copy
from inference_assets.engine.dialect import SPARK, Dialect
from inference_assets.engine.frame import Frame
from inference_assets.engine.types import is_numeric, type_name
from inference_assets.errors import DataError, did_you_mean
from inference_assets.models.bundle.contents import OutputPlan
from inference_assets.models.inputs.binding import Label
from inference_assets.models.pyfunc.output_types import NUMBER, is_number
from inference_assets.models.pyfunc.probabilities import MEANS_YES
from inference_assets.steps.predictions.measures import (
    MOST_PARTS,
    Measure,
    Value,
    as_double,
    field_of,
    output_of,
    parts_of,
    sampled,
)

LABEL = "_known_answer"
OF_NO_CLASS = "labels_of_no_class"
_LEAST_PROBABILITY = 1e-15


def label_column(rows: Frame, name: str) -> Copy:
    if (own := ColumnNames(types := rows.types).resolve(name)) in types:
        return Copy(own, NUMBER if is_number(types[own]) else types[own])
    remedy = did_you_mean(name, types) or " Add it, with nulls where it is not known."
    raise DataError(f"The source has no column {name!r}, which is named as the label.{remedy}")


def refuse_an_unfit_label(
    label: pa.DataType, predicted: pa.DataType, outputs: Sequence[OutputPlan], name: str
) -> None:
    # Either dialect shows which measures there would be.
    if label_measures(SPARK, Value("", label), Value("", predicted), outputs):
        return
    wanted = "a number" if is_number(predicted) else type_name(predicted)
    if outputs[0].is_by_class and not outputs[0].name:
        wanted = "one of the models' classes"
    elif pa.types.is_struct(predicted):
        wanted = f"a struct with some of the fields {', '.join(predicted.names)}"
    raise DataError(
        f"The label, {name!r}, is {type_name(label)}. Make it {wanted} in the source, with a "
        "`schema` or a cast."
    )


def label_measures(
    dialect: Dialect, whole: Value, predicted: Value, outputs: Sequence[OutputPlan]
) -> list[Measure]:
    """They leave out the rows whose label is not known. None if the label fits no output."""
    measures = []
    for plan in outputs:
        answer = output_of(dialect, whole, plan)
        own = _Comparison(dialect, output_of(dialect, predicted, plan), answer, plan).measures()
        measures += [m._replace(name=f"{m.name}_{plan.name}") if plan.name else m for m in own]
    count = Measure("error", "labelled_rows", f"count(CASE WHEN {is_known(whole)} THEN 1 END)")
    return [count, *measures] if measures else []


def class_warnings(errors: Mapping[str, float]) -> list[str]:
    return [
        f"{count:,.0f} labels are none of the models' classes, so log_loss and auc are not those "
        "of every labelled row. Spell them as in training, or make them null."
        for name, count in errors.items()
        if name.startswith(OF_NO_CLASS)
    ]


class _Comparison:
    def __init__(self, dialect: Dialect, value: Value, answer: Value, plan: OutputPlan) -> None:
        self._dialect, self._value, self._answer = dialect, value, answer
        self._plan = plan.stored_as(value.type)
        self._known = is_known(answer) + (f" AND {value.sql} IS NOT NULL" if plan.name else "")

    def measures(self) -> Iterator[Measure]:
        plan, value, answer = self._plan, self._value, self._answer
        if plan.gives == "probability" and (is_number(answer.type) or answer.type == pa.string()):
            yield from self._of_probabilities()
        if not is_number(value.type):
            yield from self._accuracies()
        elif is_number(answer.type):
            error = f"({as_double(value.sql)} - {as_double(answer.sql)})"
            if not (plan.is_chosen and plan.gives):
                yield from self._of_numbers(error)
            if plan.gives == "label" or not pa.types.is_floating(value.type):
                yield self._share("accuracy", f"{error} = 0")

    def _of_numbers(self, error: str) -> Iterator[Measure]:
        squares = self._over_known("avg", f"{error} * {error}")
        spread = self._over_known("var_pop", as_double(self._answer.sql))
        yield self._mean("mae", f"abs({error})")
        yield Measure("error", "rmse", f"sqrt({squares})")
        yield Measure("error", "bias", self._over_known("avg", error))
        yield Measure("error", "r2", f"1 - {squares} / nullif({spread}, 0)")
        if level := self._plan.quantile:
            loss = f"greatest({1 - level:f} * {error}, {-level:f} * {error})"
            yield self._mean("pinball_loss", loss)
        if level or self._plan.name:  # for a quantile, which should be about its level
            yield self._share("labels_below", f"{error} > 0")

    def _of_probabilities(self) -> Iterator[Measure]:
        plan, value, known = self._plan, self._value, self._known
        tests = [_is_class(self._answer, label) for label in plan.classes]
        if plan.classes and not any(tests):
            return
        of_a_class = [test for test in map(partial(_is_class, self._answer), plan.pair) if test]
        of_a_class += filter(None, tests if plan.is_by_class else ())
        if not plan.classes:
            text = f"lower(CAST({self._answer.sql} AS STRING))"
            tests = [f"{text} IN {tuple(word for word, is_yes in MEANS_YES.items() if is_yes)}"]
            of_a_class = [f"{text} IN {tuple(MEANS_YES)}"]
            known += f" AND {of_a_class[0]}"
        parts, otherwise = list(parts_of(self._dialect, value, plan).values()), "0"
        if is_number(value.type):
            parts, otherwise = [value], f"1 - {value.sql}"
        if len(parts) != len(tests):  # independent labels
            return
        pairs = [(t, as_double(part.sql)) for t, part in zip(tests, parts, strict=True) if t]
        given = f"CASE {' '.join(f'WHEN {t} THEN {p}' for t, p in pairs)} ELSE {otherwise} END"
        loss = f"-ln(greatest({given}, {_LEAST_PROBABILITY}))"
        yield self._mean("log_loss", loss, known)
        if of_a_class:
            cases = " ".join(f"WHEN {test} THEN NULL" for test in of_a_class)
            others = f"count(CASE {cases} WHEN {self._known} THEN 1 END)"
            yield Measure("error", OF_NO_CLASS, f"nullif({others}, 0)")
        for test, share in pairs if len(pairs) <= MOST_PARTS else ():
            # The sign says whether the row is of the class, so zero must not be one.
            signed = f"(CASE WHEN {test} THEN 1 ELSE -1 END) * ({share} + 1e-300)"
            yield Measure("ranking", "auc", sampled(signed, known))

    def _accuracies(self) -> Iterator[Measure]:
        value, answer, field = self._value, self._answer, partial(field_of, self._dialect)
        if not pa.types.is_struct(value.type):
            is_text = value.type == pa.string() and is_number(answer.type)
            if is_text or type_name(value.type) == type_name(answer.type):
                yield self._share("accuracy", self._is_right(value, answer))
            return
        pairs = {name: (field(value, name), field(answer, name)) for name in value.type.names}
        if right := {name: self._is_right(a, b) for name, (a, b) in pairs.items() if a and b}:
            # Not a chain of ANDs, which overflows Spark's stack for a struct of many fields.
            yield self._share("accuracy", f"least(true, {', '.join(right.values())})")
            yield from (self._share(f"accuracy_{name}", each) for name, each in right.items())

    def _is_right(self, given: Value, answer: Value) -> str:
        (got, got_type), (known, known_type) = given, answer
        if is_numeric(got_type) and is_numeric(known_type):
            return f"({got} IS NOT DISTINCT FROM {known})"  # a cast would drop a fraction
        if known_type == pa.string() and is_numeric(got_type):
            return self._is_right(answer, given)
        cast = f"try_cast({got} AS {self._dialect.type_sql(known_type)})"
        is_equal = f"{cast} IS NOT DISTINCT FROM {known}"
        return f"(CASE WHEN {known} IS NULL THEN {got} IS NULL ELSE {is_equal} END)"

    def _share(self, name: str, condition: str) -> Measure:
        return self._mean(name, as_double(f"({condition})"))

    def _mean(self, name: str, value: str, known: str | None = None) -> Measure:
        of_a_row = f"(CASE WHEN {known or self._known} THEN {value} END)"
        return Measure("error", name, f"avg({of_a_row})", of_a_row)

    def _over_known(self, aggregate: str, value: str) -> str:
        return f"{aggregate}(CASE WHEN {self._known} THEN {value} END)"


def is_known(answer: Value) -> str:
    if not is_number(answer.type):
        return f"{answer.sql} IS NOT NULL"
    number = as_double(answer.sql)
    return f"NOT isnan({number}) AND abs({number}) != CAST('Infinity' AS DOUBLE)"


def _is_class(answer: Value, label: Label) -> str | None:
    """None if no value of the answer's type can be that class."""
    if not is_number(answer.type):  # in hex, so that no class is read as SQL
        return f"hex({answer.sql}) = '{str(label).encode().hex().upper()}'"
    with suppress(ValueError):
        if math.isfinite(number := float(label)):
            return f"{as_double(answer.sql)} = CAST('{number!r}' AS DOUBLE)"
    return None
