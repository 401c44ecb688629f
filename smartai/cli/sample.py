from typing import Annotated

import typer

from smartai.cli import options
from smartai.errors import InputError


def run(
    notes: options.NotesArgument,
    n: Annotated[int, typer.Option("--n", min=1, help="How many encounters.")],
    out: options.OutTable,
    encounters: options.Encounters = None,
    task: options.Task = None,
    model: options.ModelOrRules = None,
    twice: Annotated[float, typer.Option(min=0, max=1, help="The share for a second reviewer.")] = 0.2,
    seed: options.Seed = None,
    window_hours: options.WindowHours = None,
    timezone: options.Timezone = None,
    workers: options.Workers = None,
    config: options.Config = None,
) -> None:
    """Draw a chart-review sheet. Filled in, it is a weighted label file to give as --encounters."""
    from smartai.cli.screeners import chosen_screener
    from smartai.reports.review_sheet import draw_review
    from smartai.screening import decide
    from smartai.support.table_files import check_table_path

    settings = options.settings_of(locals())
    check_table_path(out, notes, settings.encounters)
    second, page = out.with_stem(f"{out.stem}-second"), out.with_suffix(".html")
    for path in (out, second):
        if path.exists():
            raise InputError(f"{path}: already exists, and may hold a reviewer's work. Choose another --out.")
    screener = chosen_screener(settings, model, task)
    cohort = screener.read(notes, settings.encounters)
    scores, flags = decide(screener.calibration, screener.raw_scores(cohort), cohort.encounters)
    draw_review(cohort, screener.labels, scores, flags, n, seed or 0).write(out, second, page, twice)
    print(*(path for path in (out, second, page) if path.exists()), sep="\n")
