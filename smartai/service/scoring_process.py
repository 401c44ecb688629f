"""Scoring in a process of its own, so that it never delays an acknowledgement."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

from smartai.config import Settings
from smartai.service.scoring import Case, Scoring
from smartai.support.progress import log
from smartai.support.threads import core_count

_scoring: list[Scoring] = []


def _start_worker() -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    log.setLevel(logging.ERROR)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    # The listeners need a core, and idle torch threads would spin on it.
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, core_count() - 1)))


def _call(opening: tuple[Path | None, Settings], method: str, *arguments: Any) -> Any:
    if not _scoring:
        _scoring.append(Scoring(*opening))
    return getattr(_scoring[0], method)(*arguments)


class ScoringProcess:
    """`Scoring` in another process, which is started again if it dies."""

    def __init__(self, model: Path | None, settings: Settings) -> None:
        self._opening, self._pool = (model, settings), self._new_pool()

    @staticmethod
    def _new_pool() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_worker)

    def _ask(self, method: str, *arguments: Any) -> Any:
        try:
            return self._pool.submit(_call, self._opening, method, *arguments).result()
        except BrokenProcessPool:
            self._pool = self._new_pool()
            raise

    def describe(self) -> Any:
        return self._ask("describe")

    def score(self, cases: Sequence[Case]) -> Any:
        return self._ask("score", cases)

    def evidence(self, case: Case) -> Any:
        return self._ask("evidence", case)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
