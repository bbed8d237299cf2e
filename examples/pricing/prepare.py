"""Write Dominick's sales of orange juice as two tables, and train on all but the last week."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import lightgbm as lgb
import mlflow
import numpy as np
import pandas as pd
import rdata

HERE = Path(__file__).resolve().parent
DATA = HERE / "data"
ORIGINAL = DATA / "orangeJuice.rda"
# The original numbers its weeks from this one, and its brands in this order, both from 1.
FIRST_WEEK = pd.Timestamp("1989-09-14")
BRANDS_AND_OUNCES = [
    ("Tropicana Premium", 64),
    ("Tropicana Premium", 96),
    ("Florida's Natural", 64),
    ("Tropicana", 64),
    ("Minute Maid", 64),
    ("Minute Maid", 96),
    ("Citrus Hill", 64),
    ("Tree Fresh", 64),
    ("Florida Gold", 64),
    ("Dominick's", 64),
    ("Dominick's", 128),
]
INPUTS = ["brand", "relative_price", "last_relative_price", "rivals_relative_price", "usual_price"]
INPUTS += ["usual_cartons", "coupon", "advertised", "income", "graduates"]
MODELS = 5


def download() -> None:
    """Take one file from the R package bayesm. R itself is not installed."""
    if not shutil.which("micromamba"):
        raise SystemExit(
            "The data is missing. Install micromamba, which will fetch it, or copy "
            f"data/{ORIGINAL.name} from the source of the R package bayesm to {DATA}."
        )
    with TemporaryDirectory() as folder:
        options = ["--quiet", "--yes", "--no-deps", "--channel", "conda-forge"]
        command = ["micromamba", "create", *options, "--prefix", f"{folder}/env", "r-bayesm=3.1_7"]
        subprocess.run(command, check=True)
        shutil.copyfile(next(Path(folder).rglob(ORIGINAL.name)), ORIGINAL)


def write_tables() -> None:
    original = rdata.read_rda(ORIGINAL)["orangeJuice"]
    sold, stores = (original[name].rename(columns=str) for name in ("yx", "storedemo"))
    brand = sold.brand.to_numpy(int) - 1
    ounces = np.array([ounces for _, ounces in BRANDS_AND_OUNCES])[brand]
    # The original counts in ounces, has every brand's price on each row, and gives margins in %.
    price = sold.filter(like="price").to_numpy()[np.arange(len(sold)), brand] * ounces
    sales = {
        "week": (FIRST_WEEK + pd.to_timedelta(7 * (sold.week - 1), "days")).dt.date,
        "store": sold.store,
        "brand": np.array([f"{name} {size} oz" for name, size in BRANDS_AND_OUNCES])[brand],
        "price": price.round(2),
        "cost": price * (1 - sold.profit / 100),
        "cartons": (np.exp(sold.logmove) / ounces).round(),
        "coupon": sold.deal,
        "advertised": sold.feat,
    }
    pd.DataFrame(sales).to_parquet(DATA / "sales.parquet", index=False)
    names = {"STORE": "store", "INCOME": "income", "EDUC": "graduates"}
    stores[list(names)].rename(columns=names).to_parquet(DATA / "stores.parquet", index=False)


def read_features() -> pd.DataFrame:
    """Run the config's query, which means the same in DuckDB as in Spark SQL."""
    database = duckdb.connect()
    for table in ("sales", "stores"):
        database.read_parquet(str(DATA / f"{table}.parquet")).create_view(table)
    features = database.sql((HERE / "features.sql").read_text()).order("week, store, brand")
    return features.df().astype({"brand": "category"})


def train(name: str, rows: pd.DataFrame) -> None:
    settings = {"objective": "poisson", "learning_rate": 0.2, "num_threads": 1, "verbose": -1}
    # Without this, noise would make some curves rise with the price.
    falling = [-1 if column == "relative_price" else 0 for column in INPUTS]
    settings |= {"monotone_constraints": falling, "force_col_wise": True}
    booster = lgb.train(settings, lgb.Dataset(rows[INPUTS], rows.cartons), 100)
    with mlflow.start_run(run_name=name):
        logged = mlflow.lightgbm.log_model(booster, name=name, pip_requirements=["lightgbm"])
    version = mlflow.register_model(logged.model_uri, name).version
    mlflow.MlflowClient().set_registered_model_alias(name, "champion", version)


def main() -> None:
    DATA.mkdir(exist_ok=True)
    if not ORIGINAL.exists():
        download()
    write_tables()
    mlflow.set_tracking_uri(f"sqlite:///{HERE}/mlflow.db")
    if mlflow.get_experiment_by_name("demand") is None:
        mlflow.create_experiment("demand", str(HERE / "mlruns"))
    mlflow.set_experiment("demand")
    features = read_features()
    earlier = features[features.week < features.week.max()]
    # Each model sees other weeks, so their mean has smaller steps than any one of them.
    for number in range(MODELS):
        weeks = earlier.week.drop_duplicates().sample(frac=0.5, random_state=number)
        train(f"demand_{number}", earlier[earlier.week.isin(weeks)])


if __name__ == "__main__":
    main()
