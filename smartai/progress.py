"""Messages and progress bars, on standard error, and the threads that they track."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

log = logging.getLogger("smartai")


@contextmanager
def progress(description: str, total: int | None, transient: bool = False) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar. The bar shows only where informative messages are on."""
    if not log.isEnabledFor(logging.INFO):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    if not console.is_terminal and transient:
        yield lambda _: None
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, redirect_stdout=False, transient=transient) as bar:
        task = bar.add_task(description, total=total)
        yield lambda amount: bar.advance(task, amount)
        if total is None:
            bar.update(task, total=bar.tasks[0].completed)


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_order(function: Callable[[T], R], items: Iterable[T], workers: int | None) -> Iterator[R]:
    """Map on threads, reading only a little ahead, so that memory stays flat."""
    workers = workers or core_count()
    rest = iter(items)
    first = list(islice(rest, 2))
    if workers == 1 or len(first) < 2:
        yield from map(function, chain(first, rest))
        return
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[R]] = deque()
        for item in chain(first, rest):
            pending.append(pool.submit(function, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
