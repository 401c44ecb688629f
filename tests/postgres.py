"""A PostgreSQL server of our own."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.service_process import free_port


class Postgres:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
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

    def empty(self):
        with psycopg.connect(host="127.0.0.1", port=self.port, user="smartai", dbname="postgres") as connection:
            connection.execute("drop schema public cascade; create schema public")

    def control(self, action):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}"
        self._run("pg_ctl", action, "--wait", "-m", "immediate", "-o", options, "-l", self.folder / "log")


@contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(folder))
        server.control("start")
        try:
            yield server
        finally:
            server.control("stop")
