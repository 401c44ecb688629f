from pathlib import Path
from typing import Annotated

import typer

from smartai.cli import options


def run(
    encounters: Annotated[int, typer.Option(min=1, help="How many. Each has about 12 notes.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    seed: options.Seed = None,
    brief: Annotated[bool, typer.Option("--brief", help="Short notes, rather than ones of the paper's size.")] = False,
) -> None:
    """Write a synthetic cohort. It is notes.csv, encounters.csv and smartai.toml."""
    from smartai.cohort.synthetic.generator import write_cohort
    from smartai.support.progress import log

    log.info(f"{encounters:,} encounters and {write_cohort(out, encounters, seed or 0, brief):,} notes.")
    print(out)
