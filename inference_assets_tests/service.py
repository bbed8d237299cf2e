"""A service on loopback that throttles, and a model that calls it."""

import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Service:
    """Answers 429 while `capacity` calls are open, and to the next `refusals` calls."""

    def __init__(self):
        self.capacity, self.refusals, self.seconds = 100, 0, 0.0
        self.open, self.most_open, self.refused_at = 0, 0, []
        service, lock = self, threading.Lock()

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                with lock:
                    service.most_open = max(service.most_open, service.open + 1)
                    if busy := service.open >= service.capacity or service.refusals > 0:
                        service.refusals -= 1
                        service.refused_at.append(time.monotonic())
                    else:
                        service.open += 1
                if not busy:
                    time.sleep(service.seconds)
                    with lock:
                        service.open -= 1
                self.send_response(429 if busy else 200)
                self.end_headers()
                self.wfile.write(b"2")

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def model(self, registry):
        """It multiplies x by what the service answers."""
        url = f"http://127.0.0.1:{self.server.server_port}"

        def predict(frame):
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
                return frame.x * int(answer.read())

        return registry.add_function(predict)

    def close(self):
        self.server.shutdown()
        self.server.server_close()
