"""What a live service would do: rescore each encounter as its notes are filed."""

from dataclasses import replace

import numpy as np
import pandas as pd

from smartai.cohort.cohort import Cohort
from smartai.cohort.window import superseded
from smartai.metrics.estimate import Estimate
from smartai.metrics.rates import confusion
from smartai.schema import Array, Floats
from smartai.screening import Screener
from smartai.validation.evaluation import ALL, Metrics, rates_of
from smartai.validation.overlap import KEY
from smartai.validation.runs import columns_of, values_of
from smartai.validation.scored import ANY, Scored

# An encounter with more filing times is rescored at this many, so that time does not grow with their square.
MOST_MOMENTS = 40
# Of notes, counted once for each moment that they are part of.
_NOTES_AT_ONCE = 2_000_000
LIVE = "replay_"


def _charts(notes: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The moments at which each encounter is rescored, and for each the notes that count then.

    A note filed at 3:00 and edited at 5:00 gives two moments: the first has the note, and the second only its edit.
    """
    own = notes[~notes["borrowed"]] if "borrowed" in notes else notes
    moments = own.drop_duplicates(["encounter", "filed"], keep="last")[["encounter", "filed", "hours"]]
    from_last = moments.groupby("encounter").cumcount(ascending=False)
    stride = -(-moments.groupby("encounter")["filed"].transform("size") // MOST_MOMENTS)
    moments = moments[from_last % stride == 0].reset_index(drop=True)
    now = pd.DataFrame({"moment": moments.index, "encounter": moments["encounter"], "now": moments["filed"]})
    charts = now.merge(notes.assign(note=np.arange(len(notes))))
    charts = charts[charts["filed"] <= charts["now"]].sort_values(["moment", "note"], ignore_index=True)
    # In a patient's pooled notes, a version replaces only a note of the same encounter.
    versions = charts.assign(encounter=charts.groupby(["moment", "encounter_id"]).ngroup())
    charts = charts[~superseded(versions) & ~charts["_blank"]]
    return moments, charts.assign(encounter=charts["moment"]).reset_index(drop=True)


def _scores_at_moments(screener: Screener, cohort: Cohort) -> pd.DataFrame:
    moments, charts = _charts(cohort.notes)
    if moments.empty:
        return moments[["encounter", "hours"]]

    def scores(rows: Array, notes: pd.DataFrame) -> Floats:
        return screener.raw_scores(replace(cohort, encounters=cohort.encounters.take(rows), notes=notes, pooled=True))

    if screener.method.scores_notes_apart:
        by_note = scores(cohort.notes["encounter"].to_numpy(), cohort.notes.assign(encounter=cohort.notes.index))
        raw = np.full((len(moments), len(screener.labels)), np.nan)
        np.fmax.at(raw, charts["moment"].to_numpy(), by_note[charts["note"]])
    else:
        raw = scores(moments["encounter"].to_numpy(), charts)
    return moments[["encounter", "hours"]].assign(**columns_of("raw", screener.labels, raw))


def moments_of(screener: Screener, every_version: Cohort) -> pd.DataFrame:
    """A row for each time that an `encounter` is rescored, with its `hours` after admission and its raw scores."""
    counts = every_version.note_counts
    work = np.cumsum(counts * np.minimum(counts, MOST_MOMENTS)) // _NOTES_AT_ONCE
    parts = []
    for rows in np.split(np.arange(len(counts)), np.flatnonzero(np.diff(work)) + 1):
        part = _scores_at_moments(screener, every_version.take(rows))
        parts.append(part.assign(encounter=rows[part["encounter"]]))
    return pd.concat(parts, ignore_index=True)


def _owners(scored: Scored, moments: pd.DataFrame) -> tuple[Array, pd.DataFrame]:
    """The moments of the cohort's encounters, and the row that each belongs to."""
    rows = pd.Index(scored.encounters.frame[KEY]).get_indexer(moments[KEY])
    return rows[rows >= 0], moments[rows >= 0]


def with_moments(scored: Scored, moments: pd.DataFrame) -> Scored:
    rows, own = _owners(scored, moments)
    peaks = scored.raw.copy()
    np.fmax.at(peaks, rows, values_of(own, "raw", scored.labels))
    return replace(scored, moments=moments, peaks=peaks)


def first_alert_hours(scored: Scored, moments: pd.DataFrame) -> Floats:
    """Hours from admission to each encounter's first alert for each label; NaN if there is none or it is untimed."""
    rows, own = _owners(scored, moments)
    # The service cannot alert on an admission that has not happened.
    hours = np.maximum(own["hours"].to_numpy(), 0)[:, None]
    first = np.full(scored.raw.shape, np.nan)
    np.fmin.at(first, rows, np.where(values_of(own, "raw", scored.labels) >= scored.cutoffs[rows], hours, np.nan))
    return first


def replay_metrics(scored: Scored) -> Metrics:
    """The rates of `evaluate`, with every encounter that was ever flagged counted as an alert."""
    scored = scored.reportable()
    if scored.moments is None or scored.peaks is None:
        return {}
    ever = np.where(scored.flags == 0, scored.peaks >= scored.cutoffs, scored.flags)
    first = first_alert_hours(scored, scored.moments)
    hours_by_label = {ANY: np.fmin.reduce(first, axis=1), **dict(zip(scored.labels, first.T, strict=True))}
    at_cut_off, found = scored.outcomes(), Metrics()
    # A chart that ends unflagged, and so lies in an unflagged stratum, may still have raised an alert on the way.
    design = scored.design.for_other_flags()
    for label, (truth, alerted) in scored.outcomes(ever).items():
        matrix = confusion(truth, alerted, design)
        still_flagged = np.where(np.isnan(truth), np.nan, at_cut_off[label][1])
        some = rates_of(matrix) | {
            "ever_alerted": matrix.rate("alert_rate"),
            "withdrawn": confusion(still_flagged, alerted, design).rate("fdr"),
        }
        hours, weights = hours_by_label[label], design.weights(truth)
        timed = ~np.isnan(hours) & (weights > 0)
        for name, share in (("median", 0.5), ("q1", 0.25), ("q3", 0.75)):
            value = np.nan
            if timed.any():
                value = np.quantile(hours[timed], share, weights=weights[timed], method="inverted_cdf")
            some[f"hours_to_alert_{name}"] = Estimate(float(value), denominator=timed.sum())
        unchanged = ("prevalence", "encounters", "cases")
        found |= {(label, ALL, ALL, LIVE + name): value for name, value in some.items() if name not in unchanged}
    return found
