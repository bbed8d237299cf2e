"""Save one frame in each of the forms that a source can have, and score it in each way."""

from importlib import import_module
from uuid import uuid4

import mlflow.sklearn
import numpy as np
import pandas as pd
from mlflow.models import infer_signature
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from inference_assets_tests.project import DAY


def one_hot_pipeline(frame, categories, seed=0):
    """Every label has an effect of its own, and an unknown one is ignored without a word."""
    encoder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((encoder, categories), remainder="passthrough")
    target = np.random.default_rng(seed).normal(size=len(frame))
    return make_pipeline(columns, Ridge(1e-3)).fit(frame, target)


def log_pipeline(registry, model, signed_by=None, **options):
    signature = False if signed_by is None else infer_signature(signed_by)
    options |= {"signature": signature, "serialization_format": "cloudpickle"}
    return registry.add(model, flavor=mlflow.sklearn, **options)


def save(frame, folder, form, partitions=()):
    """Returns the source's settings. The rows get a key, `id`, and a date."""
    rows, path = frame.assign(id=np.arange(len(frame)), day=DAY), folder / f"rows_{form}"
    if form == "csv":
        rows.to_csv(path := path.with_suffix(".csv"), index=False)
    elif form == "parquet":
        rows.to_parquet(path := path.with_suffix(".parquet"), coerce_timestamps="us")
    elif form == "delta":
        import_module("deltalake").write_deltalake(path, rows)
    else:
        for values, own in rows.groupby(list(partitions)):
            # Whole numbers are padded, as a job that writes month=03 does.
            names = [f"{v:02}" if isinstance(v, int | np.integer) else v for v in values]
            place = path.joinpath(*map("{}={}".format, partitions, names))
            place.mkdir(parents=True)
            own.drop(columns=list(partitions)).to_parquet(
                place / "part.parquet", index=False, coerce_timestamps="us"
            )
    return {"format": "parquet" if form == "folders" else form, "path": str(path)}


def scored_once(command, source, model, *more):
    """Returns the predictions of the `score` command, in the order of the key."""
    output = f"{source['path']}.scored.parquet"
    code, _, errors = command("score", source["path"], "--model", model, "--output", output, *more)
    assert (code, errors) == (0, "")
    return pd.read_parquet(output).sort_values("id").prediction.tolist()


def use_source(project, source, *members, storage="warehouse"):
    project.settings["features"] = {"source": source, "key": ["id"], "date_column": "day"}
    project.settings |= {"storage": storage, "layout": {"scenario": "none"}}
    project.censuses = {}
    project.members(*members)


def published(project, source, *members):
    """Returns the predictions of a run, in a warehouse of its own and the order of the key."""
    name = uuid4().hex
    use_source(project, source, *members, storage=f"warehouse/{name}")
    assert not project.score().blockers
    return project.read(f"{name}/predictions_a").prediction.tolist()
