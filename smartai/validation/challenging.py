"""The stigma paper's challenging subset: notes with a trigger word, where a keyword search cannot help."""

import numpy as np

from smartai.cohort.cohort import Cohort
from smartai.screening import Screener
from smartai.validation.evaluation import Metrics, evaluate
from smartai.validation.scored import Scored

SUBSET = ("subset", "challenging")


def challenging_metrics(scored: Scored, cohort: Cohort) -> Metrics:
    triggered = Screener.from_rules("stigma", scored.settings, keywords=True).raw_scores(cohort)[:, 0] > 0
    if not len(rows := np.flatnonzero(triggered & scored.screened)):
        return {}
    return {(label, *SUBSET, name): value for (label, _, _, name), value in evaluate(scored.take(rows)).items()}
