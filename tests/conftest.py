import os
import shutil
import time
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path

import pytest
from hypothesis import settings

from smartai import Extractor
from smartai.cli import main
from smartai.support.progress import log

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"

# A clock that is not in UTC exposes any reliance on the machine's zone.
os.environ["TZ"] = "Pacific/Auckland"
time.tzset()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@dataclass
class Outcome:
    status: int
    out: str
    err: str


def invoke(*arguments):
    os.environ["SMARTAI_DEBUG"] = "1"
    with pytest.raises(SystemExit) as stopped:
        main([str(argument) for argument in arguments])
    log.handlers, log.propagate = [], True
    log.setLevel(0)
    return stopped.value.code or 0


def run_in(folder, *arguments):
    """Run a command that must succeed, for a fixture that several tests share."""
    with chdir(folder), redirect_stdout(StringIO()) as out, redirect_stderr(StringIO()) as err:
        status = invoke(*arguments)
    assert status == 0, err.getvalue()
    return Outcome(status, out.getvalue(), err.getvalue())


@pytest.fixture
def smartai(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder, and requires the given exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        outcome = Outcome(invoke(*arguments), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture
def refused(smartai, tmp_path):
    """Runs a command that must fail as bad input and write nothing, and returns its message."""

    def run(*arguments):
        before = set(tmp_path.rglob("*"))
        message = smartai(*arguments, status=2).err.splitlines()[-1]
        assert message.startswith("smartai: ")
        assert set(tmp_path.rglob("*")) == before
        return message

    return run


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the reference data in ../shared is absent")
    return SHARED


@pytest.fixture(scope="session")
def extractor():
    return Extractor()


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A synthetic project with one uncalibrated run, runs/cnn. Tests must not change it."""
    folder = tmp_path_factory.mktemp("trained") / "project"
    assert invoke("synth", "--encounters", 4000, "--brief", "--out", folder) == 0
    with chdir(folder):
        assert invoke("train", "--epochs", 4) == 0
    return folder


@pytest.fixture
def project(trained, tmp_path):
    """A copy of that project, in the folder that commands run in."""
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    return tmp_path
