from pathlib import Path
from typing import Annotated

import typer

from smartai.cli import options
from smartai.errors import InputError


def run(
    first: Annotated[Path, typer.Argument(help="A filled-in review sheet.")],
    second: Annotated[Path, typer.Argument(help="The second reviewer's.")],
    labels: options.Labels = None,
    config: options.Config = None,
) -> None:
    """Measure the agreement between two reviewers' sheets."""
    import numpy as np
    import pandas as pd

    from smartai.cli.terminal import print_table
    from smartai.cohort.sheet import Sheet
    from smartai.cohort.tables import column_key
    from smartai.metrics.agreement import cohens_kappa
    from smartai.metrics.design import Design
    from smartai.metrics.resampling import Bootstrap
    from smartai.reports.number_format import written
    from smartai.reports.page import Table
    from smartai.tasks import all_tasks

    settings = options.settings_of(locals())
    ours, theirs = (Sheet.read(path, "encounter_id", settings, "review") for path in (first, second))
    for sheet in (ours, theirs):
        sheet.require_unique("encounter_id")
    rows = pd.Index(ours.frame["encounter_id"]).get_indexer(theirs.frame["encounter_id"])
    names = list(map(column_key, settings.labels)) or [label for task in all_tasks().values() for label in task.labels]
    names = [name for name in names if name in ours and name in theirs]
    if not names or (rows < 0).all():
        raise InputError(f"{second}: shares no {'encounter' if names else 'label'} with {first}. Check the files.")
    ours, theirs = ours.take(rows[rows >= 0]), theirs.take(np.flatnonzero(rows >= 0))
    design = Design(Bootstrap(ours.frame["encounter_id"].to_numpy(), settings.bootstrap))
    kappas = {name: cohens_kappa(ours.binary(name), theirs.binary(name), design) for name in names}
    cells = [[name, f"{k.numerator:.0f} / {k.denominator:.0f}", written(k)] for name, k in kappas.items()]
    print_table(Table(["Label", "Agreed", "Cohen's kappa"], cells))
