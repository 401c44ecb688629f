import os
from typing import Annotated

import typer

from smartai.cli import options
from smartai.errors import extra


def run(
    model: options.ModelOrRules = None,
    task: options.Task = None,
    host: Annotated[str | None, typer.Option(help="Default: 127.0.0.1. Any other needs TLS and an allow-list.")] = None,
    port: options.Port = None,
    mllp_port: options.MllpPort = None,
    store: options.Store = None,
    alerts: Annotated[bool | None, typer.Option(help="Show cards. Default: score silently.")] = None,
    allow_host: options.AllowHost = None,
    window_hours: options.WindowHours = None,
    timezone: options.Timezone = None,
    config: options.Config = None,
) -> None:
    """Score a live HL7 or FHIR feed, for CDS Hooks and a worklist. The token is SMARTAI_TOKEN."""
    from smartai.cli.screeners import say_what_scores

    with extra("service"):
        from smartai.service.server import serve

    service = {"host": host, "port": port, "mllp_port": mllp_port, "store": store, "alerts": alerts}
    settings = options.settings_of(locals(), service=service, llm={"allow_host": allow_host})
    say_what_scores(settings, model, task)
    serve(model, settings, os.environ.get("SMARTAI_TOKEN", ""))
