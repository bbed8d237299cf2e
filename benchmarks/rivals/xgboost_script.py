"""A script that streams batches through XGBoost's `inplace_predict` on every core, with no checks.

Arguments: the source, the output, the date, and each product's model URIs as JSON.
"""

import datetime as dt
import json
import sys

import mlflow.xgboost
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable, write_deltalake

source, output, date, members = sys.argv[1:]
models = {
    product: [mlflow.xgboost.load_model(uri) for uri in uris]
    for product, uris in json.loads(members).items()
}
features, kept = next(iter(models.values()))[0].feature_names, ["Id", "Product", "RunDate"]

scored, on_date = [], pc.field("RunDate") == dt.date.fromisoformat(date)
for batch in DeltaTable(source).to_pyarrow_dataset().to_batches([*kept, *features], on_date):
    for product, boosters in models.items():
        rows = batch.filter(pc.equal(batch["Product"], product))
        if not len(rows):
            continue
        matrix = np.asarray(rows.select(features).to_tensor(), np.float32)
        each = [booster.inplace_predict(matrix, validate_features=False) for booster in boosters]
        prediction = pa.array(np.mean(each, axis=0, dtype=np.float64))
        scored.append(rows.select(kept).append_column("prediction", prediction))
write_deltalake(
    output,
    pa.Table.from_batches(scored),
    partition_by="RunDate",
    mode="overwrite",
    predicate=f"RunDate = '{date}'",
)
