"""The commands of the live service. Those on its store work while it runs."""

import getpass
import sys
from typing import Annotated, Literal

import typer

import smartai
from smartai.cli import options

Name = Annotated[str, typer.Argument(metavar="NAME")]
Store = Annotated[
    str | None, typer.Option(metavar="URL", help="A SQLite file or a PostgreSQL URL. Default: smartai.db.")
]


def serve(
    model: options.ModelOrRules = None,
    task: options.Task = None,
    host: Annotated[str | None, typer.Option(help="Default: 127.0.0.1. Any other needs TLS and an allow-list.")] = None,
    port: options.Port = None,
    mllp_port: options.MllpPort = None,
    store: Store = None,
    alerts: Annotated[bool | None, typer.Option(help="Show cards. Default: score silently.")] = None,
    allow_host: options.AllowHost = None,
    window_hours: options.WindowHours = None,
    timezone: options.Timezone = None,
    config: options.Config = None,
) -> None:
    """Score a live HL7 or FHIR feed, for CDS Hooks and a worklist. The token is SMARTAI_TOKEN."""
    smartai.serve(
        model,
        task=task,
        host=host,
        port=port,
        mllp_port=mllp_port,
        store=store,
        alerts=alerts,
        allow_host=allow_host,
        window_hours=window_hours,
        **options.site(config, timezone),
    )


def add_user(name: Name, store: Store = None, config: options.Config = None) -> None:
    """Let someone sign in to the worklist, or set their password. It is asked for, or read from standard input."""
    password = getpass.getpass() if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
    smartai.store_add_user(name, password, store=store, **options.site(config))


def remove_user(name: Name, store: Store = None, config: options.Config = None) -> None:
    """End someone's access at once."""
    smartai.store_remove_user(name, store=store, **options.site(config))


def export(
    table: Annotated[Literal["scores", "alerts", "audit", "rejected"], typer.Argument()],
    out: options.OutTable,
    model_id: Annotated[str | None, typer.Option(help="Whose scores. Default: the latest model's.")] = None,
    store: Store = None,
    config: options.Config = None,
) -> None:
    """Write the scores for `evaluate --scores`, the alerts, the audit log, or the messages that were refused."""
    smartai.store_export(table, model_id=model_id, store=store, out=out, **options.site(config))
