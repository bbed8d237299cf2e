"""Call a member once for the champion and the challengers that have it too.

The champion stages the member's answers beside its predictions, and a challenger's own pass looks
them up. A row that has none, for whatever reason, is asked as if nothing were shared.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial

from inference_assets.config.features import Features
from inference_assets.digest import digest
from inference_assets.engine.table import Table
from inference_assets.models.answers.hashing import columns_of, member_id
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.registry.manifest import PinnedModel
from inference_assets.scoring.lookups import Lookup, StoredAnswers
from inference_assets.scoring.sharing import SHARED_ANSWERS, UNNESTED_TYPES, unnested
from inference_assets.steps.engine import Engine
from inference_assets.steps.messages import PredictionsRequest
from inference_assets.steps.pinned import Ensembles
from inference_assets.steps.predictions.job import ScoringJob
from inference_assets.steps.predictions.staging import SHARING, Sharing

# These decide a member's answers. Its other fields say only where they go.
_CALL_FIELDS = {"content_id", "params", "predict", "inputs", "image", "reuse"}


def to_share(
    models: Ensembles, request: PredictionsRequest, champion: Ensemble, columns: Sequence[str]
) -> Lookup | None:
    """Find the champion's members that a challenger has too. It need not be packed yet."""
    if not (members := _sharable(champion)):
        return None
    theirs = set[str]()
    for name in request.config.products[request.product].challengers:
        with suppress(Exception):  # The challenger's own step reports it.
            if manifest := models.pinned(request.product, name):
                theirs.update(map(_call_of, manifest.models))
    own = champion.bundle.manifest.models
    if not (members := [each for each in members if _call_of(own[each]) in theirs]):
        return None
    binding = champion.bind(columns)
    inputs = (names for each in members for names in columns_of(champion.bundle, each, binding))
    # With the key in the hash, equal inputs keep their own answers, since a model may be random.
    hashed = [*_key(request.config.features), *(name for names in inputs for name in names if name)]
    return _lookup(champion, members, columns, list(dict.fromkeys(hashed)))


def staged_sharing(staged: Table, request: PredictionsRequest) -> Sharing | None:
    """Return what the champion has staged, unless the request is forced and another run did."""
    found = [note.facts.get(SHARING) for note in staged.notes]
    if not (found and all(found)):
        return None
    chunks = [Sharing.model_validate(each) for each in found]
    is_ours = request.forced_run and all(each.forced_run == request.forced_run for each in chunks)
    return chunks[0] if is_ours or not request.force else None


@contextmanager
def with_shared_answers(
    engine: Engine, job: ScoringJob, staged: Table, sharing: Sharing | None
) -> Iterator[ScoringJob]:
    """Within `with`, the challenger's job has the answers that its champion has staged.

    They are copied, so that a challenger that hangs holds no lock that the champion needs.
    """
    with ExitStack() as copies:
        if sharing and job.rows_left and (lookup := _wanted(job, sharing)):
            copy = copies.enter_context(engine.storage(job.request.config).temporary("shared"))
            # A run that was killed while it dropped the table leaves only some of the files.
            with staged.lock(), suppress(*engine.errors):
                staged.refresh()
                if staged_sharing(staged, job.request) == sharing:
                    rows = staged.read().select([SHARED_ANSWERS])
                    own = partial(unnested, list(lookup.members.values()))
                    copy.create_scratch(rows.map_batches(own, UNNESTED_TYPES))
                    job = replace(job, answers=StoredAnswers([(lookup, copy.read())]))
        yield job


def _wanted(job: ScoringJob, sharing: Sharing) -> Lookup | None:
    ensemble, columns = job.models.ensemble, job.input.rows.columns
    every = _lookup(ensemble, _sharable(ensemble), columns, sharing.hashed)
    members = {member: own for member, own in every.members.items() if own in sharing.member_ids}
    return Lookup(every.columns, members) if members and {*sharing.hashed} <= {*columns} else None


def _lookup(
    ensemble: Ensemble, members: Sequence[int], columns: Sequence[str], hashed: Sequence[str]
) -> Lookup:
    """One hash serves all the members, so each one's id has to say which columns it reads."""
    bundle, binding = ensemble.bundle, ensemble.bind(columns)
    ids = {m: digest(member_id(bundle, m), columns_of(bundle, m, binding)) for m in members}
    return Lookup(tuple((name,) for name in hashed), ids)


def _sharable(ensemble: Ensemble) -> list[int]:
    """The kernel is quicker than a lookup, and a member with `reuse` has its own answers."""
    pairs = enumerate(zip(ensemble.bundle.manifest.models, ensemble.bundle.runners, strict=True))
    return [member for member, (model, runner) in pairs if not (runner.forests or model.reuse)]


def _call_of(model: PinnedModel) -> str:
    return model.model_dump_json(include=_CALL_FIELDS)


def _key(features: Features) -> list[str]:
    """Leave out the date and the product, which are the same in every row."""
    return [n for n in features.identity if n not in (features.date, features.product_column)]
