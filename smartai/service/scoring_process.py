"""Scoring in a process of its own, so that it never delays an acknowledgement."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import TypeVar

from smartai.service.evidence import Span
from smartai.service.scoring import Case, ModelInfo, Outcome, Scoring
from smartai.support.progress import log
from smartai.support.threads import core_count

Answer = TypeVar("Answer")

# Only the worker process sets this.
_scoring: Scoring | None = None


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
    os._exit(1)


def _start_worker() -> None:
    log.setLevel(logging.ERROR)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # The listeners need a core, and idle torch threads would spin on it.
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, core_count() - 1)))


def _run_in_worker(open_scoring: Callable[[], Scoring], job: Callable[[Scoring], Answer]) -> Answer:
    """The first job opens the model, so that a refusal to open it reaches the caller."""
    global _scoring
    if _scoring is None:
        _scoring = open_scoring()
    return job(_scoring)


def _new_pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(
        max_workers=1, mp_context=multiprocessing.get_context("spawn"), initializer=_start_worker
    )


class ScoringProcess:
    """`Scoring` in another process, which is started again if it dies. `open_scoring` is pickled and called there."""

    def __init__(self, open_scoring: Callable[[], Scoring]) -> None:
        self._open_scoring = open_scoring
        self._pool = _new_pool()

    def _run(self, job: Callable[[Scoring], Answer]) -> Answer:
        try:
            return self._pool.submit(_run_in_worker, self._open_scoring, job).result()
        except BrokenProcessPool:
            self._pool = _new_pool()
            raise

    def describe(self) -> ModelInfo:
        return self._run(Scoring.describe)

    def score(self, cases: Sequence[Case]) -> dict[str, Outcome]:
        return self._run(partial(Scoring.score, cases=cases))

    def evidence(self, case: Case) -> list[Span]:
        return self._run(partial(Scoring.evidence, case=case))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
