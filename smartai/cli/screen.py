from pathlib import Path
from typing import Annotated

import typer

from smartai.cli import options


def run(
    notes: options.NotesArgument,
    out: options.OutTable,
    encounters: options.Encounters = None,
    model: Annotated[Path | None, typer.Option(metavar="RUN", help="A run or its bundle.")] = None,
    window_hours: options.WindowHours = None,
    timezone: options.Timezone = None,
    workers: options.Workers = None,
    config: options.Config = None,
) -> None:
    """Score every encounter."""
    from smartai.config import load_settings
    from smartai.files import check_table_path, write_table
    from smartai.progress import log
    from smartai.schema import SYNTHETIC_NOTICE
    from smartai.screening import Screener

    settings = load_settings(
        config,
        notes=notes,
        encounters=encounters,
        window_hours=window_hours,
        timezone=timezone,
        workers=workers,
    )
    check_table_path(out, notes, settings.encounters)
    screener = Screener.load(model, settings)
    if screener.synthetic:
        log.warning(SYNTHETIC_NOTICE)
    if screener.score_type != "calibrated":
        log.warning(
            f"Scores are {screener.score_type.replace('_', ' ')}. Run `smartai calibrate` before reading them as risks."
        )
    scores = screener.screen(notes, settings.encounters)
    write_table(out, [scores])
    flagged = ", ".join(f"{label} {scores[f'{label}_flag'].sum():,}" for label in screener.labels)
    log.info(f"Wrote {len(scores):,} encounters to {out}. Flagged for a confirmatory screen: {flagged}.")
