"""Score a batch with every member that applies to its rows, into one prediction a row."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path

import numpy as np
import pyarrow as pa

from inference_assets.config.scoring import Scoring
from inference_assets.cores import on_threads
from inference_assets.errors import DataError, ModelError, some_of
from inference_assets.models.bundle.contents import Bundle
from inference_assets.models.combining import Applied
from inference_assets.models.faults import Faults
from inference_assets.models.inputs.batch import ALL_ROWS, Batch
from inference_assets.models.inputs.binding import Input, bind
from inference_assets.models.inputs.readings import value_of
from inference_assets.models.members import Members
from inference_assets.models.output import Output, as_struct, covered_by
from inference_assets.models.packed import PackedMembers
from inference_assets.models.pyfunc.finite import not_finite
from inference_assets.models.pyfunc.native import NativeMembers
from inference_assets.models.routes import Route, Router, routes_of
from inference_assets.models.std import STD_NOT_FINITE
from inference_assets.models.unseen import UnseenLabels, count_unseen

# A network's activations take far more memory than its input.
_ROWS_OF_NUMBERS = 4096
_ROWS_OF_ARRAYS = 32


@dataclass(frozen=True)
class Scores:
    # Null where no member applies.
    values: pa.Array
    covered: np.ndarray
    unseen_labels: UnseenLabels
    # Named output -> rows that have a prediction, but no member for it.
    unserved: Counter[str]
    # The members that the probe has found to change their answers with the batch.
    row_dependent: list[str]
    # The members' standard deviation, in the type of the values, if it was asked for.
    std: pa.Array | None = None


@dataclass(frozen=True)
class MemberScores:
    # By position in the manifest, for the members that apply to any of the rows.
    values: dict[int, pa.Array]
    row_count: int
    unseen_labels: UnseenLabels
    row_dependent: list[str]


class BatchScorer:
    """The members of one bundle, bound to columns and called on a batch at a time."""

    def __init__(
        self,
        folder: Path,
        threads: int | None = None,
        scoring: Scoring | None = None,
        gpu: str | None = None,
    ) -> None:
        self.folder, self.scoring = folder, scoring or Scoring()
        self.bundle = Bundle.load(folder)
        self.routes = routes_of(self.bundle)
        self.native = NativeMembers(folder, self.bundle, self.scoring, threads, gpu)
        self.outputs = [Output(plan, self.bundle, self.routes) for plan in self.bundle.outputs]
        self._packed = PackedMembers(folder, self.bundle, self.native)
        self._tensors = [wanted for wanted in self.bundle.inputs if wanted.tensor]
        self._lost_labels = [m for m, own in enumerate(self.bundle.runners) if own.lost_labels]

    def load_members(self) -> None:
        for route in self.routes:
            for member in (*route.native, *self._packed.to_load(route.packed)):
                self.native.loaded(member)

    def bind(self, columns: Sequence[str]) -> dict[Input, str]:
        binding = bind(self._needs, columns)
        for uri, inputs in self.members_given_nothing(binding):
            names = some_of([wanted.name for wanted in inputs])
            raise DataError(
                f"{uri} takes the optional columns {names}, and the features have none of "
                "them. Add one to the source, or map it in the member's `inputs`."
            )
        return binding

    def members_given_nothing(self, present: Container[Input]) -> list[tuple[str, list[Input]]]:
        """The URI and the inputs of each member whose inputs are all optional, and all absent."""
        return [
            (uri, inputs)
            for uri, inputs in self._members_without_required_inputs
            if not any(wanted in present for wanted in inputs)
        ]

    def reject_lost_labels(self) -> None:
        """Raise if a member can be scored only on a frame that brings its pandas categories."""
        for member in self._lost_labels:
            raise ModelError(
                f"{self.bundle.manifest.models[member].uri} needs its pandas categories, which a "
                f"table does not hold, and {self.bundle.runners[member].reason}. Wrap it in a "
                "PythonModel that sets the categories."
            )

    def routing(self, binding: dict[Input, str]) -> dict[Input, str]:
        """The part of a binding that chooses the models."""
        own = {Input(name): binding[Input(name)] for route in self.routes for name in route.when}
        values = {value_of(name) for name in own.values()}
        return own | {each: name for each, name in binding.items() if each.name in values}

    @cached_property
    def is_on_kernel(self) -> bool:
        """If so, threads can share it."""
        return not any(runner.needs_original for runner in self.bundle.runners)

    @cached_property
    def reusing_members(self) -> list[int]:
        """Those with `reuse`, unless they are bare trees, which are quicker than any lookup."""
        pairs = enumerate(zip(self.bundle.manifest.models, self.bundle.runners, strict=True))
        return [member for member, (model, own) in pairs if model.reuse and own.needs_original]

    def prediction_type(
        self,
        find: Callable[[Output, pa.DataType | None], pa.DataType],
        stored: pa.DataType | None = None,
    ) -> pa.DataType:
        """`find` gives an output's type, from that of its earlier values, where it is not known."""
        if (first := self.outputs[0]).plan.name is None:
            return first.known_type(stored) or find(first, stored)
        is_named = stored is not None and pa.types.is_struct(stored)
        fields = {field.name.casefold(): field for field in (stored if stored and is_named else ())}
        for output in self.outputs:
            name = str(output.plan.name)
            old = fields.get(name.casefold())
            dtype = output.known_type(old and old.type) or find(output, old and old.type)
            fields[name.casefold()] = pa.field(old.name if old else name, dtype)
        return pa.struct(fields.values())

    @cached_property
    def batch_size(self) -> int | None:
        """The most rows that a member gets in one call."""
        if self.scoring.batch_size or not self._tensors:
            return self.scoring.batch_size
        shapes = [wanted.tensor.shape for wanted in self._tensors if wanted.tensor]
        return _ROWS_OF_NUMBERS if set(shapes) <= {(), (1,)} else _ROWS_OF_ARRAYS

    def batches(
        self,
        rows: Iterable[pa.RecordBatch],
        binding: dict[Input, str],
        called: Iterable[int] | None = None,
    ) -> Iterator[Batch]:
        """Cut to the batch size, with the next ones' tensors made while one is scored.

        If only some members will be `called`, the others' tensors are not made.
        """
        tensors, inputs = self._tensors, self.bundle.inputs
        if tensors and called is not None:
            read = {inputs[at] for member in called for at in self.bundle.runners[member].inputs}
            tensors = [wanted for wanted in tensors if wanted in read]

        def prepare(batch: Batch) -> Batch:
            for wanted in tensors:
                batch.prepare(wanted)
            return batch

        size, scoring = self.batch_size, self.scoring
        batches = (
            Batch(each.slice(first, size), binding)
            for each in rows
            for first in range(0, len(each), size or len(each) or 1)
        )
        if not (tensors and scoring.prefetch):
            return map(prepare, batches)
        return on_threads(prepare, batches, scoring.loader_workers, scoring.prefetch)

    def score(
        self,
        batch: Batch,
        faults: Faults | None = None,
        dtype: pa.DataType | None = None,
        std: bool = False,
    ) -> Scores:
        """With `faults`, a row that a member fails on is recorded there, and does not raise.

        With no `dtype`, the values have the type that the members give.
        """
        members, router = self.begin_scoring(batch, faults), self.router(batch)
        is_named, every_applied = self.outputs[0].plan.name is not None, []
        values, covered = dict[str, pa.Array](), dict[str, np.ndarray]()
        stds = dict[str, pa.Array]()
        for output in self.outputs:
            applied, name = output.applied(router), str(output.plan.name)
            every_applied += applied
            covered[name] = covered_by(applied, len(batch))
            own_type = dtype and output.type_within(dtype)
            if std:
                values[name], stds[name] = output.values_and_std(members, applied, own_type)
            else:
                values[name] = output.values(members, applied, own_type)
            output.reject_unsound(members, values[name], covered[name])
        any_covered = reduce(np.logical_or, covered.values())
        unserved = {name: any_covered & ~own for name, own in covered.items() if is_named}
        prediction = as_struct(values, any_covered, dtype) if is_named else values[name]
        spread = as_struct(stds, any_covered, dtype) if std and is_named else stds.get(name)
        if spread is not None and faults is not None:
            faults.reject(not_finite(spread), STD_NOT_FINITE)
        unseen, row_dependent = self._findings(batch, every_applied)
        return Scores(prediction, any_covered, unseen, _counted(unserved), row_dependent, spread)

    def score_members(self, batch: Batch) -> MemberScores:
        """Score as `score` does without faults, but keep each member's values apart."""
        members, router = self.begin_scoring(batch, None), self.router(batch)
        values, every_applied = dict[int, pa.Array](), []
        for output in self.outputs:
            every_applied += (applied := output.applied(router))
            values.update(output.of_each_member(members, applied))
        return MemberScores(values, len(batch), *self._findings(batch, every_applied))

    def check_std(self, dtype: pa.DataType) -> None:
        """Raise unless predictions of this type have a standard deviation."""
        for output in self.outputs:
            if (own_type := output.type_within(dtype)) is not None:
                output.std_shape(own_type)

    def router(self, batch: Batch) -> Router:
        return Router(batch, self.bundle.manifest)

    def begin(self, batch: Batch, faults: Faults | None) -> Members:
        if self._lost_labels and not any(map(pa.types.is_dictionary, batch.rows.schema.types)):
            self.reject_lost_labels()
        if faults is not None:
            faults.begin(len(batch), batch.rows)
        self.native.backoff.begin()
        return Members(self.bundle, self._packed, self.native, batch, faults)

    def try_route(self, batch: Batch, route: Route, faults: Faults) -> None:
        """Score every row with a route's members, whatever its condition, to time them."""
        (output,) = (each for each in self.outputs if each.plan.name == route.output)
        output.values(self.begin(batch, faults), [(route, ALL_ROWS)], None)

    def begin_scoring(self, batch: Batch, faults: Faults | None) -> Members:
        # A limit on tasks is set for the sake of a service, where every call is paid for.
        self.native.probes = not self.scoring.max_tasks
        return self.begin(batch, faults)

    def _findings(self, batch: Batch, applied: Applied) -> tuple[UnseenLabels, list[str]]:
        """Return the batch's unseen labels, and the members whose answers depend on a batch."""
        row_dependent = [uri for uri, changes in self.native.probed.items() if changes]
        return count_unseen(batch, applied, self.bundle.inputs), row_dependent

    @cached_property
    def _needs(self) -> dict[Input, str]:
        readers: dict[int, str] = {}
        routing: dict[Input, str] = {}
        for model, runner in zip(self.bundle.manifest.models, self.bundle.runners, strict=True):
            readers = dict.fromkeys(runner.inputs, model.uri) | readers
            routing |= {Input(column): f"The condition on {model.uri}" for column in model.when}
        return routing | {self.bundle.inputs[position]: uri for position, uri in readers.items()}

    @cached_property
    def _members_without_required_inputs(self) -> list[tuple[str, list[Input]]]:
        """The URI and the inputs of each member whose inputs are all optional."""
        members = []
        for model, runner in zip(self.bundle.manifest.models, self.bundle.runners, strict=True):
            inputs = [self.bundle.inputs[position] for position in runner.inputs]
            if inputs and not any(wanted.required for wanted in inputs):
                members.append((model.uri, inputs))
        return members


def _counted(masks: dict[str, np.ndarray]) -> Counter[str]:
    return Counter({name: int(mask.sum()) for name, mask in masks.items() if mask.any()})
