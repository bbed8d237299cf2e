from io import BytesIO

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.models import infer_signature
from PIL import Image

from inference_assets import load_ensemble, score
from inference_assets.errors import SetupError
from inference_assets.models.ensemble import Ensemble
from inference_assets_tests.images import picture, pixels_of
from inference_assets_tests.registry import training_frame

pytestmark = [pytest.mark.slow, pytest.mark.frameworks]

FRAME = training_frame(50)
MATRIX = FRAME.to_numpy(np.float32)


def add_torch(registry, module, example, kind="pickle"):
    import mlflow.pytorch

    options = {"signature": infer_signature(example), "input_example": example}
    return registry.add(module.eval(), flavor=mlflow.pytorch, serialization_format=kind, **options)


def add_keras(registry, model, example):
    import mlflow.keras

    return registry.add(model, flavor=mlflow.keras, signature=infer_signature(example))


def both_ways(spark, ensemble, frame):
    on_spark = score(spark.createDataFrame(frame), ensemble).collect()
    return ensemble.predict(frame), np.array([row.prediction for row in on_spark])


@pytest.mark.parametrize("kind", ["pickle", "pt2"])
def test_torch_on_images_equals_torchvisions_preparation(spark, registry, kind):
    import torch
    from torchvision import transforms as T

    layers = torch.nn.Conv2d(3, 4, 5, 4), torch.nn.AdaptiveAvgPool2d(2), torch.nn.Flatten()
    module = torch.nn.Sequential(*layers)
    files = [picture(n, (300 + 37 * n, 411 - 20 * n), ("PNG", "JPEG")[n % 2]) for n in range(7)]
    normal = T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    prepare = T.Compose([T.Resize(256), T.CenterCrop(224), T.ToTensor(), normal])
    tensors = torch.stack([prepare(Image.open(BytesIO(file))) for file in files])
    member = {"model": add_torch(registry, module, tensors.numpy(), kind), "image": "imagenet"}
    ensemble = load_ensemble([member], scoring={"batch_size": 3})
    for got in both_ways(spark, ensemble, pd.DataFrame({"content": files})):
        np.testing.assert_allclose(got, module(tensors).detach(), atol=1e-5)


def test_torch_and_keras_on_columns_combine(spark, registry):
    import keras
    import torch

    linear = torch.nn.Linear(2, 1)
    dense = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    uris = add_torch(registry, linear, MATRIX), add_keras(registry, dense, MATRIX)
    expected = sum(mlflow.pyfunc.load_model(uri).predict(MATRIX) for uri in uris).ravel()
    ensemble = load_ensemble([{"model": uri, "inputs": ["x", "y"]} for uri in uris], "sum")
    for got in both_ways(spark, ensemble, FRAME):
        np.testing.assert_allclose(got, expected, atol=1e-5)


def test_torch_takes_one_column_as_a_matrix(registry):
    import mlflow.pytorch
    import torch

    linear = torch.nn.Linear(1, 1)
    uri = registry.add(linear, flavor=mlflow.pytorch, serialization_format="pickle")
    got = load_ensemble([{"model": uri, "inputs": ["x"]}]).predict(FRAME)
    expected = linear(torch.from_numpy(MATRIX[:, :1])).detach().ravel()
    np.testing.assert_allclose(got, expected, atol=1e-6)


def test_torch_takes_named_tensors_by_their_names(registry):
    import mlflow.pytorch
    import torch

    class Difference(torch.nn.Module):
        def forward(self, x, scale=1, y=0):
            return scale * (x - y)

    signature = infer_signature({"y": MATRIX[:, 1], "x": MATRIX[:, 0]})
    options = {"signature": signature, "serialization_format": "pickle"}
    got = load_ensemble([registry.add(Difference(), flavor=mlflow.pytorch, **options)])
    np.testing.assert_allclose(got.predict(FRAME), FRAME.x - FRAME.y, atol=1e-6)


def test_keras_on_images_with_named_outputs(registry):
    import keras

    pixels = keras.Input((30, 40, 3))
    pooled = keras.layers.GlobalAveragePooling2D()(pixels)
    model = keras.Model(pixels, {"colour": pooled, "size": keras.layers.Dense(1)(pooled)})
    files = [picture(seed) for seed in range(5)]
    tensors = np.stack([pixels_of(file) for file in files]).astype(np.float32) / 255
    member = {"model": add_keras(registry, model, tensors), "image": {"size": [30, 40]}}
    got = load_ensemble([member]).predict(pd.DataFrame({"content": files}))
    expected = model.predict(tensors, verbose=0)
    np.testing.assert_allclose(np.stack(got["colour"]), expected["colour"], atol=1e-5)
    np.testing.assert_allclose(got["size"], expected["size"].ravel(), atol=1e-5)


def test_a_gpu_that_the_framework_cannot_see_is_an_error(registry):
    import keras
    import torch

    dense = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    uris = add_torch(registry, torch.nn.Linear(2, 1), MATRIX), add_keras(registry, dense, MATRIX)
    for uri in uris:
        folder = load_ensemble([{"model": uri, "inputs": ["x", "y"]}]).folder
        with pytest.raises(SetupError, match="gave the task GPU 64"):
            Ensemble(folder, gpu="64").predict(FRAME)
