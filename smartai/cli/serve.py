import os
from typing import Annotated

import typer

from smartai.cli import options
from smartai.errors import InputError, extra


def run(
    model: options.ModelOrRules = None,
    task: options.Task = None,
    host: Annotated[str | None, typer.Option(help="Default: 127.0.0.1. Any other needs TLS and an allow-list.")] = None,
    port: options.Port = None,
    mllp_port: options.MllpPort = None,
    store: options.Store = None,
    alerts: Annotated[bool | None, typer.Option(help="Show cards. Default: score silently.")] = None,
    allow_host: options.AllowHost = None,
    timezone: options.Timezone = None,
    config: options.Config = None,
) -> None:
    """Score a live HL7 or FHIR feed, for CDS Hooks and a worklist. The token is SMARTAI_TOKEN."""
    from smartai.bundle import Bundle
    from smartai.config import load_settings
    from smartai.progress import log

    with extra("service"):
        from smartai.service.server import serve

    service = {"host": host, "port": port, "mllp_port": mllp_port, "store": store, "alerts": alerts}
    settings = load_settings(config, task=task, timezone=timezone, service=service, llm={"allow_host": allow_host})
    if model is None:
        log.warning(f"No model was named, so the {settings.task} rules are used.")
    elif task not in (None, trained_for := Bundle(model).card.task):
        raise InputError(f"{model}: was trained for the task {trained_for}, not {task}. Drop --task.")
    serve(model, settings, os.environ.get("SMARTAI_TOKEN", ""))
