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
AUTHORIZATION = {"Authorization": f"Bearer {TOKEN}"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def send(connection, message):
    """Send an HL7 message, and return the acknowledgement's code."""
    connection.sendall(START + message + END)
    reply = next(frames(connection, max_bytes=1 << 20, idle_seconds=30), None)
    if reply is None:
        raise ConnectionError
    acknowledgement = reply.data.split(b"\rMSA|")[1]
    return acknowledgement[:2].decode()


class Live:
    """Entering starts the command, and leaving kills it. Its output goes to `log` in the folder."""

    def __init__(self, folder, *arguments, tls=None):
        self.folder = folder
        self.port = free_port()
        self.mllp_port = free_port()
        self.tls = tls
        command = [sys.executable, "-m", "smartai", *arguments, "--port", self.port, "--mllp-port", self.mllp_port]
        self.command = [str(part) for part in command]

    def __enter__(self):
        environment = os.environ | {"SMARTAI_TOKEN": TOKEN}
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(self.command, cwd=self.folder, env=environment, stdout=log, stderr=log)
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
        """Open a connection to the HL7 port."""
        connection = socket.create_connection(("127.0.0.1", self.mllp_port))
        return self.tls.wrap_socket(connection, server_hostname="127.0.0.1") if self.tls else connection

    def get(self, path):
        if self.tls:
            connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=self.tls)
        else:
            connection = http.client.HTTPConnection("127.0.0.1", self.port)
        with closing(connection):
            connection.request("GET", path, headers=AUTHORIZATION)
            return json.load(connection.getresponse())
