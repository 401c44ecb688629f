"""How often a chart review's 95% intervals hold the truth: python -m benchmarks.interval_coverage [calibration]

Each draw makes a new synthetic cohort, samples it as `smartai sample` does, and evaluates it as `smartai evaluate`
does. The truth is the figure in two million encounters of the same kind.
"""

import sys
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from smartai.calibration.statistics import brier_score, calibration_statistics
from smartai.metrics.design import Design, Strata
from smartai.metrics.estimate import from_replicates
from smartai.metrics.ranking import resampled_areas
from smartai.metrics.rates import confusion, confusions
from smartai.metrics.resampling import Bootstrap
from smartai.reports.review_sheet import allocate, strata_of
from smartai.validation.sampling import flaggable_rows

COHORT, POPULATION, THRESHOLD = 15_000, 2_000_000, 0.5
RATES = ("sensitivity", "specificity", "ppv", "npv", "prevalence", "alert_rate")


class Scenario(NamedTuple):
    """`undocumented` cases score as non-cases do. With `other_model`, the model judged did not draw the sample."""

    charts: int
    prevalence: float
    undocumented: float
    other_model: bool = False
    blank: float = 0.0


class Encounters(NamedTuple):
    truth: np.ndarray
    stratifying_scores: np.ndarray
    scores: np.ndarray
    in_minority: np.ndarray


def make_encounters(scenario, size, random):
    truth = random.random(size) < scenario.prevalence
    documented = truth & (random.random(size) >= scenario.undocumented)
    logits = np.where(documented, 2.5, -4.0) + random.normal(0, 1.6, size)
    judged = logits + random.normal(0.3, 0.8, size) if scenario.other_model else logits
    return Encounters(truth * 1.0, expit(logits), expit(judged), random.random(size) < 0.35)


def main_figures(truth, scores, in_minority, design):
    flags = (scores >= THRESHOLD) * 1.0
    matrix = confusion(truth, flags, design)
    minority, majority = confusions(truth, flags, design, [in_minority, ~in_minority])
    auroc, auprc = resampled_areas(truth, scores, design).T
    return {name: matrix.rate(name) for name in RATES} | {
        "f1": matrix.f1(),
        "auroc": from_replicates(auroc),
        "auprc": from_replicates(auprc),
        "brier": brier_score(truth, scores, design),
        "fnr_gap": minority.difference(majority, "fnr")[0],
        "fpr_gap": minority.difference(majority, "fpr")[0],
    }


def calibration_figures(truth, scores, _, design):
    found = calibration_statistics(truth, scores, design)
    return {name: found[f"calibration_{name}"] for name in ("slope", "intercept", "in_the_large")}


def true_figures(scenario, figures):
    truth, _, scores, in_minority = make_encounters(scenario, POPULATION, np.random.default_rng(0))
    found = figures(truth, scores, in_minority, Design(Bootstrap(np.arange(POPULATION), replicates=1)))
    return {name: 0.0 if name.endswith("_gap") else estimate.value for name, estimate in found.items()}


def reviewed_figures(scenario, figures, seed):
    random = np.random.default_rng([1, seed])
    cohort = make_encounters(scenario, COHORT, random)
    stratum = strata_of(cohort.stratifying_scores[:, None], cohort.stratifying_scores[:, None] >= THRESHOLD)
    rows, weights = [], []
    for name, count in allocate(stratum, scenario.charts).items():
        members = np.flatnonzero(stratum == name)
        rows += list(random.choice(members, count, replace=False))
        weights += [len(members) / count] * count
    of_row, weights = pd.factorize(stratum[rows])[0], np.array(weights)
    flagged = cohort.scores >= THRESHOLD
    strata = Strata(of_row, weights, True, flaggable_rows(of_row, weights, flagged[rows], flagged))
    truth = np.where(random.random(len(rows)) < scenario.blank, np.nan, cohort.truth[rows])
    design = Design(Bootstrap(np.arange(len(rows)), seed=seed), strata)
    return figures(truth, cohort.scores[rows], cohort.in_minority[rows], design)


def simulate(scenario, figures, draws):
    """For each figure: how often its interval held the truth, its mean width, and the least width that would do.

    That least width is the range of the middle 95% of the estimates, which only someone who knew the truth could use.
    A draw in which a figure is not estimable prints no interval, and is left out.
    """
    truths = true_figures(scenario, figures)
    reviews = [reviewed_figures(scenario, figures, seed) for seed in range(draws)]
    results = []
    for name, truth in truths.items():
        estimable = [review[name][:3] for review in reviews if np.isfinite(review[name].low)]
        if not estimable:
            continue
        value, low, high = np.array(estimable).T
        results.append(
            {
                **scenario._asdict(),
                "figure": name,
                "coverage": np.mean((low <= truth) & (truth <= high)),
                "width": np.mean(high - low),
                "least_width": np.ptp(np.percentile(value, [2.5, 97.5])),
            }
        )
    return pd.DataFrame(results)


def main(calibration):
    sizes, prevalences = (20, 50, 200, 1000), (0.01, 0.03, 0.10)
    scenarios = [Scenario(*values) for values in product(sizes, prevalences, (0.0, 0.1, 0.3))]
    scenarios += [Scenario(charts, 0.03, 0.1, other_model=True) for charts in sizes]
    scenarios += [Scenario(charts, 0.03, 0.1, blank=0.3) for charts in sizes]
    figures, draws = main_figures, 1000
    if calibration:  # each of its replicates is a regression, so it gets fewer scenarios and draws
        scenarios = [Scenario(charts, prevalence, 0.1) for charts, prevalence in product(sizes, prevalences)]
        figures, draws = calibration_figures, 250
    results = pd.concat([simulate(scenario, figures, draws) for scenario in scenarios])
    results["excess"] = results["width"] / results["least_width"]
    by_size = results.groupby(["figure", "charts"], sort=False)
    print("Lowest coverage", by_size["coverage"].min().unstack(sort=False).round(3), sep="\n")
    print("Median coverage", by_size["coverage"].median().unstack(sort=False).round(3), sep="\n")
    print("Median width", by_size["width"].median().unstack(sort=False).round(3), sep="\n")
    print("Median width over the least", by_size["excess"].median().unstack(sort=False).round(1), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:] == ["calibration"])
