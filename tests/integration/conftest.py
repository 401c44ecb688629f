import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "integration" in item.path.parts:
            item.add_marker(pytest.mark.integration)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Postgres:
    """A real server of the tests' own, on loopback."""

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        # PostgreSQL refuses to run as root.
        self.user = "postgres" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(folder, self.user)
        self._run("initdb", "--auth=trust", "--username=smartai", "--encoding=UTF8", "--no-sync")
        self.url = f"postgresql+psycopg://smartai@127.0.0.1:{self.port}/postgres"

    def _run(self, program, *arguments):
        line = [self.programs / program, "-D", self.folder / "data", *arguments]
        subprocess.run(line, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def control(self, action):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}"
        self._run("pg_ctl", action, "--wait", "-m", "immediate", "-o", options, "-l", self.folder / "log")


@pytest.fixture
def postgres():
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(folder))
        server.control("start")
        yield server
        server.control("stop")
