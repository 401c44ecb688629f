"""A mock of an OpenAI-compatible server."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np


@contextmanager
def language_server():
    """Says Yes to `junkie`, rambles at `garble`, and fails while `failures` lasts."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self, body, status=200):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self):
            self.answer({"data": [{"id": "mock"}]})

        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"]
            if "flaky" in asked and listener.failures:
                listener.failures -= 1
                return self.answer({"error": asked}, 503)
            listener.asked.append(asked)
            tokens = ["Well", "I"] if "garble" in asked else ["Yes", " no"] if "junkie" in asked else ["No", "Yes"]
            top = [{"token": token, "logprob": np.log(p)} for token, p in zip(tokens, (0.6, 0.2), strict=True)]
            choice = {"message": {"content": "It names a person."}, "logprobs": {"content": [{"top_logprobs": top}]}}
            return self.answer({"choices": [choice]})

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        listener.asked = []
        listener.failures = 0
        listener.url = f"http://127.0.0.1:{listener.server_port}"
        threading.Thread(target=listener.serve_forever, args=[0.01]).start()
        try:
            yield listener
        finally:
            listener.shutdown()
