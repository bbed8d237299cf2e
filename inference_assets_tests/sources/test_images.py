import os

import pytest
from PIL import Image

from inference_assets.config.features import Features
from inference_assets.errors import DataError
from inference_assets.spark.sources.formats import format_of
from inference_assets_tests.driver import Driver
from inference_assets_tests.project import DAY

NAMES = ["a.jpg", "_DSC1.JPG", ".b.png", "_raw/x=1/c d%20#é.PNG", "cats/a.jpeg", "[1]*.jpg"]


def photos(project):
    folder = project.folder / "my [photos] 100%"
    project.settings["features"] = {"source": {"format": "images", "path": folder.name}}
    folder.mkdir()
    return folder


def test_every_image_lands_under_its_own_path(project):
    folder = photos(project)
    for shade, name in enumerate(NAMES):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4), (40 * shade, 0, 0)).save(folder / name)
    (folder / "empty.jpg").touch()
    (folder / "cats" / "._a.jpeg").touch()
    (folder / "labels.txt").write_text("cat")
    assert project.config.features.key == ("path",)
    project.features()
    landed = project.read("features", by="path")
    assert list(landed.columns) == ["path", "content", "RunDate"]
    assert list(zip(landed.path, landed.content, strict=True)) == [
        (name, (folder / name).read_bytes()) for name in sorted([*NAMES, "empty.jpg"])
    ]
    assert len(list((project.folder / "warehouse" / "features").glob("*/*.parquet"))) == 2


def test_a_folder_without_images_is_named(spark, tmp_path):
    features = Features(source={"format": "images", "path": str(tmp_path / "nowhere")})
    with pytest.raises(DataError, match=r"no JPG or PNG files at .*nowhere"):
        format_of(spark, features).open(DAY)


@pytest.mark.slow
def test_sparks_own_image_format_still_decodes(spark, tmp_path):
    Image.new("RGB", (3, 2)).save(tmp_path / "a.png")
    features = Features(source={"format": "image", "path": str(tmp_path)}, key="image")
    assert format_of(spark, features).open(DAY).native.first().image.width == 3


@pytest.mark.slow
def test_photos_larger_than_the_heap_are_landed_and_laid_out(project):
    folder = photos(project)
    for number in range(120):
        (folder / f"{number}.jpg").write_bytes(os.urandom(12 * 2**20))
    project.settings["compute"]["spark_config"]["spark.driver.memory"] = "1g"
    with Driver() as driver:
        driver.start(project, DAY, ["features", "layout"])
        assert driver.finish() is not None
    laid_out = project.spark.read.load(project.table("features_liquid_salted").location, "delta")
    assert laid_out.select("path").distinct().count() == 120
