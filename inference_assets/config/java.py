"""Find the Java that Spark would start, without importing PySpark."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from inference_assets.errors import SetupError

INSTALL_JAVA = (
    "Install Java 17 or later (apt install openjdk-17-jre-headless, or brew install openjdk@17), "
    "and put it on PATH or set JAVA_HOME."
)


def require_java() -> str:
    """Return what `java -version` says, if that is a Java which Spark can use."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    if java is None:
        place = f"under JAVA_HOME ({home})" if home else "on PATH"
        raise SetupError(f"Spark needs Java, and there is none {place}. {INSTALL_JAVA}")
    output = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    found = re.search(r'version "((\d+)[^"]*)"', output)
    if found is None or int(found[2]) < 17:
        state = f"is version {found[1]}" if found else "does not run"
        raise SetupError(f"Spark needs Java 17, but {java} {state}. {INSTALL_JAVA}")
    return output


def has_java() -> bool:
    try:
        require_java()
    except SetupError:
        return False
    return True
