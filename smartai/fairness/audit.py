"""Error rates by subgroup, and what the data can say about the gaps between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from smartai.cohort.demographics import UNKNOWN
from smartai.errors import InputError, suggestion
from smartai.metrics.design import Design
from smartai.metrics.estimate import Estimate
from smartai.metrics.rates import Confusion, confusion, confusions
from smartai.schema import Array, Floats

ERROR_RATES = {
    "fdr": "false-discovery rate",
    "fpr": "false-positive rate",
    "for": "false-omission rate",
    "fnr": "false-negative rate",
}
# Each of the two rates must rest on this many patients for a gap to be found, and on more for one to be ruled out.
FEWEST_TO_FIND, FEWEST_TO_CLEAR = 10, 20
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
    """`fewest_patients` is the smaller of the two rates' denominators, in patients."""

    label: str
    by: str
    group: str
    reference: str
    rate: str
    difference: Estimate
    p: float
    fewest_patients: int
    verdict: Verdict = "thin"


@dataclass(frozen=True)
class Audit:
    """`groups` has each label's matrices by grouping and group, starting with (`all`, `all`)."""

    groups: dict[str, dict[tuple[str, str], Confusion]]
    gaps: list[Gap]


def reference_group(grouping: Grouping, chosen: Mapping[str, str]) -> str:
    """The largest known group, unless another is chosen."""
    if (name := chosen.get(grouping.by)) is None:
        return max(grouping.names, key=lambda n: (UNKNOWN not in n, (grouping.of_row == n).sum()))
    if name not in grouping.names:
        raise InputError(f"No one is in the reference group '{name}'. {suggestion(name, grouping.names)}")
    return name


def _verdict(gap: Gap, adjusted_p: float) -> Verdict:
    _, low, high, *_ = gap.difference
    if (low > 0 or high < 0) and gap.p < 0.05:
        return "supported" if adjusted_p < 0.05 else "suggestive"
    if gap.fewest_patients >= FEWEST_TO_CLEAR and max(-low, high) <= MATERIAL_GAP[gap.rate]:
        return "none"
    return "thin"


def _judged(gaps: Sequence[Gap]) -> list[Gap]:
    """A gap is supported only if it survives Holm's correction for the comparisons of every label."""
    tested = [i for i, gap in enumerate(gaps) if gap.fewest_patients >= FEWEST_TO_FIND]
    tested.sort(key=lambda i: gaps[i].p)
    adjusted = np.maximum.accumulate([gaps[i].p * (len(tested) - rank) for rank, i in enumerate(tested)])
    result = list(gaps)
    for i, p in zip(tested, adjusted, strict=True):
        result[i] = replace(gaps[i], verdict=_verdict(gaps[i], p))
    return result


def _gaps(label: str, by: str, matrices: Mapping[str, Confusion], reference: str) -> list[Gap]:
    gaps = []
    for name, matrix in matrices.items():
        if name != reference:
            for rate in ERROR_RATES:
                fewest = min(matrix.patients(rate), matrices[reference].patients(rate))
                gaps.append(
                    Gap(label, by, name, reference, rate, *matrix.difference(matrices[reference], rate), fewest)
                )
    return gaps


def audit(
    outcomes: Mapping[str, tuple[Floats, Floats]],
    design: Design,
    groupings: Sequence[Grouping],
    references: Mapping[str, str],
) -> Audit:
    """`outcomes` has each label's truth and flags."""
    groups, gaps = {}, []
    for label, (truth, flags) in outcomes.items():
        groups[label] = {("all", "all"): confusion(truth, flags, design)}
        for grouping in groupings:
            masks = [grouping.of_row == name for name in grouping.names]
            matrices = dict(zip(grouping.names, confusions(truth, flags, design, masks), strict=True))
            groups[label] |= {(grouping.by, name): matrix for name, matrix in matrices.items()}
            gaps += _gaps(label, grouping.by, matrices, reference_group(grouping, references))
    return Audit(groups, _judged(gaps))
