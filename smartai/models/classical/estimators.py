"""Classical models as plain arrays, which score the same under any version of the library that fitted them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from smartai.models.tokens.sequences import Sequences, bags
from smartai.schema import Array, Floats
from smartai.support.compiled import kernel

NEIGHBOURS = 15
_TOKENS_AT_ONCE, _ROWS_AT_ONCE = 1 << 20, 256


class Trees(NamedTuple):
    """A row goes `left` where its feature is at most `threshold`, and to `absent` where it has none."""

    feature: Array
    threshold: Array
    left: Array
    right: Array
    absent: Array
    value: Array
    roots: Array


@kernel
def _summed_leaves(trees: Trees, features: Array, values: Array, bounds: Array, width: int) -> Array:
    sums, dense = np.zeros(len(bounds) - 1), np.zeros(width, np.float32)
    for row in range(len(sums)):
        for i in range(bounds[row], bounds[row + 1]):
            dense[features[i]] = values[i]
        for node in trees.roots:
            while trees.left[node] >= 0:
                value = dense[trees.feature[node]]
                if value == 0:
                    node = trees.absent[node]
                else:
                    node = trees.left[node] if value <= trees.threshold[node] else trees.right[node]
            sums[row] += trees.value[node]
        for i in range(bounds[row], bounds[row + 1]):
            dense[features[i]] = 0
    return sums


def feature_matrix(sequences: Sequences, idf: Array | None, width: int) -> Any:
    """Rows of TF-IDF with logarithmic counts and unit length or, with no `idf`, of presence."""
    bag, counts = bags(sequences, width)
    values = np.ones_like(counts)
    if idf is not None:
        values = (1 + np.log(counts)) * idf[bag.ids]
        row = np.repeat(np.arange(len(bag.lengths)), bag.lengths)
        values = values / np.sqrt(np.bincount(row, values**2))[row]
    parts = values.astype(np.float32), bag.ids, bag.bounds.astype(np.int32)
    return sparse.csr_matrix(parts, (len(bag.lengths), width))


def _nearest_vote(matrix: Any, arrays: dict[str, Array]) -> Floats:
    """The share of cases among the nearest prototypes, weighted by cosine similarity."""
    shape = len(arrays["cases"]), matrix.shape[1]
    similarity = (matrix @ sparse.csr_matrix((arrays["data"], arrays["indices"], arrays["indptr"]), shape).T).toarray()
    nearest = np.argsort(-similarity, axis=1, kind="stable")[:, :NEIGHBOURS]
    weights = np.take_along_axis(similarity, nearest, 1).astype(float) ** 2
    return np.asarray((weights * arrays["cases"][nearest]).sum(1) / np.maximum(weights.sum(1), 1e-12))


@dataclass(frozen=True)
class Estimators:
    """One set of arrays for each label."""

    arch: str
    width: int
    idf: Array | None
    fitted: list[dict[str, Array]]

    def for_scoring(self) -> "Estimators":
        return self

    def _label_scores(self, matrix: Any, arrays: dict[str, Array]) -> Floats:
        if "weights" in arrays:
            return np.asarray(expit(matrix @ arrays["weights"] + arrays["bias"]))
        if "cases" in arrays:
            return _nearest_vote(matrix, arrays)
        sums = _summed_leaves(Trees(**arrays), matrix.indices, matrix.data, matrix.indptr, self.width)
        return np.asarray(np.clip(sums, 0, 1) if self.arch in ("forest", "tree") else expit(sums))

    def scores(self, sequences: Sequences) -> Floats:
        matrices = (feature_matrix(p, self.idf, self.width) for p in sequences.pieces(_TOKENS_AT_ONCE, _ROWS_AT_ONCE))
        return np.vstack([np.column_stack([self._label_scores(m, arrays) for arrays in self.fitted]) for m in matrices])

    def stored(self) -> tuple[dict[str, Array], dict[str, Any]]:
        arrays = {f"{i}.{name}": array for i, some in enumerate(self.fitted) for name, array in some.items()}
        return arrays | ({} if self.idf is None else {"idf": self.idf}), {"estimator": self.arch}

    @classmethod
    def restored(cls, arch: str, width: int, labels: int, arrays: dict[str, Array]) -> "Estimators":
        fitted = [
            {name.partition(".")[2]: array for name, array in arrays.items() if name.startswith(f"{i}.")}
            for i in range(labels)
        ]
        return cls(arch, width, arrays.get("idf"), fitted)
