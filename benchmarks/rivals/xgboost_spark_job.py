"""A plain Spark job: one pass of `mapInArrow` over XGBoost, Delta to Delta, with no checks.

Arguments: the source, the output, the date, and each product's model URIs as JSON.
"""

import json
import sys

import mlflow.xgboost
import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

source, output, date, members = sys.argv[1:]
models = {
    product: [mlflow.xgboost.load_model(uri) for uri in uris]
    for product, uris in json.loads(members).items()
}
features = next(iter(models.values()))[0].feature_names


def predict(batches):
    for boosters in models.values():
        for booster in boosters:
            booster.set_param("nthread", 1)  # Spark runs a task on each core.
    for batch in batches:
        matrix = np.column_stack([batch[name].to_numpy() for name in features])
        products, result = batch["Product"].to_numpy(zero_copy_only=False), np.empty(len(batch))
        for product, boosters in models.items():
            if (own := products == product).any():
                rows = matrix[own].astype(np.float32)
                each = [b.inplace_predict(rows, validate_features=False) for b in boosters]
                result[own] = np.mean(each, axis=0, dtype=np.float64)
        yield batch.select(["Id", "Product", "RunDate"]).append_column(
            "prediction", pa.array(result)
        )


spark = (
    SparkSession.builder.config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
    .config("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog")
    .getOrCreate()
)
on_date = f"RunDate = '{date}'"
rows = spark.read.load(source, "delta").where(on_date)
scored = rows.mapInArrow(predict, "Id long, Product string, RunDate date, prediction double")
scored.write.save(output, "delta", "overwrite", "RunDate", replaceWhere=on_date)
