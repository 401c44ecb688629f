"""What the speed benchmarks share."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from smartai.cohort.text_store import bounds_of
from smartai.models.tokens.sequences import Sequences

PAPER_ENCOUNTERS = 55_000
PAPER_VOCABULARY = 37_317
PAPER_MEAN_LENGTH = 1_488


def seconds(function, repeats=3, warm_up=True):
    """The median time of a call."""
    if warm_up:
        function()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


# A child's peak starts from its parent's size, so each command gets a parent that is small.
_LAUNCHER = """
import os, sys
output = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.executable, sys.argv[1:], os.environ, file_actions=output), 0)
print(usage.ru_maxrss)
sys.exit(bool(status))
"""


def command(*arguments, cwd=None):
    """The seconds and peak megabytes of one `smartai` command, start-up included."""
    return python("-m", "smartai", *arguments, cwd=cwd)


def python(*arguments, cwd=None):
    start = time.perf_counter()
    line = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    process = subprocess.run(line, cwd=cwd, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(process.stderr)
    return time.perf_counter() - start, int(process.stdout) / 1024


def timed(folder, *lines):
    for line in lines:
        elapsed, megabytes = command(*line.split(), cwd=folder)
        print(f"| `{line}` | {elapsed:.1f} | {megabytes:,.0f} |", flush=True)


def chosen_job(*jobs):
    """Run the one that the command line names, in an empty folder."""
    with tempfile.TemporaryDirectory() as name:
        {job.__name__: job for job in jobs}[sys.argv[1]](Path(name), *sys.argv[2:])


def paper_sized(rng, count, lengths=None):
    """Zipf-distributed CUIs, in sequences of log-normal length cut at 12,000."""
    if lengths is None:
        lengths = np.clip(rng.lognormal(np.log(PAPER_MEAN_LENGTH) - 0.32, 0.8, count), 1, 12_000).astype(int)
    frequencies = 1 / np.arange(1, PAPER_VOCABULARY + 1)
    ids = rng.choice(PAPER_VOCABULARY, int(np.sum(lengths)), p=frequencies / frequencies.sum())
    return Sequences(ids.astype(np.int32), bounds_of(lengths))


def write_paper_cuis(folder):
    """Synthetic notes hold few distinct concepts, so this cohort is lists of CUIs of the paper's number and variety."""
    rng, names = np.random.default_rng(0), np.array([f"C{i:07} " for i in range(PAPER_VOCABULARY)], "S9")
    (ids, bounds), labels = paper_sized(rng, PAPER_ENCOUNTERS), {}
    (folder / "cuis").mkdir()
    for row in range(PAPER_ENCOUNTERS):
        (folder / f"cuis/{row}.txt").write_bytes(names[own := ids[bounds[row] : bounds[row + 1]]].tobytes())
        labels[row] = [row, *(int(cui in own) for cui in (3000, 4000, 5000))]
    pd.DataFrame(labels.values(), columns=["encounter_id", "alcohol", "opioid", "non_opioid"]).to_csv(
        folder / "labels.csv", index=False
    )
    print(f"{len(ids):,} CUIs")
