"""Fetch the jars that local Spark needs: Delta's and the source's."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from pyspark.find_spark_home import _find_spark_home

from inference_assets.cache import build_once, user_cache
from inference_assets.config.java import has_java, require_java
from inference_assets.digest import digest
from inference_assets.errors import SetupError

JARS_VARIABLE = "INFERENCE_DELTA_JARS"


def delta_jars(spark_config: Mapping[str, str]) -> list[Path]:
    """Fetched once a machine, because resolving them would add seconds to every start."""
    if given := os.environ.get(JARS_VARIABLE):
        folder = Path(given).absolute()
    else:
        spark_minor = ".".join(version("pyspark").split(".")[:2])
        package = f"io.delta:delta-spark_{spark_minor}_2.13:{version('delta-spark')}"
        cached = user_cache() / "jars" / package.replace(":", "_")
        remedy = (
            f"Or fetch the package and its dependencies with mvn, and set {JARS_VARIABLE} to "
            "their folder."
        )
        folder = build_once(cached, lambda new: _fetch(package, spark_config, new, remedy)) / "jars"
    # The other dependencies are copies of what Spark brings.
    jars = sorted(jar for jar in folder.glob("*.jar") if re.search("delta|unitycatalog", jar.name))
    if not jars:
        raise SetupError(f"{folder} holds none of Delta's jars. Correct or unset {JARS_VARIABLE}.")
    return jars


def package_jars(packages: Sequence[str], spark_config: Mapping[str, str]) -> list[Path]:
    """With their dependencies, and likewise fetched once."""
    if not packages:
        return []
    wanted, remedy = ",".join(packages), "Or correct features.source.packages."
    cached = user_cache() / "jars" / digest(wanted, spark_config.get("spark.jars.excludes"))
    folder = build_once(cached, lambda new: _fetch(wanted, spark_config, new, remedy))
    return sorted(folder.glob("jars/*.jar"))


def _fetch(packages: str, spark_config: Mapping[str, str], folder: Path, remedy: str) -> None:
    """Let Spark's own resolver do it, so that its settings for mirrors apply."""
    nothing = folder / "nothing.py"
    nothing.touch()
    settings = {key: value for key, value in spark_config.items() if key.startswith("spark.jars.")}
    settings |= {"spark.jars.packages": packages, "spark.jars.ivy": str(folder)}
    command = [Path(_find_spark_home(), "bin", "spark-submit")]
    log = folder.with_name("fetch.log")
    with log.open("wb") as output:
        finished = subprocess.run(
            [*command, *(f"--conf={key}={value}" for key, value in settings.items()), nothing],
            env=os.environ | {"PYSPARK_PYTHON": sys.executable},
            stdout=output,
            stderr=output,
        )
    if finished.returncode:
        raise SetupError(
            f"The jars of {packages} could not be fetched from Maven; see {log}. Behind a mirror, "
            f"set spark.jars.repositories under compute.spark_config. {remedy}"
        )
    shutil.rmtree(folder / "cache", ignore_errors=True)


if __name__ == "__main__":
    try:
        if "--if-installed" not in sys.argv or has_java():
            require_java()
            delta_jars({})
    except SetupError as error:
        sys.exit(f"Error: {error}")
