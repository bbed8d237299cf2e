"""MLflow imports PySpark if it is installed, in case it is given a Spark DataFrame."""

import dis
import sys
import traceback
from types import FrameType

# A Spark model's own flavor does need it.
_FLAVORS = ("mlflow.spark", "mlflow.pyspark", "mlflow.johnsnowlabs")


class _Finder:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name != "pyspark":
            return
        stack = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
        callers = [frame for frame in stack if "_bootstrap" not in _module_of(frame)]
        # A flavor leaves the import to MLflow's utilities, so it can be anywhere on the stack.
        is_for_a_flavor = any(_module_of(each).startswith(_FLAVORS) for each in callers)
        if _is_mlflows_own_import(callers[0]) and not is_for_a_flavor:
            raise ModuleNotFoundError("No module named 'pyspark'", name=name)


def _is_mlflows_own_import(frame: FrameType) -> bool:
    """Unpickling has no frame, so the imports of a model's pickle also come from one of MLflow."""
    is_a_statement = frame.f_code.co_code[frame.f_lasti] == dis.opmap["IMPORT_NAME"]
    return is_a_statement and _module_of(frame).startswith("mlflow.")


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def keep_pyspark_out_of_mlflow() -> None:
    """MLflow then acts as it does where PySpark is not installed. Others can still import it."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
