"""Chart review: drawing a sheet, and measuring how two reviewers agree."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from smartai.api.options import Names, PathLike, SiteOptions, listed, output_path, require_count, resolve, tables_of
from smartai.api.results import Figures, Result
from smartai.api.screening import Model, model_or_rules, with_settings_of
from smartai.cohort.given import Notes, Table, as_table
from smartai.cohort.sheet import Sheet
from smartai.cohort.tables import label_columns
from smartai.config import ReadingSettings
from smartai.errors import InputError
from smartai.metrics.agreement import cohens_kappa
from smartai.metrics.design import Design
from smartai.metrics.resampling import Bootstrap
from smartai.reports import page
from smartai.reports.number_format import written
from smartai.reports.review_sheet import Review, draw_review
from smartai.screening import decide
from smartai.support.table_files import check_table_path, write_table
from smartai.tasks import all_tasks


def _second_sheet_path(out: Path) -> Path:
    return out.with_stem(f"{out.stem}-second")


def _require_no_earlier_sheet(out: Path, *inputs: Path) -> None:
    check_table_path(out, *inputs)
    for path in (out, _second_sheet_path(out)):
        if path.exists():
            raise InputError(f"{path}: already exists, and may hold a reviewer's work. Choose another --out.")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ReviewSample(Result):
    """From `sample`. The page lays the charts out for reading, and so holds their notes."""

    sheet: pd.DataFrame
    """The charts, with a blank column for each label. Filled in, it is a weighted `encounters` table."""
    second: pd.DataFrame
    """The rows for a second reviewer."""
    review: Review

    def paths(self, out: Path) -> list[Path]:
        sheets = [out, _second_sheet_path(out)] if len(self.second) else [out]
        return [*sheets, out.with_suffix(".html")]

    def save(self, out: PathLike) -> list[Path]:
        """Write the sheet to a new file, with the second sheet and the page beside it, and return their paths."""
        path = output_path(out)
        _require_no_earlier_sheet(path)
        self.review.page(path.name).write(path.with_suffix(".html"))
        if len(self.second):
            write_table(_second_sheet_path(path), [self.second])
        # The sheet goes last, so that it never stands without the others.
        write_table(path, [self.sheet])
        return self.paths(path)


def sample(
    notes: Notes | None = None,
    encounters: Table | None = None,
    *,
    n: int,
    task: str | None = None,
    model: Model | None = None,
    twice: float = 0.2,
    seed: int | None = None,
    window_hours: float | None = None,
    out: PathLike | None = None,
    **site: Unpack[SiteOptions],
) -> ReviewSample:
    """Draw `n` charts to review, stratified by the scores of `model` or the task's rules, which reviewers never see.

    `twice` is the share of them that a second reviewer gets too.
    """
    require_count(n, "--n")
    if not 0 <= twice <= 1:
        raise InputError("--twice must be from 0 to 1.")
    settings = resolve(with_settings_of(model, site), task=task, window_hours=window_hours)
    tables = tables_of(settings, notes, encounters)
    if out is not None:
        _require_no_earlier_sheet(output_path(out), *tables.files)
    screener = model_or_rules(settings, model, task).for_tables(tables)
    cohort = screener.read(tables.notes, tables.encounters)
    scores, flags = decide(screener.calibration, screener.raw_scores(cohort), cohort.encounters)
    review = draw_review(cohort, screener.labels, scores, flags, n, seed or 0)
    sheet = tables.with_given_ids(review.sheet)
    result = ReviewSample(
        text=f"{len(sheet):,} charts to review for {', '.join(screener.labels)}.",
        draw=lambda: review.page("the sheet"),
        sheet=sheet,
        second=sheet.head(round(twice * len(sheet))).drop(columns=["stratum", "weight"]),
        review=review,
    )
    return result.saved_to(out)


def _answers(table: Table, role: str, reading: ReadingSettings) -> Sheet:
    sheet = Sheet.read(as_table(table, f"The {role} sheet", reading), "encounter_id", reading, role)
    sheet.require_unique("encounter_id")
    return sheet


def kappa(
    first: Table,
    second: Table,
    *,
    labels: Names | None = None,
    out: PathLike | None = None,
    **site: Unpack[SiteOptions],
) -> Figures:
    """Cohen's kappa between two reviewers' filled sheets, for each label, on the charts that both answered."""
    settings = resolve(site, labels=listed(labels))
    ours = _answers(first, "first", settings.reading)
    theirs = _answers(second, "second", settings.reading)
    every_label = [label for task in all_tasks().values() for label in task.labels]
    shared = [label for label in label_columns(settings.labels or every_label) if label in ours and label in theirs]
    if not shared:
        raise InputError(f"{theirs.name}: shares no label with {ours.name}. Check the files.")
    our_row = pd.Index(ours.frame["encounter_id"]).get_indexer(theirs.frame["encounter_id"])
    if (our_row < 0).all():
        raise InputError(f"{theirs.name}: shares no encounter with {ours.name}. Check the files.")
    ours = ours.take(our_row[our_row >= 0])
    theirs = theirs.take(np.flatnonzero(our_row >= 0))

    design = Design(Bootstrap(ours.frame["encounter_id"].to_numpy(), settings.bootstrap))
    rows = []
    cells = []
    for label in shared:
        found = cohens_kappa(ours.binary(label), theirs.binary(label), design)
        rows.append((label, found.value, found.low, found.high, found.numerator, found.denominator))
        cells.append([label, f"{found.numerator:.0f} / {found.denominator:.0f}", written(found)])
    table = page.Table(["Label", "Agreed", "Cohen's kappa"], cells)
    result = Figures(
        text=page.as_text([table]),
        draw=lambda: page.Page("Agreement", f"{ours.name} and {theirs.name}", [page.Section("By label", [table])]),
        metrics=pd.DataFrame(rows, columns=["label", "kappa", "low", "high", "agreed", "charts"]),
    )
    return result.saved_to(out)
