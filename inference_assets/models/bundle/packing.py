"""Build a bundle: download each model, pack its trees, and try them against the original."""

import pickle
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from inference_assets.errors import InferenceError, first_line
from inference_assets.models.bundle.borrowing import Borrowed
from inference_assets.models.bundle.candidates import Candidate, candidate_of
from inference_assets.models.bundle.contents import (
    MODELS,
    SHAP_TREES,
    TARGETS,
    TREES,
    WRAPPED,
    Bundle,
    Reading,
    Runner,
)
from inference_assets.models.bundle.environment import requirement_lines
from inference_assets.models.bundle.output_plans import plan_output
from inference_assets.models.bundle.wrapped import pack_wrapped
from inference_assets.models.inputs.binding import Input
from inference_assets.models.inputs.encoders import encoders_behind_own_code
from inference_assets.models.inputs.example import with_example_types
from inference_assets.models.inputs.signature import (
    model_inputs,
    model_output,
    optional_outputs,
    output_width,
)
from inference_assets.models.inputs.training import with_text_for_encoders
from inference_assets.models.pyfunc.classes import Target, target_of
from inference_assets.models.pyfunc.logged import LoggedModel
from inference_assets.models.pyfunc.methods import can_classify
from inference_assets.models.pyfunc.missing_text import missing_text
from inference_assets.models.pyfunc.parts import has_trees
from inference_assets.models.pyfunc.probabilities import SECOND_OF_TWO
from inference_assets.models.pyfunc.wrappers import is_wrapper
from inference_assets.models.registry.manifest import Manifest, PinnedModel
from inference_assets.models.workers.watchdog import running
from inference_assets.trees.forest import Forest, LostLabels, UnsupportedModel
from inference_assets.trees.layout import MOST_COLUMNS
from inference_assets.trees.pack import pack
from inference_assets.trees.pack_shap import has_covers, save_for_shap
from inference_assets.trees.packed import PackedForests
from inference_assets.trees.verify import disagreement

_Candidates = list[tuple[Runner, Candidate]]


def build_bundle(
    manifest: Manifest,
    download: Callable[[PinnedModel], Path],
    folder: Path,
    lender: Path | None = None,
) -> None:
    """The models that are packed in the bundle `lender` are taken from there."""
    borrowed = Borrowed(manifest, lender) if lender else None
    known = borrowed.members() if borrowed else {}
    positions: dict[Input, int] = {}
    runners, candidates, targets = [], [], []
    for position, pinned in enumerate(manifest.models):
        if position in known:
            (runner, inputs, target), candidate = known[position], None
        else:
            files, votes = download(pinned), manifest.combine == "vote"
            with running(pinned.uri, "loading"):
                runner, inputs, target, candidate = _read(pinned, files, votes, folder)
        runner.inputs = tuple(positions.setdefault(each, len(positions)) for each in inputs)
        runners.append(runner)
        targets.append(target)
        candidates += [(runner, candidate)] if candidate else []
    plans = []
    for name, members in manifest.outputs.items():
        plan, class_columns = plan_output(manifest, name, targets)
        plans.append(plan)
        for member in members:
            runners[member].class_columns = class_columns.get(manifest.models[member].label)
    if borrowed:
        borrowed.check_forms(runners)
    readings = _share_readings(candidates)
    if candidates := [each for each in candidates if each[0].reason is None]:
        _pack_and_verify(candidates, readings, folder / TREES)
        _save_raw_scores(candidates, readings, folder / SHAP_TREES)
    if borrowed:
        own = PackedForests.load(folder / TREES) if candidates else pack([], [])
        borrowed.add_forests(runners, own).save(folder / TREES)
    (folder / TARGETS).write_bytes(pickle.dumps(targets))
    for pinned, runner in zip(manifest.models, runners, strict=True):
        if runner.needs_original:
            files = folder / MODELS / pinned.content_id
            shutil.copytree(download(pinned), files, dirs_exist_ok=True)
    Bundle(
        manifest=manifest,
        inputs=tuple(positions),
        runners=tuple(runners),
        readings=tuple(readings),
        outputs=tuple(plans),
    ).save(folder)


def _read(
    pinned: PinnedModel, files: Path, votes: bool, folder: Path
) -> tuple[Runner, tuple[Input, ...], Target, Candidate | None]:
    model = LoggedModel(pinned.uri, files, threads=1).with_params(pinned)
    predict = pinned.predict or ("label" if votes and can_classify(model.native) else None)
    model = model.giving(predict)
    inputs = with_example_types(files, model_inputs(model, pinned.inputs, pinned.image))
    inputs = with_text_for_encoders(model, inputs)
    estimator = None if model.may_give_another_output else model.estimator
    target = target_of(estimator, model.method, output_width(model))
    runner = Runner(
        inputs=(),
        predict=predict,
        kind=target.kind,
        optional_outputs=tuple(optional_outputs(model)),
        has_trees=has_trees(model.estimator),
        output_schema=_serialized(model_output(model)),
        requirements=tuple(requirement_lines(files)),
        is_revised=bool(model.flavor or model.takes_pools or missing_text(model.estimator))
        or any(encoders_behind_own_code(model.estimator, inputs))
        or bool(predict and model.tree_range),
    )
    try:
        if model.native is None or inputs[0].tensor:
            raise UnsupportedModel(f"it is loaded by {model.loader}, not by a tree library")
        if pinned.params:
            raise UnsupportedModel("it has `params`, which only its own library reads")
        if runner.has_trees and is_wrapper(model.parts.estimator):
            _save_wrapped(model, folder / WRAPPED / pinned.content_id)
            runner.has_stand_ins = True
            return runner, inputs, target, None
        candidate = candidate_of(model, inputs)
    except InferenceError as error:
        runner.reason = f"it could not be checked: {error.__cause__ or error}"
    except UnsupportedModel as reason:
        runner.reason = str(reason)
        # A wrapper's transformers may make the categories themselves.
        runner.lost_labels = isinstance(reason, LostLabels) and not model.is_wrapped
        if runner.lost_labels and not (model.schema and model.schema.is_tensor_spec()):
            # Any column may be one of the categories, so none is cast.
            inputs = tuple(replace(wanted, dtype=None) for wanted in inputs)
    except Exception as error:  # such as a library version that stores its models differently
        runner.reason = f"it could not be read: {type(error).__name__}: {first_line(error)}"
    else:
        trees, labels = candidate.trees, target.classes[0] if target.classes else ()
        runner.labels = labels if trees.head.gives == "label" else ()
        width = 1 if runner.labels or trees.single() else len(trees.forests)
        return runner, candidate.inputs, replace(target, width=width), candidate
    return runner, inputs, target, None


