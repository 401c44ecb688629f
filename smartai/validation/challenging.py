"""The stigma paper's challenging subset: notes with a trigger word, where a keyword search cannot help.

Any task that has a keyword baseline has such a subset.
"""

import numpy as np

from smartai.cohort.cohort import Cohort
from smartai.screening import Screener
from smartai.validation.evaluation import MetricKey, Metrics, evaluate
from smartai.validation.scored import Scored

SUBSET = ("subset", "challenging")


def challenging_metrics(scored: Scored, cohort: Cohort, keyword_search: Screener) -> Metrics:
    triggered = (keyword_search.raw_scores(cohort) > 0).any(axis=1)
    rows = np.flatnonzero(triggered & scored.screened)
    if not len(rows):
        return {}
    return {MetricKey(key.label, *SUBSET, key.metric): value for key, value in evaluate(scored.take(rows)).items()}
