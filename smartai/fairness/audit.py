"""Error rates by subgroup, and what the data can say about the gaps between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from smartai.cohort.demographics import UNKNOWN
from smartai.errors import InputError, suggestion
from smartai.metrics.rates import Confusion, confusions
from smartai.metrics.resampling import Bootstrap, Estimate
from smartai.schema import Array, Floats

ERROR_RATES = {
    "fdr": "false-discovery rate",
    "fpr": "false-positive rate",
    "for": "false-omission rate",
    "fnr": "false-negative rate",
}
FEWEST_ROWS = 20
# An interval that reaches further than this cannot rule out a gap that would matter.
MATERIAL_GAP = {"fdr": 0.10, "fpr": 0.02, "for": 0.02, "fnr": 0.10}
Verdict = Literal["supported", "suggestive", "none", "thin"]


@dataclass(frozen=True)
class Grouping:
    by: str
    of_row: Array
    names: list[str]


@dataclass(frozen=True)
class Gap:
    by: str
    group: str
    reference: str
    rate: str
    difference: Estimate
    p: float
    fewest_rows: float
    verdict: Verdict = "thin"


@dataclass(frozen=True)
class Audit:
    """One label's audit. `groups` is keyed by grouping and group, starting with (`all`, `all`)."""

    groups: dict[tuple[str, str], Confusion]
    gaps: list[Gap]


def _reference(grouping: Grouping, chosen: Mapping[str, str]) -> str:
    if (name := chosen.get(grouping.by)) is None:
        return max(grouping.names, key=lambda n: (UNKNOWN not in n, (grouping.of_row == n).sum()))
    if name not in grouping.names:
        raise InputError(f"No one is in the reference group '{name}'. {suggestion(name, grouping.names)}")
    return name


def _judged(gaps: Sequence[Gap]) -> list[Gap]:
    """A gap is supported only if it survives Holm's correction for all of the label's comparisons."""
    tested = sorted((i for i, gap in enumerate(gaps) if not np.isnan(gap.p)), key=lambda i: gaps[i].p)
    adjusted = np.maximum.accumulate([gaps[i].p * (len(tested) - rank) for rank, i in enumerate(tested)])
    result = list(gaps)
    for i, p in zip(tested, adjusted, strict=True):
        _, low, high, *_ = gaps[i].difference
        verdict: Verdict = "thin"
        if low > 0 or high < 0:
            verdict = "supported" if p < 0.05 else "suggestive" if gaps[i].fewest_rows >= FEWEST_ROWS else "thin"
        elif gaps[i].fewest_rows >= FEWEST_ROWS and max(-low, high) <= MATERIAL_GAP[gaps[i].rate]:
            verdict = "none"
        result[i] = replace(gaps[i], verdict=verdict)
    return result


def audit(
    truth: Floats,
    flags: Floats,
    weights: Floats,
    bootstrap: Bootstrap,
    groupings: Sequence[Grouping],
    references: Mapping[str, str],
) -> Audit:
    """The reference of a grouping is its largest known group, unless `references` names another."""
    groups = {("all", "all"): confusions(truth, flags, weights, bootstrap)[0]}
    gaps = []
    for grouping in groupings:
        masks = [grouping.of_row == name for name in grouping.names]
        own = dict(zip(grouping.names, confusions(truth, flags, weights, bootstrap, masks), strict=True))
        groups |= {(grouping.by, name): confusion for name, confusion in own.items()}
        reference = _reference(grouping, references)
        for name in grouping.names:
            for rate in ERROR_RATES if name != reference else ():
                fewest = min(own[name].trials(rate), own[reference].trials(rate))
                difference, p = own[name].difference(own[reference], rate)
                gaps.append(Gap(grouping.by, name, reference, rate, difference, p, fewest))
    return Audit(groups, _judged(gaps))
