"""What a live service would do: rescore each encounter as its notes are filed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from smartai.cohort.cohort import Cohort
from smartai.cohort.window import superseded
from smartai.metrics.estimate import Estimate
from smartai.metrics.rates import confusion
from smartai.schema import Array, Floats
from smartai.screening import Screener
from smartai.validation.evaluation import Metrics, keyed, rates_of
from smartai.validation.overlap import KEY
from smartai.validation.runs import columns_of, values_of
from smartai.validation.scored import ANY, Scored

# An encounter with more filing times is rescored at this many, so that time does not grow with their square.
MOST_MOMENTS = 40
# Of notes, counted once for each moment that they are part of.
_NOTES_AT_ONCE = 2_000_000
# Starts the name of every figure that comes from the replay.
LIVE = "replay_"
_SAME_AS_IN_BATCH = ("prevalence", "encounters", "cases")
_QUARTILES = {"median": 0.5, "q1": 0.25, "q3": 0.75}


def moments_of(screener: Screener, every_version: Cohort) -> pd.DataFrame:
    """A row for each time that an `encounter` is rescored, with its `hours` after admission and its raw scores."""
    parts = []
    for rows in _batches(every_version.note_counts):
        part = _scores_at_moments(screener, every_version.take(rows))
        parts.append(part.assign(encounter=rows[part["encounter"]]))
    return pd.concat(parts, ignore_index=True)


def _batches(note_counts: Array) -> list[Array]:
    """The encounters' rows, cut into runs whose charts at every moment fit in memory."""
    notes_at_all_moments = note_counts * np.minimum(note_counts, MOST_MOMENTS)
    batch = np.cumsum(notes_at_all_moments) // _NOTES_AT_ONCE
    batch_starts = np.flatnonzero(np.diff(batch)) + 1
    return np.split(np.arange(len(note_counts)), batch_starts)


def _scores_at_moments(screener: Screener, cohort: Cohort) -> pd.DataFrame:
    moments = _moments(cohort.notes)
    times = moments[["encounter", "hours"]]
    if moments.empty:
        return times
    charts = _charts_at(moments, cohort.notes)

    def scores(encounter_rows: Array, notes: pd.DataFrame) -> Floats:
        """Score made-up encounters, which have the details of these rows and the given notes."""
        encounters = cohort.encounters.take(encounter_rows)
        return screener.raw_scores(replace(cohort, encounters=encounters, notes=notes, pooled=True))

    if screener.method.scores_notes_apart:
        # A chart scores as its highest note, so each note is scored once, as an encounter of its own.
        by_note = scores(cohort.notes["encounter"].to_numpy(), cohort.notes.assign(encounter=cohort.notes.index))
        raw = np.full((len(moments), len(screener.labels)), np.nan)
        np.fmax.at(raw, charts["moment"].to_numpy(), by_note[charts["note"]])
    else:
        raw = scores(moments["encounter"].to_numpy(), charts)
    return times.assign(**columns_of("raw", screener.labels, raw))


def _moments(notes: pd.DataFrame) -> pd.DataFrame:
    """The times at which each encounter's own notes were `filed`, with their `hours` after admission.

    They are thinned evenly, counting back from the last. Of 100 times, every third is kept, which leaves 34.
    """
    own = notes[~notes["borrowed"]] if "borrowed" in notes else notes
    moments = own.drop_duplicates(["encounter", "filed"], keep="last")[["encounter", "filed", "hours"]]
    by_encounter = moments.groupby("encounter")
    from_last = by_encounter.cumcount(ascending=False)
    stride = np.ceil(by_encounter["filed"].transform("size") / MOST_MOMENTS)
    return moments[from_last % stride == 0].reset_index(drop=True)


