"""`evaluate` and `bias_report`, for a run or for any model's scores."""

from collections.abc import Mapping
from datetime import date
from typing import Unpack

import numpy as np

from smartai.api.assessing import Assessed, bias_report_of, evaluation_of
from smartai.api.options import Names, PathLike, SiteOptions, resolve
from smartai.api.results import Evaluation
from smartai.api.run import Run, fairness_settings
from smartai.cohort.given import Notes, Table, as_table
from smartai.config import Settings
from smartai.errors import InputError
from smartai.validation.score_files import ScoreTables, of_scores


def _require_one_source(scores: Table | None, model: object, notes: Notes | None, threshold: float | None) -> None:
    if scores is None and threshold is not None:
        raise InputError("--threshold goes with --scores. Set a run's with `smartai calibrate --threshold fixed=X`.")
    if scores is not None and (model is not None or notes is not None):
        raise InputError("--scores takes the place of --model and --notes. Give one or the other.")
    if threshold is not None and not (isinstance(threshold, int | float | np.number) and np.isfinite(threshold)):
        raise InputError("--threshold must be a finite number.")


def _assessed_scores(settings: Settings, scores: Table, encounters: Table | None, threshold: float | None) -> Assessed:
    reading = settings.reading
    tables = ScoreTables(
        scores=as_table(scores, "The scores", reading),
        encounters=settings.encounters if encounters is None else as_table(encounters, "The encounters", reading),
        reading=reading,
        encounters_named=encounters is not None,
    )
    return Assessed(of_scores(tables, settings.validation, threshold, settings.labels), None, settings.extraction)


def evaluate(
    scores: Table | None = None,
    encounters: Table | None = None,
    *,
    threshold: float | None = None,
    model: Run | PathLike | None = None,
    notes: Notes | None = None,
    validate_from: date | str | None = None,
    replay: bool = True,
    weak_labels: str | None = None,
    out: PathLike | None = None,
    **site: Unpack[SiteOptions],
) -> Evaluation:
    """Evaluate any model's `scores`, which are columns `<label>_score`, with each `<label>` in either table.

    Flags come from `threshold`, else from columns `<label>_flag`, else from a cross-fitted threshold. With no `scores`,
    this is `Run.evaluate` for `model`, by default the newest run.
    """
    _require_one_source(scores, model, notes, threshold)
    if scores is None:
        run = Run.load(model, **site)
        return run.evaluate(
            notes, encounters, validate_from=validate_from, replay=replay, weak_labels=weak_labels, out=out
        )
    settings = resolve(site, weak_labels=weak_labels, train={"validate_from": validate_from})
    cohort = _assessed_scores(settings, scores, encounters, threshold)
    if validate_from and settings.train.validate_from:
        cohort = cohort.admitted_from(settings.train.validate_from, settings.reading)
    return evaluation_of(cohort).saved_to(out)


def bias_report(
    scores: Table | None = None,
    encounters: Table | None = None,
    *,
    threshold: float | None = None,
    model: Run | PathLike | None = None,
    notes: Notes | None = None,
    by: Names | None = None,
    reference: Mapping[str, str] | None = None,
    mitigate: str | None = None,
    mitigate_by: str | None = None,
    weak_labels: str | None = None,
    out: PathLike | None = None,
    **site: Unpack[SiteOptions],
) -> Evaluation:
    """Audit any model's `scores` by subgroup. Give them as for `evaluate`, and the rest as for `Run.bias_report`."""
    _require_one_source(scores, model, notes, threshold)
    if scores is None:
        return Run.load(model, **site).bias_report(
            notes,
            encounters,
            by=by,
            reference=reference,
            mitigate=mitigate,
            mitigate_by=mitigate_by,
            weak_labels=weak_labels,
            out=out,
        )
    fairness = fairness_settings(by, reference, mitigate, mitigate_by)
    settings = resolve(site, weak_labels=weak_labels, fairness=fairness)
    return bias_report_of(_assessed_scores(settings, scores, encounters, threshold)).saved_to(out)
