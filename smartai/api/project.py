"""A project to try things on: a synthetic cohort, or the whole job as a demonstration."""

import os
from pathlib import Path

from smartai.api.options import PathLike, output_path, require_count
from smartai.cohort.synthetic.generator import write_cohort
from smartai.config import CONFIG_NAME, load_settings, with_options
from smartai.errors import extra
from smartai.support.files import unused_name
from smartai.support.progress import log

_DEMO_ENCOUNTERS = 12_000
_DEMO_EPOCHS = 6
_DEMO_EXPLAINED = 100


def synth(encounters: int, out: PathLike, *, seed: int | None = None, brief: bool = False) -> Path:
    """Write a synthetic `notes.csv`, `encounters.csv` and `smartai.toml` into a new folder, and return it.

    Each encounter has about 12 notes, which are of the paper's size unless they are `brief`.
    """
    require_count(encounters, "--encounters")
    folder = output_path(out)
    notes = write_cohort(folder, encounters, seed or 0, brief)
    log.info(f"{encounters:,} encounters and {notes:,} notes.")
    return folder


def demo(
    out: PathLike | None = None, *, serve: bool = False, port: int | None = None, mllp_port: int | None = None
) -> Path:
    """Do the whole job on a synthetic cohort, in a new project folder, and return the report's path.

    With `serve`, it then runs the live service on a synthetic feed until it is interrupted.
    """
    from smartai.api.training import train

    if serve:
        with extra("service"):
            from smartai.service.demo import serve_demo
    folder = synth(_DEMO_ENCOUNTERS, unused_name(Path("smartai-demo")) if out is None else out, brief=True)
    settings = load_settings(folder / CONFIG_NAME)
    run = train(epochs=_DEMO_EPOCHS, settings=settings)
    for step in (run.calibrate, run.bias_report):
        result = step()
        result.save()
        log.info(result)
    run.screen(folder / "notes.csv", out=folder / "scores.csv")
    (report,) = run.report(explain=_DEMO_EXPLAINED).save()
    if serve:
        log.warning(f"The report is {report.resolve()}")
        service = {"port": port, "mllp_port": mllp_port, "store": str(folder / "smartai.db"), "alerts": True}
        serve_demo(run.folder, with_options(settings, service=service), os.environ.get("SMARTAI_TOKEN", ""))
    return report.resolve()
