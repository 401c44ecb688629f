"""Messages and progress bars, on standard error."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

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
            # The total is known at last, so the bar can end full.
            bar.update(task, total=bar.tasks[0].completed)


@contextmanager
def only_warnings() -> Iterator[None]:
    """Around work whose progress would drown out its caller's."""
    level = log.level
    log.setLevel(max(log.getEffectiveLevel(), logging.WARNING))
    try:
        yield
    finally:
        log.setLevel(level)
