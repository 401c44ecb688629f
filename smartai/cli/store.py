"""Commands on the live service's store. They work while it runs."""

import getpass
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from smartai.cli import options
from smartai.errors import InputError, extra

if TYPE_CHECKING:
    from smartai.config import Settings
    from smartai.service.store import Store

Name = Annotated[str, typer.Argument(metavar="NAME")]


@contextmanager
def _opened(store: str | None, config: Path | None, create: bool = False) -> Iterator[tuple["Store", "Settings"]]:
    from smartai.config import load_settings

    with extra("service"):
        from smartai.service.store import Store

    settings = load_settings(config, service={"store": store})
    file = settings.service.store.removeprefix("sqlite:///")
    if not create and "://" not in file and not Path(file).exists():
        raise InputError(f"{file}: no such store. Name the service's with --store.")
    opened = Store(settings.service.store)
    try:
        yield opened, settings
    finally:
        opened.close()


def add_user(name: Name, store: options.Store = None, config: options.Config = None) -> None:
    """Let someone sign in to the worklist, or set their password. It is asked for, or read from standard input."""
    with _opened(store, config, create=True) as (opened, _):
        from smartai.service.access import set_password

        set_password(opened, name, getpass.getpass() if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n"))


def remove_user(name: Name, store: options.Store = None, config: options.Config = None) -> None:
    """End someone's access at once."""
    with _opened(store, config) as (opened, _):
        from smartai.service.access import delete_user

        delete_user(opened, name)


def export(
    table: Annotated[Literal["scores", "alerts", "audit", "rejected"], typer.Argument()],
    out: options.OutTable,
    model_id: Annotated[str | None, typer.Option(help="Whose scores. Default: the latest model's.")] = None,
    store: options.Store = None,
    config: options.Config = None,
) -> None:
    """Write the scores for `evaluate --scores`, the alerts, the audit log, or the messages that were refused."""
    from smartai.support.progress import log
    from smartai.support.table_files import check_table_path, write_table

    check_table_path(out)
    with _opened(store, config) as (opened, settings):
        from smartai.service.exports import log_table, scores_table

        who = f"{getpass.getuser()} at the command line"
        frame = scores_table(opened, settings.reading, who, model_id) if table == "scores" else log_table(opened, table)
    log.info(f"Wrote {write_table(out, [frame]):,} rows to {out}.")
