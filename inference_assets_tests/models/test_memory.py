import weakref

import numpy as np
import pandas as pd

from inference_assets import load_ensemble, score
from inference_assets.spark.session import configured
from inference_assets_tests.registry import training_frame


def test_loaded_models_stay_within_their_budget_and_give_the_same_answers(registry):
    def heavy(number):
        weights = np.full(1_000_000, float(number))
        return registry.add_function(lambda frame: frame.x * weights[0])

    frame = training_frame(5)
    ensemble = load_ensemble([heavy(n) for n in range(4)], "sum", {"model_memory_mb": 20})
    loaded = [weakref.ref(ensemble.native.loaded(member)) for member in range(4)]
    assert 1 <= sum(model() is not None for model in loaded) <= 2
    np.testing.assert_allclose(ensemble.predict(frame), 6 * frame.x)


def test_a_batch_is_bounded_in_bytes_by_sparks_own_setting(spark, registry):
    example = pd.DataFrame({"text": ["a"]})
    sizes = registry.add_function(lambda frame: [len(frame)] * len(frame), example=example)
    wide = spark.range(100, numPartitions=1).selectExpr("repeat('a', 100000) AS text")

    def largest_batch(**scoring):
        scored = score(wide, load_ensemble([sizes], scoring=scoring, accept=["rows_scored_alike"]))
        return scored.agg({"prediction": "max"}).collect()[0][0]

    assert (largest_batch(), largest_batch(batch_size=7)) == (100, 7)
    with configured(spark, {"spark.sql.execution.arrow.maxBytesPerBatch": "1000000"}):
        assert largest_batch() <= 11
