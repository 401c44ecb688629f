"""Error rates by subgroup, and what the data can say about the gaps between them."""

from collections.abc import Iterator, Mapping, Sequence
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
FEWEST_TO_FIND = 10
FEWEST_TO_CLEAR = 20
# An interval that reaches further than this cannot rule out a gap that would matter.
MATERIAL_GAP = {"fdr": 0.10, "fpr": 0.02, "for": 0.02, "fnr": 0.10}
_SIGNIFICANT = 0.05
# A gap is `supported` if it is significant after Holm's correction, and `suggestive` if only before it. `none` rules
# out a material gap, and `thin` means that there are too few patients to say.
Verdict = Literal["supported", "suggestive", "ruled_out", "too_few"]


@dataclass(frozen=True)
class Grouping:
    """One way to divide a cohort: the column that it goes `by`, each row's group, and the groups in order."""

    by: str
    of_row: Array
    names: list[str]

    def members(self, name: str) -> Array:
        return np.asarray(self.of_row == name)


@dataclass(frozen=True)
class Gap:
    """A group's rate less the reference group's. `fewest_patients` is the smaller denominator, in patients."""

    label: str
    by: str
    group: str
    reference: str
    rate: str
    difference: Estimate
    p: float
    fewest_patients: int
    verdict: Verdict = "too_few"


@dataclass(frozen=True)
class Audit:
    """`groups` has each label's matrices by grouping and group, starting with (`all`, `all`)."""

    groups: dict[str, dict[tuple[str, str], Confusion]]
    gaps: list[Gap]


def audit(
    outcomes: Mapping[str, tuple[Floats, Floats]],
    design: Design,
    groupings: Sequence[Grouping],
    references: Mapping[str, str],
) -> Audit:
    """`outcomes` has each label's truth and flags. `references` has any reference groups that were chosen."""
    groups = {}
    gaps: list[Gap] = []
    for label, (truth, flags) in outcomes.items():
        groups[label] = {("all", "all"): confusion(truth, flags, design)}
        for grouping in groupings:
            masks = [grouping.members(name) for name in grouping.names]
            matrices = dict(zip(grouping.names, confusions(truth, flags, design, masks), strict=True))
            for name, matrix in matrices.items():
                groups[label][grouping.by, name] = matrix
            gaps += _gaps(label, grouping.by, matrices, _reference_group(grouping, references))
    return Audit(groups, _with_verdicts(gaps))


def _reference_group(grouping: Grouping, chosen: Mapping[str, str]) -> str:
    """The largest known group, unless another is chosen."""
    name = chosen.get(grouping.by)
    if name is None:
        known = [group for group in grouping.names if UNKNOWN not in group]
        return max(known or grouping.names, key=lambda group: grouping.members(group).sum())
    if name not in grouping.names:
        raise InputError(f"No one is in the reference group '{name}'. {suggestion(name, grouping.names)}")
    return name


def _gaps(label: str, by: str, matrices: Mapping[str, Confusion], reference: str) -> Iterator[Gap]:
    reference_matrix = matrices[reference]
    for name, matrix in matrices.items():
        if name == reference:
            continue
        for rate in ERROR_RATES:
            difference = matrix.difference(reference_matrix, rate)
            yield Gap(
                label=label,
                by=by,
                group=name,
                reference=reference,
                rate=rate,
                difference=difference.estimate,
                p=difference.p,
                fewest_patients=min(matrix.patients(rate), reference_matrix.patients(rate)),
            )


def _with_verdicts(gaps: Sequence[Gap]) -> list[Gap]:
    """A gap is supported only if it survives Holm's correction for the comparisons of every label."""
    tested = [index for index, gap in enumerate(gaps) if gap.fewest_patients >= FEWEST_TO_FIND]
    tested.sort(key=lambda index: gaps[index].p)
    adjusted = _holm([gaps[index].p for index in tested])
    judged = list(gaps)
    for index, adjusted_p in zip(tested, adjusted, strict=True):
        judged[index] = replace(gaps[index], verdict=_verdict(gaps[index], adjusted_p))
    return judged


def _holm(rising_p: Sequence[float]) -> Floats:
    """Holm's correction: each p times the number of tests that are left, and never less than the one before.

    >>> _holm([0.01, 0.03, 0.04]).tolist()
    [0.03, 0.06, 0.06]
    """
    tests_left = np.arange(len(rising_p), 0, -1)
    return np.maximum.accumulate(np.array(rising_p) * tests_left)


def _verdict(gap: Gap, adjusted_p: float) -> Verdict:
    low, high = gap.difference.interval
    excludes_zero = low > 0 or high < 0
    if excludes_zero and gap.p < _SIGNIFICANT:
        return "supported" if adjusted_p < _SIGNIFICANT else "suggestive"
    largest_possible = max(-low, high)
    if gap.fewest_patients >= FEWEST_TO_CLEAR and largest_possible <= MATERIAL_GAP[gap.rate]:
        return "ruled_out"
    return "too_few"