def _charts_at(moments: pd.DataFrame, notes: pd.DataFrame) -> pd.DataFrame:
    """The notes that count at each `moment`, which is also their `encounter`. `note` is a note's row in `notes`.

    A note filed at 3:00 and edited at 5:00 gives two moments: the first has the note, and the second only its edit.
    """
    now = pd.DataFrame({"moment": moments.index, "encounter": moments["encounter"], "now": moments["filed"]})
    pairs = now.merge(notes.assign(note=np.arange(len(notes))))
    filed = pairs[pairs["filed"] <= pairs["now"]].sort_values(["moment", "note"], ignore_index=True)
    # In a patient's pooled notes, a version replaces only a note of the same encounter.
    versions = filed.assign(encounter=filed.groupby(["moment", "encounter_id"]).ngroup())
    charts = filed[~superseded(versions) & ~filed["_blank"]]
    return charts.assign(encounter=charts["moment"]).reset_index(drop=True)


class _CohortMoments(NamedTuple):
    """The moments of a cohort's encounters: the row that each belongs to, its hours, and its score for each label."""

    rows: Array
    hours: Floats
    raw: Floats


def _cohort_moments(scored: Scored, moments: pd.DataFrame) -> _CohortMoments:
    rows = pd.Index(scored.encounters.frame[KEY]).get_indexer(moments[KEY])
    in_cohort = rows >= 0
    own = moments[in_cohort]
    return _CohortMoments(rows=rows[in_cohort], hours=own["hours"].to_numpy(), raw=values_of(own, "raw", scored.labels))


def with_moments(scored: Scored, moments: pd.DataFrame) -> Scored:
    """The cohort with its replay, and with the highest score that each row reaches in it."""
    own = _cohort_moments(scored, moments)
    peaks = scored.raw.copy()
    np.fmax.at(peaks, own.rows, own.raw)
    return replace(scored, moments=moments, peaks=peaks)


def replay_metrics(scored: Scored) -> Metrics:
    """The rates of `evaluate`, with every encounter that was ever flagged counted as an alert."""
    scored = scored.reportable()
    if scored.moments is None or scored.peaks is None:
        return {}
    ever_flagged = np.where(scored.flags == 0, scored.peaks >= scored.cutoffs, scored.flags)
    final_flags = {label: flags for label, (_, flags) in scored.outcomes().items()}
    first_alert_hours = _first_alert_hours(scored, scored.moments)
    # A chart that ends unflagged, and so lies in an unflagged stratum, may still have raised an alert on the way.
    design = scored.design.for_other_flags()

    metrics: Metrics = {}
    for label, (truth, alerted) in scored.outcomes(ever_flagged).items():
        matrix = confusion(truth, alerted, design)
        estimates = {name: rate for name, rate in rates_of(matrix).items() if name not in _SAME_AS_IN_BATCH}
        estimates["ever_alerted"] = matrix.rate("alert_rate")
        # With the final flag as the truth, an alert that was withdrawn is a false discovery.
        still_flagged = np.where(np.isnan(truth), np.nan, final_flags[label])
        estimates["withdrawn"] = confusion(still_flagged, alerted, design).rate("fdr")
        estimates |= _hours_to_alert(first_alert_hours[label], design.weights(truth))
        metrics |= keyed(label, {LIVE + name: estimate for name, estimate in estimates.items()})
    return metrics


def _first_alert_hours(scored: Scored, moments: pd.DataFrame) -> dict[str, Floats]:
    """For each label and for any, the hours from admission to a row's first alert; NaN if it has none or no time."""
    own = _cohort_moments(scored, moments)
    # The service cannot alert on an admission that has not happened.
    hours = np.maximum(own.hours, 0)
    alert_hours = np.where(own.raw >= scored.cutoffs[own.rows], hours[:, None], np.nan)
    first = np.full(scored.raw.shape, np.nan)
    np.fmin.at(first, own.rows, alert_hours)
    by_label = dict(zip(scored.labels, first.T, strict=True))
    by_label.setdefault(ANY, np.fmin.reduce(first, axis=1))
    return by_label


def _hours_to_alert(hours: Floats, weights: Floats) -> dict[str, Estimate]:
    """The quartiles of the hours. Their denominator counts the alerts that have a time."""
    timed = ~np.isnan(hours) & (weights > 0)
    estimates = {}
    for name, share in _QUARTILES.items():
        value = np.nan
        if timed.any():
            value = np.quantile(hours[timed], share, weights=weights[timed], method="inverted_cdf")
        estimates[f"hours_to_alert_{name}"] = Estimate(float(value), denominator=timed.sum())
    return estimates
