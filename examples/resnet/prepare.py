"""Register a pretrained ResNet-18, and start a folder of photos if there is none."""

import shutil
from importlib.resources import files
from pathlib import Path

import mlflow
import numpy as np
import timm
from matplotlib import cbook

HERE = Path(__file__).resolve().parent
WEIGHTS = "hf-hub:timm/resnet18.a1_in1k"


def main() -> None:
    if not (photos := HERE / "photos").exists():
        photos.mkdir()
        shutil.copy(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False), photos)
        for name in ("china.jpg", "flower.jpg"):
            shutil.copy(str(files("sklearn.datasets.images") / name), photos)
    mlflow.set_tracking_uri(f"sqlite:///{HERE}/mlflow.db")
    if mlflow.get_experiment_by_name("resnet") is None:
        mlflow.create_experiment("resnet", str(HERE / "mlruns"))
    mlflow.set_experiment("resnet")
    logged = mlflow.pytorch.log_model(
        timm.create_model(WEIGHTS, pretrained=True).eval(),
        name="resnet18",
        input_example=np.zeros((2, 3, 224, 224), np.float32),
        pip_requirements=["torch"],
    )
    version = mlflow.register_model(logged.model_uri, "resnet18").version
    mlflow.MlflowClient().set_registered_model_alias("resnet18", "champion", version)


if __name__ == "__main__":
    main()
