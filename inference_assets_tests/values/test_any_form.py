"""A model that was trained on a frame gives its own predictions from each form of that frame."""

import numpy as np
import pandas as pd
import pytest

from inference_assets_tests.registry import train_booster
from inference_assets_tests.values.saving import (
    log_pipeline,
    one_hot_pipeline,
    published,
    save,
    scored_once,
)

FORMS = ("csv", "parquet", "folders", "delta")
ROWS = 60
# Each is the labels of one column, and most of them look like something that they are not.
TEXTS = [
    ["1.10", "1.1", "2.0", "3"],
    ["007", "7", "070", "12"],
    ["2025-01-01 08:00:00", "2025-01-01 20:30:00"],
    ["2025-01-01", "2025-1-2", "2025-12-31"],
    ["True", "False"],
    ["true", "TRUE", "false"],
    ["NA", "EU", "None", "n/a"],
    ["1,5", "2,25", "1.234,5"],
    ["1,234", "850", "12,500"],
    ["1e3", "1E3", "1000", "+1000"],
    ["9007199254740993", "9007199254740992", "0.5"],
    ["40.712775799999997", "40.7127758", "10000000000"],
    ["north", "Zürich", 'a "b", c', "Total"],
]
OTHERS = [
    [1, 3, 12],
    [2**62, 2**62 + 1, -5],
    [0.5, 1.0, 2.25, np.nan],
    [True, False],
    pd.to_datetime(["2025-01-01 08:00", "2025-06-01 00:00"]),
]
# These can name a folder.
PARTITIONS = [
    [1, 3, 12],
    [2025, 2026],
    ["03", "10"],
    ["1.10", "2.0"],
    ["True", "False"],
    ["7", "8"],
]


def generated_frame(seed):
    random = np.random.default_rng(seed)
    pools = {f"text_{at}": TEXTS[at] for at in random.permutation(len(TEXTS))[:8]}
    pools |= {f"other_{at}": OTHERS[at] for at in random.permutation(len(OTHERS))[:3]}
    pools |= {f"part_{at}": PARTITIONS[at] for at in random.permutation(len(PARTITIONS))[:2]}
    columns = {
        n: pd.Series(pool).sample(ROWS, replace=True, random_state=random)
        for n, pool in pools.items()
    }
    frame = pd.DataFrame({name: values.to_numpy() for name, values in columns.items()})
    return frame.assign(x=random.normal(size=ROWS), count=random.integers(3000, size=ROWS))


def trained_models(frame, registry, seed):
    """Yields each model's URI, and what the model itself gives for the frame."""
    categories = list(frame.columns[:-2])
    pipeline = one_hot_pipeline(frame, categories, seed)
    for signed_by in (frame, None):
        yield log_pipeline(registry, pipeline, signed_by), pipeline.predict(frame)
    # LightGBM stores only labels of text, numbers and booleans.
    plain = frame.select_dtypes(exclude="datetime")
    coded = plain.astype({name: "category" for name in categories if name in plain})
    target = np.random.default_rng(seed).normal(size=len(frame))
    settings = {"min_data_in_leaf": 2, "min_data_per_group": 1, "cat_smooth": 0, "cat_l2": 0}
    booster = train_booster(coded, target=target, **settings)
    yield registry.add(booster), booster.predict(coded)


def seeds(count):
    return [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, count))]


@pytest.mark.parametrize("seed", seeds(12))
def test_score_gives_the_models_own_predictions(command, registry, tmp_path, seed):
    frame = generated_frame(seed)
    partitions = [name for name in frame if name.startswith("part_")]
    sources = [save(frame, tmp_path, form, partitions) for form in FORMS]
    for model, expected in trained_models(frame, registry, seed):
        for source in sources:
            assert scored_once(command, source, model) == pytest.approx(expected), (model, source)


@pytest.mark.both_engines
@pytest.mark.slow
@pytest.mark.parametrize("seed", [100, 101])
def test_a_run_gives_the_models_own_predictions(project, registry, seed):
    frame = generated_frame(seed)
    partitions = [name for name in frame if name.startswith("part_")]
    models = dict(trained_models(frame, registry, seed))
    for form in FORMS:
        source = save(frame, project.folder, form, partitions)
        members = [{"model": uri, "output": f"p{at}"} for at, uri in enumerate(models)]
        got = pd.DataFrame(published(project, source, *members))
        for at, expected in enumerate(models.values()):
            assert got[f"p{at}"].tolist() == pytest.approx(expected), (form, at)
