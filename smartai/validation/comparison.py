"""Runs side by side on the encounters that all of them held out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from smartai.errors import InputError
from smartai.metrics.estimate import UNDEFINED
from smartai.schema import Floats
from smartai.validation.evaluation import area_estimates, areas_by_label
from smartai.validation.overlap import KEY
from smartai.validation.scored import Scored


class Comparison(NamedTuple):
    """`table` has a row for each run, label and metric."""

    table: pd.DataFrame
    notices: list[str]


class _Row(NamedTuple):
    """A row of that table. The difference is from the run named in `against`, and is blank for that run itself."""

    run: str
    label: str
    metric: str
    value: float
    low: float
    high: float
    against: str
    difference: float
    difference_low: float
    difference_high: float


class _Areas(NamedTuple):
    """One run's table of `resampled_areas` for one label."""

    run: str
    table: Floats


def compare(runs: Sequence[tuple[str, Scored]]) -> Comparison:
    """AUROC and AUPRC, each with its paired difference from the first run that has the label. Runs come with names."""
    names = [name for name, _ in runs]
    cohorts = [scored for _, scored in runs]
    aligned = _on_shared_encounters(cohorts)
    _check_labels_agree(names, aligned)

    every_notice = [str(notice) for scored in cohorts for notice in scored.notices]
    notices = list(dict.fromkeys(every_notice))
    shared = len(aligned[0].encounters)
    if any(len(scored.encounters) > shared for scored in cohorts):
        notices.append(f"The validation cohorts differ, so only the {shared:,} encounters in all are compared.")

    rows: list[_Row] = []
    baselines: dict[str | frozenset[str], _Areas] = {}
    for name, scored in zip(names, aligned, strict=True):
        for label, table in areas_by_label(scored).items():
            # The mean of the labels is compared only between runs that have the same labels.
            compared = label if label in scored.labels else frozenset(scored.labels)
            areas = _Areas(name, table)
            rows += _rows(label, areas, baseline=baselines.setdefault(compared, areas))
    return Comparison(pd.DataFrame(rows, columns=_Row._fields), notices)


def _on_shared_encounters(cohorts: Sequence[Scored]) -> list[Scored]:
    """Each cohort cut to the encounters that all of them have, in one order."""
    keys = [pd.Index(scored.encounters.frame[KEY]) for scored in cohorts]
    shared = reduce(pd.Index.intersection, keys)
    if shared.empty:
        raise InputError("The runs share no validation encounter. Train them alike, or give a cohort with --notes.")
    aligned = []
    for scored, own_keys in zip(cohorts, keys, strict=True):
        without_notes = replace(scored, cohort=None)
        aligned.append(without_notes.take(own_keys.get_indexer(shared)))
    # One table of encounters, and no regard to any run's flags, gives every run the same replicates.
    encounters = aligned[0].encounters
    return [replace(scored, encounters=encounters, flaggable=np.ones(len(shared), bool)) for scored in aligned]


def _check_labels_agree(names: Sequence[str], aligned: Sequence[Scored]) -> None:
    first_truths: dict[str, Floats] = {}
    for name, scored in zip(names, aligned, strict=True):
        for label, truth in zip(scored.labels, scored.truth.T, strict=True):
            first_truth = first_truths.setdefault(label, truth)
            if not np.array_equal(first_truth, truth, equal_nan=True):
                raise InputError(
                    f"{name}: its '{label}' labels differ from an earlier run's. Give one cohort with --notes."
                )


def _rows(label: str, areas: _Areas, baseline: _Areas) -> Iterator[_Row]:
    differences = area_estimates(areas.table - baseline.table)
    for metric, estimate in area_estimates(areas.table).items():
        difference = UNDEFINED if areas.run == baseline.run else differences[metric]
        yield _Row(
            run=areas.run,
            label=label,
            metric=metric,
            value=estimate.value,
            low=estimate.low,
            high=estimate.high,
            against=baseline.run,
            difference=difference.value,
            difference_low=difference.low,
            difference_high=difference.high,
        )
