"""The live service, and its store. They need the extra `service`."""

import getpass
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack

import pandas as pd

from smartai.api.options import PathLike, SiteOptions, optional_path, resolve
from smartai.api.screening import Model, named_bundle, with_settings_of
from smartai.errors import InputError, extra
from smartai.support.progress import log
from smartai.support.table_files import check_table_path, write_table

if TYPE_CHECKING:
    from smartai.service.store import Store


def serve(
    model: Model | None = None,
    *,
    task: str | None = None,
    host: str | None = None,
    port: int | None = None,
    mllp_port: int | None = None,
    store: str | None = None,
    alerts: bool | None = None,
    allow_host: str | None = None,
    window_hours: float | None = None,
    token: str | None = None,
    **site: Unpack[SiteOptions],
) -> None:
    """Score a live HL7 or FHIR feed with a calibrated `model`, or the task's rules, until it is interrupted.

    `token` is what callers must present, by default `SMARTAI_TOKEN`. Scoring starts a second Python process, so a
    script must call this under `if __name__ == "__main__":`.
    """
    with extra("service"):
        from smartai.service import server

    service = {"host": host, "port": port, "mllp_port": mllp_port, "store": store, "alerts": alerts}
    site = with_settings_of(model, site)
    settings = resolve(site, task=task, window_hours=window_hours, service=service, llm={"allow_host": allow_host})
    bundle = named_bundle(settings, model, task)
    path = None
    if bundle is not None:
        path = Path(model) if isinstance(model, os.PathLike | str) else bundle.folder
    server.serve(path, settings, token or os.environ.get("SMARTAI_TOKEN", ""))


@contextmanager
def _opened(location: str, create: bool = False) -> Iterator["Store"]:
    with extra("service"):
        from smartai.service.store import Store

    file = location.removeprefix("sqlite:///")
    if not create and "://" not in file and not Path(file).exists():
        raise InputError(f"{file}: no such store. Name the service's with --store.")
    with closing(Store(location)) as store:
        yield store


def store_add_user(name: str, password: str, *, store: str | None = None, **site: Unpack[SiteOptions]) -> None:
    """Let someone sign in to the worklist, or set their password."""
    with _opened(resolve(site, service={"store": store}).service.store, create=True) as opened:
        from smartai.service.access import set_password

        set_password(opened, name, password)


def store_remove_user(name: str, *, store: str | None = None, **site: Unpack[SiteOptions]) -> None:
    """End someone's access at once."""
    with _opened(resolve(site, service={"store": store}).service.store) as opened:
        from smartai.service.access import delete_user

        delete_user(opened, name)


def store_export(
    table: Literal["scores", "alerts", "audit", "rejected"],
    *,
    model_id: str | None = None,
    store: str | None = None,
    out: PathLike | None = None,
    **site: Unpack[SiteOptions],
) -> pd.DataFrame:
    """The service's scores for `evaluate`, its alerts, its audit log, or the messages that it refused.

    The scores are those of `model_id`, by default the latest model. It works while the service runs.
    """
    if table not in ("scores", "alerts", "audit", "rejected"):
        raise InputError("The table is scores, alerts, audit or rejected.")
    path = optional_path(out)
    if path:
        check_table_path(path)
    settings = resolve(site, service={"store": store})
    with _opened(settings.service.store) as opened:
        from smartai.service.exports import log_table, scores_table

        if table == "scores":
            frame = scores_table(opened, settings.reading, f"{getpass.getuser()} at the command line", model_id)
        else:
            frame = log_table(opened, table)
    if path:
        log.info(f"Wrote {write_table(path, [frame]):,} rows to {path}.")
    return frame
