"""A real `smartai serve` on loopback, with clients for its two ports."""

import http.client
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress

from smartai.service.mllp import END, START, frames

TOKEN = "a-token-for-tests-and-benchmarks"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def send(connection, message):
    """The acknowledgement's code."""
    connection.sendall(START + message + END)
    for reply, _ in frames(connection, 1 << 20, 30):
        return reply.split(b"\rMSA|")[1][:2].decode()
    raise ConnectionError


class Live:
    def __init__(self, folder, *arguments, tls=None):
        self.folder, self.port, self.mllp_port, self.tls = folder, free_port(), free_port(), tls
        self.line = [sys.executable, "-m", "smartai", *arguments, "--port", self.port, "--mllp-port", self.mllp_port]

    def __enter__(self):
        with (self.folder / "log").open("ab") as log:
            environment = os.environ | {"SMARTAI_TOKEN": TOKEN}
            self.process = subprocess.Popen(
                list(map(str, self.line)), cwd=self.folder, env=environment, stdout=log, stderr=log
            )
        while self.process.poll() is None:
            with suppress(ConnectionError):
                self.get("/health")
                return self
            time.sleep(0.1)
        raise RuntimeError((self.folder / "log").read_text())

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def connect(self):
        connection = socket.create_connection(("127.0.0.1", self.mllp_port))
        return self.tls.wrap_socket(connection, server_hostname="127.0.0.1") if self.tls else connection

    def get(self, path):
        kind, options = (
            (http.client.HTTPSConnection, {"context": self.tls}) if self.tls else (http.client.HTTPConnection, {})
        )
        with closing(kind("127.0.0.1", self.port, **options)) as connection:
            connection.request("GET", path, headers={"Authorization": f"Bearer {TOKEN}"})
            return json.load(connection.getresponse())
