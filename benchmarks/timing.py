"""What the speed benchmarks share."""

import os
import subprocess
import sys
import time

import numpy as np

from smartai.cohort.text_store import bounds_of
from smartai.models.sequences import Sequences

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


def command(*arguments, cwd=None):
    """The seconds and peak megabytes of one `smartai` command, start-up included."""
    start = time.perf_counter()
    line = [sys.executable, "-m", "smartai", *map(str, arguments)]
    process = subprocess.Popen(line, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    with process.stderr:
        errors = process.stderr.read()
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise SystemExit(errors.decode())
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def paper_sized(rng, count, lengths=None):
    """Zipf-distributed CUIs, in sequences of log-normal length cut at 12,000."""
    if lengths is None:
        lengths = np.clip(rng.lognormal(np.log(PAPER_MEAN_LENGTH) - 0.32, 0.8, count), 1, 12_000).astype(int)
    frequencies = 1 / np.arange(1, PAPER_VOCABULARY + 1)
    ids = rng.choice(PAPER_VOCABULARY, int(np.sum(lengths)), p=frequencies / frequencies.sum())
    return Sequences(ids.astype(np.int32), bounds_of(lengths))
