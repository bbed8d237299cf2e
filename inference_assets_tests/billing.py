"""A service on loopback that bills by the row, and a model that calls it."""

import json
import math
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import mlflow.pyfunc
import numpy as np
import pandas as pd
from mlflow.models import infer_signature

from inference_assets_tests.registry import training_frame


class BillingService:
    """Answers each x with `rate` times x, and remembers every row that it was sent."""

    def __init__(self):
        self.rate, self._sent = 2, []
        # A call with one of the first values of x fails, and the second are answered with NaN.
        self.unreadable, self.unknown = set(), set()
        # The x of every row in the calls that did not fail.
        self.answered = []
        # A test can hold a call here, before it is billed.
        self.before_a_call = lambda: None
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                rows = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                service.before_a_call()
                service._sent.extend(rows)
                answers = [math.nan if x in service.unknown else x * service.rate for x in rows]
                is_readable = service.unreadable.isdisjoint(rows)
                service.answered.extend(rows if is_readable else ())
                self.send_response(200 if is_readable else 400)
                self.end_headers()
                self.wfile.write(json.dumps(answers).encode())

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    @property
    def row_count(self):
        return len(self._sent)

    def bill(self):
        """Return the x of each row that was sent since the last bill, in ascending order."""
        sent, self._sent = self._sent, []
        return sorted(sent)

    def model(self, registry, name=None, declares_output=True):
        """It returns the service's answer, plus its param `offset`.

        Unless its signature declares the output, a new product must call it to find the type.
        """
        url = f"http://127.0.0.1:{self.server.server_port}"

        class Client(mlflow.pyfunc.PythonModel):
            def predict(self, context, model_input, params=None):
                opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                with opener.open(url, json.dumps(model_input.x.tolist()).encode()) as answer:
                    return np.array(json.load(answer)) + params["offset"]

        output = pd.Series([0.0]) if declares_output else None
        signature = infer_signature(training_frame(2), output, {"offset": 0.0})
        path = registry.save(mlflow.pyfunc, python_model=Client(), signature=signature)
        return registry.register(path, name)

    def close(self):
        self.server.shutdown()
        self.server.server_close()
