"""The method of the `lime` package's text explainer, with all labels solved from one Gram matrix."""

from typing import NamedTuple

import numpy as np
import torch

from smartai.schema import Array, Floats
from smartai.support.compiled import kernel

# These four are the package's own values.
KERNEL_WIDTH = 25
_FORWARD_SELECTION_UP_TO = 6
_SELECTION_PENALTY = 0.01
_SURROGATE_PENALTY = 1.0

# A feature's variance is raised to this before it divides anything.
_LEAST_VARIANCE = 1e-12


class LocalModel(NamedTuple):
    """One label's surrogate. Features are in order of the size of their weights."""

    features: Array
    weights: Floats
    intercept: float
    r_squared: float


class _Moments(NamedTuple):
    """All that a linear fit needs of its samples: weighted means, and weighted sums of products about those means."""

    feature_means: Floats
    score_means: Floats
    # Features by features.
    gram: Floats
    # Features by labels.
    cross_products: Floats
    # Each label's sum of squares.
    score_squares: Floats


@kernel
def _draw_masks(drop_counts: Array, randoms: Array, features: int) -> Array:
    """Drop `drop_counts[row]` features from each mask but the first, by the first steps of a Fisher-Yates shuffle.

    Each step uses the next of `randoms`, which are in [0, 1), to pick among the features that the row still keeps.
    With 3 features, counts [3, 1, 2] and randoms [0.5, 0.9, 0.0], the order starts as [0, 1, 2]:

        row 0 keeps everything                                       [True, True, True]
        row 1: 0.5 brings 1 to the front, giving [1, 0, 2]           [True, False, True]
        row 2: 0.9 brings 2, giving [2, 0, 1], and 0.0 leaves 0      [False, True, False]
    """
    masks = np.ones((len(drop_counts), features), np.bool_)
    order = np.arange(features)
    randoms_used = 0
    for row in range(1, len(drop_counts)):
        for step in range(drop_counts[row]):
            picked = step + int(np.float64(randoms[randoms_used + step]) * (features - step))
            order[step], order[picked] = order[picked], order[step]
            masks[row, order[step]] = False
        randoms_used += drop_counts[row]
    return masks


def draw_masks(features: int, samples: int, seed: int) -> Array:
    """The first mask keeps everything. Each other drops a uniformly random number of features, at least one."""
    random = np.random.default_rng(seed)
    drop_counts = random.integers(1, features + 1, samples)
    return _draw_masks(drop_counts, random.random(drop_counts.sum(), np.float32), features)


def _proximity(masks: Array) -> Floats:
    """Weigh each mask by its cosine distance from the whole encounter.

    A mask that keeps every feature weighs 1. One that keeps a quarter of them is 50 away, and weighs 0.135.
    """
    distances = 100 * (1 - np.sqrt(masks.mean(axis=1)))
    weights: Floats = np.sqrt(np.exp(-(distances**2) / KERNEL_WIDTH**2))
    return weights


def _moments(masks: Array, scores: Floats, weights: Floats) -> _Moments:
    """Put the masks and scores side by side, so that one matrix product gives every sum.

    For one feature with masks [1, 0], scores [0.8, 0.2] and weights of 1, both means are 0.5. The deviations are
    [0.5, -0.5] and [0.3, -0.3], so the Gram matrix is 0.5, the cross product 0.3 and the sum of squares 0.18.
    """
    columns = torch.from_numpy(np.hstack([masks, scores]))
    means = torch.from_numpy(weights / weights.sum()) @ columns
    columns -= means
    columns *= torch.from_numpy(np.sqrt(weights))[:, None]
    products = (columns.T @ columns).numpy()
    features = masks.shape[1]
    return _Moments(
        feature_means=means[:features].numpy(),
        score_means=means[features:].numpy(),
        gram=products[:features, :features],
        cross_products=products[:features, features:],
        score_squares=products.diagonal()[features:],
    )


def _ridge(gram: Floats, cross_products: Floats, penalty: float) -> Floats:
    """Return the slopes of a ridge regression."""
    # torch's solver shares its threads with scoring; NumPy's would compete with them.
    system = torch.from_numpy(gram + penalty * np.eye(len(gram)))
    targets = torch.from_numpy(np.ascontiguousarray(cross_products))
    slopes: Floats = torch.linalg.solve(system, targets).numpy()
    return slopes


def _forward_selection(gram: Floats, cross_products: Floats, count: int) -> Array:
    """Add, one at a time, the feature that explains most of what those before it leave unexplained.

    Take three features of variance 1, of which the first two have a correlation of 0.9, with cross products
    [1, 0.95, 0.5]. Feature 0 is chosen first. That leaves only 0.05 of feature 1's cross product, so feature 2 is next.
    """
    chosen: list[int] = []
    for _ in range(min(count, len(gram))):
        variances = np.maximum(np.diag(gram), _LEAST_VARIANCE)
        gains = cross_products**2 / variances
        gains[chosen] = -1
        best = int(gains.argmax())
        chosen.append(best)
        # Take what the best feature accounts for out of the score and out of every feature.
        slopes_on_best = gram[best] / variances[best]
        cross_products = cross_products - slopes_on_best * cross_products[best]
        gram = gram - np.outer(slopes_on_best, gram[best])
    return np.array(chosen)


def _select_features(moments: _Moments, count: int) -> list[Array]:
    """Choose `count` features for each label: a few by forward selection, and more by their slopes in a full fit."""
    if count <= _FORWARD_SELECTION_UP_TO:
        return [_forward_selection(moments.gram, of_label, count) for of_label in moments.cross_products.T]
    slopes = _ridge(moments.gram, moments.cross_products, _SELECTION_PENALTY)
    return [_largest_first(of_label)[:count] for of_label in slopes.T]


def _largest_first(slopes: Floats) -> Array:
    return np.argsort(-np.abs(slopes), kind="stable")


def _fit_label(moments: _Moments, column: int, chosen: Array) -> LocalModel:
    gram = moments.gram[np.ix_(chosen, chosen)]
    cross_products = moments.cross_products[chosen, column]
    slopes = _ridge(gram, cross_products, _SURROGATE_PENALTY)
    explained = 2 * slopes @ cross_products - slopes @ gram @ slopes
    total = moments.score_squares[column]
    order = _largest_first(slopes)
    return LocalModel(
        features=chosen[order],
        weights=slopes[order],
        intercept=moments.score_means[column] - slopes @ moments.feature_means[chosen],
        r_squared=explained / total if total > 0 else np.nan,
    )


def fit_surrogates(masks: Array, scores: Floats, count: int) -> list[LocalModel]:
    """Fit a weighted ridge model of `count` features to each column of `scores`."""
    moments = _moments(masks, scores, _proximity(masks))
    selected = _select_features(moments, count)
    return [_fit_label(moments, column, chosen) for column, chosen in enumerate(selected)]
