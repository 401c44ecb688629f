"""Runs side by side on the encounters that all of them held out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from smartai.errors import InputError
from smartai.metrics.estimate import from_replicates
from smartai.schema import Floats
from smartai.validation.evaluation import ranking
from smartai.validation.overlap import KEY
from smartai.validation.scored import Scored


def compare(runs: Sequence[tuple[str, Scored]]) -> tuple[pd.DataFrame, list[str]]:
    """AUROC and AUPRC, each with its paired difference from the first run that has the label."""
    keys = [pd.Index(scored.encounters.frame[KEY]) for _, scored in runs]
    shared = reduce(pd.Index.intersection, keys)
    if shared.empty:
        raise InputError("The runs share no validation encounter. Train them alike, or give a cohort with --notes.")
    notices = list(dict.fromkeys(str(notice) for _, scored in runs for notice in scored.notices))
    if any(len(own) > len(shared) for own in keys):
        notices.append(f"The validation cohorts differ, so only the {len(shared):,} encounters in all are compared.")
    aligned = [
        replace(scored, cohort=None).take(own.get_indexer(shared)) for (_, scored), own in zip(runs, keys, strict=True)
    ]
    rows = []
    baselines: dict[object, tuple[str, Floats]] = {}
    truths: dict[str, Floats] = {}
    for (name, _), scored in zip(runs, aligned, strict=True):
        for label, truth in zip(scored.labels, scored.truth.T, strict=True):
            if not np.array_equal(truths.setdefault(label, truth), truth, equal_nan=True):
                raise InputError(
                    f"{name}: its '{label}' labels differ from an earlier run's. Give one cohort with --notes."
                )
        # One table of encounters, and no regard to any run's flags, gives every run the same replicates.
        paired = replace(scored, encounters=aligned[0].encounters, flaggable=np.ones(len(shared), bool))
        for label, values in ranking(paired).items():
            key = label if label in scored.labels else frozenset(scored.labels)
            against, baseline = baselines.setdefault(key, (name, values))
            for column, metric in enumerate(("auroc", "auprc")):
                gap = from_replicates(values[:, column] - baseline[:, column])[:3] if against != name else [np.nan] * 3
                rows.append((name, label, metric, *from_replicates(values[:, column])[:3], against, *gap))
    names = [
        "run",
        "label",
        "metric",
        "value",
        "low",
        "high",
        "against",
        "difference",
        "difference_low",
        "difference_high",
    ]
    return pd.DataFrame(rows, columns=names), notices
