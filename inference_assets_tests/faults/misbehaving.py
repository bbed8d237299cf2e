"""Models that exit, crash or hang. Each is pickled by value, so that any process can load it."""

import asyncio
import ctypes
import os
import signal
import sys
import threading
import time

import mlflow.pyfunc
from mlflow.models import infer_signature

from inference_assets_tests.registry import training_frame


def misbehaviours():
    def hang_holding_the_gil():
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        ctypes.PyDLL(None).sleep(3600)

    def cancel_beside_a_thread():
        threading.Thread(target=time.sleep, args=[3600]).start()  # Python's exit waits for it.
        raise asyncio.CancelledError

    return {
        "cancelled": cancel_beside_a_thread,
        "os._exit": lambda: os._exit(0),
        "sys.exit": lambda: sys.exit(0),
        "segfault": lambda: ctypes.string_at(0),
        "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
        "sleep": lambda: time.sleep(3600),
        "hang": hang_holding_the_gil,
    }


def add_misbehaving(registry, how, switch, when="predicting", name=None, **signature):
    """While the file `switch` exists, it writes its process's id beside it and misbehaves.

    If `how` is None, the file says how. Without the file it predicts `x`, and without an `output`
    it has to be called to find the type of that.
    """
    acts = misbehaviours()

    def act_if(moment):
        if moment == when and switch.exists():
            act = acts[how or switch.read_text()]
            switch.with_suffix(".pid").write_text(str(os.getpid()))
            act()

    class Model(mlflow.pyfunc.PythonModel):
        def load_context(self, context):
            act_if("loading")

        def predict(self, context, model_input, params=None):
            act_if("predicting")
            return model_input.x

    signed = infer_signature(training_frame(2), signature.get("output"))
    path = registry.save(mlflow.pyfunc, python_model=Model(), signature=signed)
    return registry.register(path, name)


def version_of(uri):
    return uri.replace("@champion", "/1")
