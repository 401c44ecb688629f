from pathlib import Path
from typing import Annotated

import typer

from smartai.cli import options
from smartai.errors import InputError


def run(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="The first is the one to beat.")],
    notes: options.Notes = None,
    encounters: options.Encounters = None,
    folds: Annotated[bool, typer.Option("--folds", help="Use every encounter, as `train --folds` scored it.")] = False,
    timezone: options.Timezone = None,
    workers: options.Workers = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the figures as a table.")] = None,
    config: options.Config = None,
) -> None:
    """Compare runs on one cohort. Differences are by paired bootstrap."""
    from smartai.cli.cohorts import is_new_data
    from smartai.cli.terminal import print_table
    from smartai.metrics.estimate import Estimate
    from smartai.reports.number_format import written
    from smartai.reports.page import Table
    from smartai.support.progress import log
    from smartai.support.table_files import check_table_path, write_table
    from smartai.validation.comparison import compare
    from smartai.validation.missing import with_missing_counted
    from smartai.validation.run_scores import raw_of_run
    from smartai.validation.runs import Run

    settings = options.settings_of(locals())
    if out:
        check_table_path(out, notes, encounters)
    new_data = is_new_data(settings, notes, encounters)
    if folds and new_data:
        raise InputError("--folds uses the runs' own cohort. Drop --notes and --encounters.")
    frame, notices = compare(
        [
            (str(path), with_missing_counted(raw_of_run(Run(path), settings, new_data, folds)))
            for path in dict.fromkeys(runs)
        ]
    )
    for notice in notices:
        log.warning(notice)
    rows = []
    for (name, label), both in frame.groupby(["run", "label"], sort=False):
        cells = [
            (
                Estimate(row.value, row.low, row.high),
                row.against != name and Estimate(row.difference, row.difference_low, row.difference_high),
            )
            for row in both[::-1].itertuples()
        ]
        rows.append([name, label, *(written(cell, 3) if cell else "" for pair in cells for cell in pair)])
    print_table(Table(["Run", "Label", "AUPRC", "Difference", "AUROC", "Difference"], rows, words=2))
    if out:
        write_table(out, [frame])
