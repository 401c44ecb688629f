import os
import sys
from contextlib import chdir, redirect_stdout
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from smartai.cli import bias_report, calibrate, options, report, screen, synth, train
from smartai.errors import extra

_ENCOUNTERS, _EPOCHS, _EXPLAINED = 12_000, 6, 100


def run(
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder. Default: smartai-demo.")] = None,
    serve: Annotated[bool, typer.Option("--serve", help="Then run the live service on a synthetic feed.")] = False,
    port: options.Port = None,
    mllp_port: options.MllpPort = None,
) -> None:
    """Do the whole job on a synthetic cohort. Prints the report's path."""
    if serve:
        with extra("service"):
            from smartai.service.demo import serve_demo
    names = (Path("smartai-demo" + (f"-{number}" if number > 1 else "")) for number in count(1))
    out = out or next(name for name in names if not name.exists())
    model = Path("runs/cnn")
    with redirect_stdout(sys.stderr):
        synth.run(_ENCOUNTERS, out, brief=True)
        with chdir(out):
            train.run(epochs=_EPOCHS, out=model)
            calibrate.run(model)
            bias_report.run(model)
            screen.run(Path("notes.csv"), Path("scores.csv"), model=model)
            report.run(model, explain=_EXPLAINED)
    print((out / model / "report.html").resolve())
    if serve:
        from smartai.config import CONFIG_NAME, load_settings

        service = {"port": port, "mllp_port": mllp_port, "store": str(out / "smartai.db"), "alerts": True}
        serve_demo(out / model, load_settings(out / CONFIG_NAME, service=service), os.environ.get("SMARTAI_TOKEN", ""))
