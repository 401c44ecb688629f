"""The method of the `lime` package's text explainer, with all labels solved from one Gram matrix."""

from typing import NamedTuple

import numpy as np
import torch

from smartai.schema import Array, Floats
from smartai.support.compiled import kernel

KERNEL_WIDTH = 25
_FORWARD_SELECTION_UP_TO = 6


class LocalModel(NamedTuple):
    """One label's surrogate. Features are in order of the size of their weights."""

    features: Array
    weights: Floats
    intercept: float
    r_squared: float


@kernel
def _draw_masks(sizes: Array, randoms: Array, features: int) -> Array:
    masks, order = np.ones((len(sizes), features), np.bool_), np.arange(features)
    used = 0
    for row in range(1, len(sizes)):
        for i in range(sizes[row]):
            j = i + int(np.float64(randoms[used + i]) * (features - i))
            order[i], order[j] = order[j], order[i]
            masks[row, order[i]] = False
        used += sizes[row]
    return masks


def draw_masks(features: int, samples: int, seed: int) -> Array:
    """The first keeps everything. Each other drops a uniformly random number of features, at least one."""
    random = np.random.default_rng(seed)
    sizes = random.integers(1, features + 1, samples)
    return _draw_masks(sizes, random.random(sizes.sum(), np.float32), features)


def _ridge(gram: Floats, moments: Floats, penalty: float) -> Floats:
    # torch's solver shares its threads with scoring; NumPy's would compete with them.
    system = torch.from_numpy(gram + penalty * np.eye(len(gram)))
    return torch.linalg.solve(system, torch.from_numpy(np.ascontiguousarray(moments))).numpy()  # type: ignore[no-any-return]


def _forward_selection(gram: Floats, moments: Floats, count: int) -> Array:
    chosen: list[int] = []
    left, unexplained = gram.copy(), moments.copy()
    for _ in range(min(count, len(gram))):
        gains = unexplained**2 / np.maximum(np.diag(left), 1e-12)
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        direction = left[best] / max(left[best, best], 1e-12)
        left, unexplained = (
            left - np.outer(direction, left[best]),
            unexplained - direction * unexplained[best],
        )
    return np.array(chosen)


def fit_surrogates(masks: Array, scores: Floats, count: int) -> list[LocalModel]:
    """A weighted ridge model of `count` features for each column of `scores`."""
    distances = 100 * (1 - np.sqrt(masks.mean(axis=1)))
    weights = np.sqrt(np.exp(-(distances**2) / KERNEL_WIDTH**2))
    data = torch.from_numpy(np.hstack([masks, scores]))
    means = (torch.from_numpy(weights / weights.sum()) @ data).numpy()
    data.sub_(torch.from_numpy(means)).mul_(torch.from_numpy(np.sqrt(weights))[:, None])
    products, size = (data.T @ data).numpy(), masks.shape[1]
    gram, moments = products[:size, :size], products[:size, size:]
    importance = np.abs(_ridge(gram, moments, 0.01))
    models = []
    for label in range(scores.shape[1]):
        chosen = np.argsort(-importance[:, label], kind="stable")[:count]
        if count <= _FORWARD_SELECTION_UP_TO:
            chosen = _forward_selection(gram, moments[:, label], count)
        local, moment, total = (
            gram[np.ix_(chosen, chosen)],
            moments[chosen, label],
            products[size + label, size + label],
        )
        slopes = _ridge(local, moment, 1.0)
        r_squared = (2 * slopes @ moment - slopes @ local @ slopes) / total if total > 0 else np.nan
        order = np.argsort(-np.abs(slopes), kind="stable")
        models.append(LocalModel(chosen[order], slopes[order], means[size + label] - slopes @ means[chosen], r_squared))
    return models
