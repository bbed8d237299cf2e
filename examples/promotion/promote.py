"""Make the challenger the champion, and the retrained model the challenger, as MLflow's UI can."""

from pathlib import Path

import mlflow

client = mlflow.MlflowClient(f"sqlite:///{Path(__file__).resolve().parent}/mlflow.db")
for alias, successor in ("champion", "challenger"), ("challenger", "retrained"):
    version = client.get_model_version_by_alias("delay", successor).version
    client.set_registered_model_alias("delay", alias, version)