def _save_wrapped(model: LoggedModel, file: Path) -> None:
    packed = pack_wrapped(model)
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(pickle.dumps(packed))


def _share_readings(candidates: _Candidates) -> list[Reading]:
    """Members that read one transform alike get one list of the features that any of them uses."""
    sharing: dict[str, tuple[Reading, list[Runner], set[int]]] = {}
    for runner, candidate in candidates:
        if own := candidate.reading:
            key = own.model_dump_json(exclude={"used"})
            _, runners, used = sharing.setdefault(key, (own, [], set()))
            if len(used.union(own.used)) > MOST_COLUMNS:
                runner.reason = f"the members split on over {MOST_COLUMNS:,} features"
            else:
                runners.append(runner)
                used.update(own.used)
    for position, (_, runners, _) in enumerate(sharing.values()):
        for runner in runners:
            runner.reading = position
    return [own.model_copy(update={"used": tuple(sorted(u))}) for own, _, u in sharing.values()]


def _pack_and_verify(candidates: _Candidates, readings: list[Reading], folder: Path) -> None:
    forests: list[Forest] = []
    columns: list[list[int]] = []
    for runner, candidate in candidates:
        own, places = _forests_of(runner, candidate), _places(runner, candidate, readings)
        runner.forests = tuple(range(len(forests), len(forests) + len(own)))
        forests, columns = forests + own, columns + [places] * len(own)
    packed = pack(forests, columns)
    for runner, candidate in candidates:
        probe = dict(zip(columns[runner.forests[0]], candidate.probe, strict=True))
        sums = packed.predict(list(map(probe.get, range(max(probe) + 1))), np.array(runner.forests))
        runner.reason = _disagreement(runner, candidate, sums)
        if runner.reason is not None:
            runner.forests, runner.head, runner.reading = (), None, None
    folder.mkdir()
    packed.save(folder)


def _save_raw_scores(candidates: _Candidates, readings: list[Reading], folder: Path) -> None:
    """For the contributions of the members that give one number."""
    forests: list[Forest] = []
    columns: list[list[int]] = []
    for runner, candidate in candidates:
        picks = runner.class_columns
        wanted = [None] if picks is None else [at for own in picks or SECOND_OF_TWO for at in own]
        if runner.forests and len(wanted) == 1 and (raw := candidate.trees.raw_score(wanted[0])):
            runner.link, own = raw
            runner.raw_forests = tuple(range(len(forests), len(forests) + len(own)))
            runner.has_covers = all(map(has_covers, own))
            forests += own
            columns += [_places(runner, candidate, readings)] * len(own)
    save_for_shap(forests, columns, folder)


def _places(runner: Runner, candidate: Candidate, readings: list[Reading]) -> list[int]:
    """The kernel's column for each feature of its forests."""
    if candidate.reading and runner.reading is not None:
        return np.searchsorted(readings[runner.reading].used, candidate.reading.used).tolist()
    return list(runner.inputs)


def _forests_of(runner: Runner, candidate: Candidate) -> list[Forest]:
    """Also tells the runner how to make its output of their sums."""
    trees, returns = candidate.trees, candidate.expected.dtype
    runner.accepts_missing = all(forest.accepts_missing for forest in trees.forests)
    runner.accepts_infinite = all(forest.accepts_infinite for forest in trees.forests)
    single = trees.single() if runner.class_columns in (None, SECOND_OF_TWO) else None
    if single and not candidate.reading:
        return [single]
    runner.head, runner.has_inverse = trees.head, candidate.has_inverse
    runner.returns = "object" if returns.kind == "U" else returns.name
    if runner.labels and pa.types.is_null(runner.output):
        runner.output_schema = _serialized(pa.array(np.array(runner.labels, runner.returns)).type)
    return list(trees.forests)


def _disagreement(runner: Runner, candidate: Candidate, sums: np.ndarray) -> str | None:
    got = runner.head.output(sums) if runner.head else sums[0]
    expected, trees = candidate.expected, candidate.trees
    if runner.labels:
        positions = {label: position for position, label in enumerate(runner.labels)}
        expected = np.array([positions.get(label, -1) for label in expected.ravel().tolist()])
    elif trees.head.gives == "probabilities" and len(sums) == 1:
        # The first of two is one less the second, which has lost its small digits.
        got, expected = got.reshape(len(got), -1)[:, -1], expected[:, -1]
    elif got.ndim == 1:
        expected = expected.ravel()
    return disagreement(trees.whole(), got, expected)


def _serialized(dtype: pa.DataType) -> bytes:
    return bytes(pa.schema({"output": dtype}).serialize())
