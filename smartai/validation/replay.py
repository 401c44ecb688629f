"""What a live service would do: rescore each encounter as its notes are filed."""

from dataclasses import replace

import numpy as np

from smartai.cohort.cohort import Cohort
from smartai.metrics.rates import confusions
from smartai.metrics.resampling import Estimate
from smartai.schema import Floats
from smartai.screening import Screener
from smartai.validation.evaluation import ALL, Metrics
from smartai.validation.scored import ANY, Scored

MOST_ENCOUNTERS = 5000
# An encounter with more filing times is rescored at this many, so that time does not grow with their square.
MOST_MOMENTS = 40


def first_alert_hours(screener: Screener, every_version: Cohort, cutoffs: Floats) -> Floats:
    """Hours from admission to each encounter's first alert for each label; infinite if there is none."""
    notes = every_version.notes.assign(hours=every_version.notes["hours"].fillna(-np.inf))
    moments = notes[["encounter", "hours"]].drop_duplicates()
    from_last = moments.groupby("encounter").cumcount(ascending=False)
    stride = -(-moments.groupby("encounter")["hours"].transform("size") // MOST_MOMENTS)
    moments = moments[from_last % stride == 0].reset_index(drop=True)
    pairs = moments.reset_index(names="moment").merge(notes, on="encounter", suffixes=("_now", ""))
    pairs = pairs[pairs["hours"] <= pairs["hours_now"]].assign(encounter=lambda frame: frame["moment"])
    pairs = pairs.sort_values(["encounter", "filed", "checksum"], ignore_index=True)
    owner = moments["encounter"].to_numpy()
    cohort = replace(every_version, encounters=every_version.encounters.take(owner), notes=pairs)
    raw = screener.raw_scores(cohort.latest_versions())
    first = np.full(cutoffs.shape, np.inf)
    # The service cannot alert on an admission that has not happened.
    hours = np.maximum(moments["hours"].to_numpy(), 0)[:, None]
    np.minimum.at(first, owner, np.where(raw >= cutoffs[owner], hours, np.inf))
    return first


def replay(scored: Scored, screener: Screener, every_version: Cohort) -> Metrics:
    """`every_version` has the same encounters as `scored`. A large cohort is replayed on a random sample."""
    rows = np.sort(np.random.default_rng(0).permutation(len(scored.raw))[:MOST_ENCOUNTERS])
    scored = scored.take(rows)
    first = first_alert_hours(screener, every_version.take(rows), scored.cutoffs)
    columns = {ANY: first.min(axis=1), **dict(zip(scored.labels, first.T, strict=True))}
    found: Metrics = {}
    for label, (truth, flags) in scored.outcomes().items():
        hours = columns[label]
        alerted = np.isfinite(hours)
        ever = np.where(np.isnan(flags), np.nan, alerted)
        against_truth, against_final = (
            confusions(reference, ever, scored.weights, scored.bootstrap)[0] for reference in (truth, flags)
        )
        some = {
            "replay_ever_alerted": against_final.rate("alert_rate"),
            "replay_withdrawn": against_final.rate("fdr"),
            "replay_sensitivity": against_truth.rate("sensitivity"),
            "replay_ppv": against_truth.rate("ppv"),
        }
        for name, share in (("median", 0.5), ("q1", 0.25), ("q3", 0.75)):
            value = np.nan
            if alerted.any():
                value = np.quantile(hours[alerted], share, weights=scored.weights[alerted], method="inverted_cdf")
            some[f"replay_hours_to_alert_{name}"] = Estimate(float(value), denominator=alerted.sum())
        found |= {(label, ALL, ALL, name): value for name, value in some.items()}
    return found
