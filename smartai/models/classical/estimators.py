"""Classical models as plain arrays, which score the same under any version of the library that fitted them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import expit

from smartai.models.tokens.model import StoredTokenModel
from smartai.models.tokens.sequences import Sequences, bags
from smartai.schema import Array, Floats
from smartai.support.compiled import kernel
from smartai.support.data_files import JsonObject

_TOKENS_AT_ONCE = 1 << 20
_ROWS_AT_ONCE = 256
_NEIGHBOURS_IN_FORMAT_1 = 15

# From a matrix of features and one label's arrays, to that label's scores.
LabelScorer = Callable[[sparse.csr_matrix, dict[str, Array]], Floats]


def feature_matrix(sequences: Sequences, idf: Array | None, width: int) -> sparse.csr_matrix:
    """Rows of TF-IDF with logarithmic counts and unit length or, with no `idf`, of presence."""
    bag, counts = bags(sequences, width)
    values = np.ones_like(counts)
    if idf is not None:
        values = (1 + np.log(counts)) * idf[bag.ids]
        row = np.repeat(np.arange(len(bag.lengths)), bag.lengths)
        values = values / np.sqrt(np.bincount(row, values**2))[row]
    parts = (values.astype(np.float32), bag.ids, bag.bounds.astype(np.int32))
    return sparse.csr_matrix(parts, shape=(len(bag.lengths), width))


class Trees(NamedTuple):
    """The nodes of several trees, each of which starts at one of `roots`.

    A row goes `left` where its `feature` is at most `threshold`, to `absent` where it has none, and else `right`.
    A leaf has a `left` of -1, and a `value`.
    """

    feature: Array
    threshold: Array
    left: Array
    right: Array
    absent: Array
    value: Array
    roots: Array


@kernel
def _summed_leaves(trees: Trees, features: Array, values: Array, bounds: Array, width: int) -> Array:
    """For each row of a sparse matrix, the sum of the leaves that it reaches.

    Take one tree whose root asks if feature 2 is at most 0.5, with leaves of -1 on the left and 1 on the right.
    The rows {2: 0.9} and {0: 0.7} get 1 and, if `absent` is the left leaf, -1.
    """
    sums = np.zeros(len(bounds) - 1)
    dense_row = np.zeros(width, np.float32)
    for row in range(len(sums)):
        for i in range(bounds[row], bounds[row + 1]):
            dense_row[features[i]] = values[i]
        for node in trees.roots:
            while trees.left[node] >= 0:
                value = dense_row[trees.feature[node]]
                if value == 0:
                    node = trees.absent[node]
                else:
                    node = trees.left[node] if value <= trees.threshold[node] else trees.right[node]
            sums[row] += trees.value[node]
        for i in range(bounds[row], bounds[row + 1]):
            dense_row[features[i]] = 0
    return sums


def _tree_sums(matrix: sparse.csr_matrix, arrays: dict[str, Array]) -> Floats:
    return _summed_leaves(Trees(**arrays), matrix.indices, matrix.data, matrix.indptr, matrix.shape[1])


def forest_scores(matrix: sparse.csr_matrix, arrays: dict[str, Array]) -> Floats:
    return np.clip(_tree_sums(matrix, arrays), 0, 1)


def boosted_scores(matrix: sparse.csr_matrix, arrays: dict[str, Array]) -> Floats:
    return np.asarray(expit(_tree_sums(matrix, arrays)))


def linear_scores(matrix: sparse.csr_matrix, arrays: dict[str, Array]) -> Floats:
    return np.asarray(expit(matrix @ arrays["weights"] + arrays["bias"]))


def neighbour_scores(matrix: sparse.csr_matrix, arrays: dict[str, Array]) -> Floats:
    """The share of cases among the nearest prototypes, weighted by the square of their cosine similarity."""
    cases = arrays["cases"]
    neighbours = arrays["neighbours"].item() if "neighbours" in arrays else _NEIGHBOURS_IN_FORMAT_1
    prototypes = sparse.csr_matrix((arrays["data"], arrays["indices"], arrays["indptr"]), (len(cases), matrix.shape[1]))
    similarity = (matrix @ prototypes.T).toarray()
    nearest = np.argsort(-similarity, axis=1, kind="stable")[:, :neighbours]
    weights = np.take_along_axis(similarity, nearest, axis=1).astype(float) ** 2
    return np.asarray((weights * cases[nearest]).sum(axis=1) / np.maximum(weights.sum(axis=1), 1e-12))


@dataclass(frozen=True)
class Estimators:
    """The predictor of a classical model, with a set of arrays for each label. `width` counts its tokens."""

    score: LabelScorer
    width: int
    idf: Array | None
    by_label: list[dict[str, Array]]

    def scores(self, sequences: Sequences) -> Floats:
        blocks = []
        for piece in sequences.pieces(_TOKENS_AT_ONCE, _ROWS_AT_ONCE):
            matrix = feature_matrix(piece, self.idf, self.width)
            blocks.append(np.column_stack([self.score(matrix, arrays) for arrays in self.by_label]))
        return np.vstack(blocks)

    def arrays(self) -> dict[str, Array]:
        """A label's arrays are named after its number, as in `0.weights`."""
        named = {} if self.idf is None else {"idf": self.idf}
        for number, arrays in enumerate(self.by_label):
            named |= {f"{number}.{name}": array for name, array in arrays.items()}
        return named

    def description(self) -> JsonObject:
        return {}

    @classmethod
    def restore(cls, score: LabelScorer, stored: StoredTokenModel) -> Self:
        by_label: list[dict[str, Array]] = [{} for _ in stored.labels]
        for key, array in stored.arrays.items():
            if key != "idf":
                number, name = key.split(".")
                by_label[int(number)][name] = array
        return cls(score, len(stored.tokens), stored.arrays.get("idf"), by_label)
