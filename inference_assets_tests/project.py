"""A small project on a real engine, Delta and MLflow, driven step by step."""

import datetime as dt
from importlib import import_module

import numpy as np
import pandas as pd
import pyarrow as pa
import yaml

from inference_assets.compute.dispatch import run_step
from inference_assets.config.loading import load_config
from inference_assets.spark.engine import SparkEngine
from inference_assets.spark.frame import SparkFrame
from inference_assets.spark.storage import table_at
from inference_assets.steps import messages
from inference_assets_tests.conftest import QUICK_JVM
from inference_assets_tests.registry import train_booster, training_frame

DAY, NEXT_DAY = dt.date(2026, 1, 1), dt.date(2026, 1, 2)


def feature_rows(count=300, date=DAY, seed=0, products=("A", "A", "A", "B")):
    return training_frame(count, seed).assign(
        id=np.arange(count),
        line=np.resize(np.array(products, object), count),
        half=np.resize(["low", "high", "low"], count),
        day=date,
    )


def failed(report):
    return [check.name for check in report.checks if not check.passed]


def engine_on(spark, state):
    """Without a session, Arrow. A cluster's packages lack it, so its imports wait."""
    if spark is None:
        return import_module("inference_assets.arrow.engine").ArrowEngine(state, 2)
    return SparkEngine(spark)


def collected(rows):
    native = rows.to_native()
    return native if isinstance(native, pa.Table) else native.toArrow()


class Project:
    def __init__(self, engine, registry, folder):
        self.registry, self.folder = registry, folder
        folder.mkdir()
        self.booster = train_booster()
        self.model = registry.add(self.booster)
        self.path = folder / "inference.yaml"
        # What the assets' metadata would hand from one step to the next, by date.
        self.censuses, self.read_backs = {}, {}
        self.settings = {
            "storage": "warehouse",
            "start_date": "2026-01-01",
            "mlflow": {"tracking_uri": registry.uri},
            "features": {
                "source": {"format": "delta", "path": "source"},
                "key": ["id"],
                "product_column": "line",
                "split_column": "half",
                "date_column": "day",
            },
            "layout": {},
            "quality": {},
            "products": {"A": {"ensemble": {"members": [self.model]}}},
        }
        self.use(engine)

    def use(self, engine):
        self.engine, self.spark = engine, getattr(engine, "spark", None)
        own = {"spark_config": dict(QUICK_JVM)} if self.spark else {"kind": "arrow"}
        self.settings["compute"] = {"cores": 2, **own}

    def members(self, *members, product="A"):
        self.settings["products"][product] = {"ensemble": {"members": list(members)}}

    def challenge(self, product="A", **members):
        own = {name: {"members": [member]} for name, member in members.items()}
        self.settings["products"][product]["challengers"] = own

    def save(self):
        """In one step, since another process may be reading it."""
        (draft := self.folder / "draft.yaml").write_text(yaml.safe_dump(self.settings), "utf-8")
        draft.replace(self.path)

    @property
    def config(self):
        self.save()
        return load_config(self.path)

    def frame(self, rows):
        if isinstance(rows, pd.DataFrame):
            rows = pa.Table.from_pandas(rows, preserve_index=False)
        return (
            self.table("unused").rows_of(rows)
            if not self.spark
            else SparkFrame(self.spark.createDataFrame(rows))
        )

    def write(self, rows, files=1, mode="overwrite", to="source"):
        if not self.spark:
            rows = collected(self.frame(rows))
            import_module("deltalake").write_deltalake(
                self.folder / to, rows, mode=mode, schema_mode="merge"
            )
            return
        writer = (
            self.frame(rows).native.repartition(files).write.mode(mode).option("mergeSchema", True)
        )
        writer.format("delta").save(str(self.folder / to))

    def write_parquet(self, rows, name="rows"):
        self.settings["features"]["source"] = {"format": "parquet", "path": "files"}
        (self.folder / "files").mkdir(exist_ok=True)
        rows.to_parquet(
            self.folder / "files" / f"{name}.parquet", index=False, coerce_timestamps="us"
        )

    def step(self, request, date=DAY, **fields):
        return run_step(self.engine, request(config=self.config, date=date, **fields))

    def features(self, date=DAY, **fields):
        report = self.step(
            messages.FeaturesRequest, date, earlier=self.censuses.get(date), **fields
        )
        self.censuses[date] = report.metadata["census"]
        return report

    def upstream_metadata(self, date):
        self.features(date)
        return {"census": self.censuses[date], "read_back": self.read_backs.get(date)}

    def lay_out(self, date=DAY, **fields):
        given = fields or self.upstream_metadata(date)
        report = self.step(
            messages.LayoutRequest, date, scenario=self.config.layout.scenario, **given
        )
        self.read_backs[date] = report.metadata["read_back"]
        return report

    def pin(self, date=DAY, product="A", refresh_models=False):
        fields = {"refreshed": [product] * refresh_models, "census": self.censuses.get(date)}
        return self.step(messages.EnsembleRequest, date, products=[product], **fields).parts[
            product
        ]

    def predict(self, date=DAY, product="A", **fields):
        return self.step(
            messages.PredictionsRequest,
            date,
            product=product,
            **self.upstream_metadata(date),
            **fields,
        )

    def score(self, date=DAY, product="A"):
        self.features(date) if self.config.layout.scenario == "none" else self.lay_out(date)
        self.pin(date, product)
        return self.predict(date, product)

    def challengers(self, date=DAY, product="A", **fields):
        given = self.upstream_metadata(date)
        return self.step(messages.ChallengersRequest, date, product=product, **given, **fields)

    def table(self, name):
        about = str(self.folder / "warehouse" / name), self.folder / "lock"
        if self.spark:
            is_local = self.settings["compute"].get("kind", "local") == "local"
            return table_at(self.spark, *about, is_local)
        return import_module("inference_assets.arrow.table").ArrowTable(*about)

    def read(self, name, by="id"):
        rows = collected(self.table(name).read()).to_pandas()
        return rows.sort_values(by, ignore_index=True)

    def assert_predicted(self, rows, product="A", table="predictions_a"):
        """Exactly the product's rows are published, with the booster's own predictions."""
        expected = rows[rows.line == product].sort_values(["day", "id"])
        got = self.read(table, ["day", "id"])
        keys = ["id", "line", "half", "day"]
        assert got[keys].to_numpy().tolist() == expected[keys].to_numpy().tolist()
        np.testing.assert_allclose(got.prediction, self.booster.predict(expected[["x", "y"]]), 1e-9)
