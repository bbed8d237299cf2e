"""MLflow imports PySpark if it is installed, in case it is given a Spark DataFrame."""

import sys
import traceback

# A Spark model's own flavor does need it.
_FLAVORS = ("mlflow.spark", "mlflow.pyspark", "mlflow.johnsnowlabs")


class _Finder:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name != "pyspark":
            return
        stack = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
        callers = [each for each in stack if each != __name__ and "_bootstrap" not in each]
        # A flavor leaves the import to MLflow's utilities, so it can be anywhere on the stack.
        is_for_a_flavor = any(each.startswith(_FLAVORS) for each in callers)
        if callers[0].startswith("mlflow.") and not is_for_a_flavor:
            raise ModuleNotFoundError("No module named 'pyspark'", name=name)


def keep_pyspark_out_of_mlflow() -> None:
    """MLflow then acts as it does where PySpark is not installed. Others can still import it."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
