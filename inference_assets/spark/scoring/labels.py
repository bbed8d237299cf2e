"""Count a whole DataFrame's unseen labels before it is scored.

A task sees only its partition, which may hold nothing but one new label, so it cannot judge.
"""

import pickle
from collections.abc import Iterable, Iterator
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame

from inference_assets.models.bundle.contents import Bundle
from inference_assets.models.ensemble import Ensemble
from inference_assets.models.inputs.batch import Batch
from inference_assets.models.routes import Router, routes_of
from inference_assets.models.unseen import UnseenLabels, count_unseen
from inference_assets.scoring.task import ScoringTask, numbered_names
from inference_assets.spark.columns import selected


def unseen_labels(frame: DataFrame, ensemble: Ensemble, task: ScoringTask) -> UnseenLabels:
    """Takes one job, which reads only the labelled columns, and none if there are no such."""
    inputs, binding = ensemble.bundle.inputs, task.binding
    wanted = (inputs[at] for route in ensemble.routes for at in route.labelled)
    labelled = list(dict.fromkeys(binding[each] for each in wanted if each in binding))
    if not labelled:
        return UnseenLabels()
    routing = list(dict.fromkeys(ensemble.routing(binding).values()))
    names = list(dict.fromkeys([*routing, *labelled]))
    numbered = dict(zip(names, numbered_names(len(names)), strict=True))
    # Each column is grouped by itself, and is null beside the others' groups, so that Python gets
    # a row for each distinct label and not for each combination of labels.
    groups = [[*routing, name] for name in labelled if name not in routing] or [routing]
    sets = [[numbered[name] for name in group] for group in groups]
    columns = selected(frame, names).toDF(*numbered.values())
    counted = columns.groupingSets(sets, *numbered.values()).count()
    rows = counted.mapInArrow(partial(_count, task, names), "counts binary").collect()
    total = UnseenLabels.total(pickle.loads(row.counts) for row in rows)
    # Every grouping has counted each row, and each value of a column that routes.
    for name in total.rows:
        total.rows[name] //= len(groups)
    for name in {each.name for each, column in binding.items() if column in routing}:
        if name in total.counts:
            total.counts[name] //= len(groups)
    return total


def _count(
    task: ScoringTask, names: list[str], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    bundle = Bundle.load(task.shipped() if task.shipped else task.folder)
    routes, total = routes_of(bundle), UnseenLabels()
    for groups in batches:
        batch = Batch(groups.rename_columns([*names, "\0rows"]), task.binding)
        router = Router(batch, bundle.manifest)
        applied = [(route, rows) for route in routes if (rows := router.rows(route)) is not None]
        total.add(count_unseen(batch, applied, bundle.inputs, groups.column(-1).to_numpy()))
    yield pa.record_batch({"counts": [pickle.dumps(total)]})
