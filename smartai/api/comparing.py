"""Runs side by side."""

from typing import Unpack

import pandas as pd

from smartai.api.options import PathLike, SiteOptions, optional_path, tables_of
from smartai.api.results import Figures, is_page
from smartai.api.run import Run
from smartai.cohort.given import Notes, Table
from smartai.errors import InputError
from smartai.metrics.estimate import Estimate
from smartai.reports import page
from smartai.reports.number_format import written
from smartai.support.progress import log
from smartai.support.table_files import check_table_path
from smartai.validation import comparison
from smartai.validation.missing import with_missing_counted
from smartai.validation.run_scores import raw_on_own_cohort


def _table(metrics: pd.DataFrame) -> page.Table:
    rows = []
    for (run, label), both in metrics.groupby(["run", "label"], sort=False):
        cells = [run, label]
        for metric in ("auprc", "auroc"):
            figure = both.set_index("metric").loc[metric]
            difference = Estimate(figure["difference"], figure["difference_low"], figure["difference_high"])
            cells.append(written(Estimate(figure["value"], figure["low"], figure["high"]), 3))
            cells.append("" if figure["against"] == run else written(difference, 3))
        rows.append(cells)
    return page.Table(["Run", "Label", "AUPRC", "Difference", "AUROC", "Difference"], rows, words=2)


def compare(
    *runs: Run | PathLike | list[Run | PathLike],
    notes: Notes | None = None,
    encounters: Table | None = None,
    folds: bool = False,
    out: PathLike | None = None,
    **site: Unpack[SiteOptions],
) -> Figures:
    """AUROC and AUPRC of runs on one cohort, each with its difference from the first by a paired bootstrap.

    The cohort is `notes` or else the validation encounters that the runs share. With `folds` it is every encounter,
    as `train(folds=...)` scored it.
    """
    named = [run for given in runs for run in (given if isinstance(given, list) else [given])]
    if not named:
        raise InputError("There is nothing to compare. Name some runs.")
    if folds and (notes is not None or encounters is not None):
        raise InputError("--folds uses the runs' own cohort. Drop --notes and --encounters.")
    opened = {str(run.folder): run for run in (Run.load(run, **site) for run in named)}
    inputs = []
    if notes is not None or encounters is not None:
        # Read here, since a generator of notes could serve only the first run.
        tables = tables_of(next(iter(opened.values())).settings, notes, encounters)
        notes = tables.notes
        encounters = tables.encounters
        inputs = tables.files
    path = optional_path(out)
    if path is not None and not is_page(path):
        check_table_path(path, *inputs)

    cohorts = []
    for name, run in opened.items():
        if folds:
            scored = raw_on_own_cohort(run.files, run.settings.validation, folds=True)
        else:
            scored = run.raw_scores(run.settings, run.notes_to_judge(run.settings, notes, encounters))
        cohorts.append((name, with_missing_counted(scored)))
    metrics, notices = comparison.compare(cohorts)
    for notice in notices:
        log.warning(notice)
    table = _table(metrics)
    subtitle = "Each difference is from the first run that has the label, with a 95% interval."
    result = Figures(
        text=page.as_text([table]),
        draw=lambda: page.Page("Comparison", subtitle, [page.Section("Discrimination", [table])], notices),
        metrics=metrics,
    )
    return result.saved_to(out)
