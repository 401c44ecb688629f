"""A trained model's evidence: the tokens without which a flagged score falls most."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from smartai.models.tokens.sequences import Sequences, masked
from smartai.schema import Array, Floats

_SHORTLIST = 24
_MOST_TOKENS = 5
# Of the strongest token's effect.
_WORTH_SHOWING = 0.1


class Effect(NamedTuple):
    """A token's id, and how far the log odds fall without it."""

    token: int
    fall: float


def strongest_tokens(score: Callable[[Sequences], Floats], ids: Array, label: int) -> list[Effect]:
    """For one encounter's ids. Its tokens are shortlisted by how each scores alone, and then left out one by one."""
    feature, distinct = pd.factorize(ids)
    alone = score(Sequences(distinct, np.arange(len(distinct) + 1)))[:, label]
    shortlist = np.argsort(-alone, kind="stable")[:_SHORTLIST]

    # The first mask keeps every token, and each of the others drops one.
    masks = np.ones((len(shortlist) + 1, len(distinct)), bool)
    masks[np.arange(len(shortlist)) + 1, shortlist] = False
    scores = np.clip(score(masked(ids, feature, masks))[:, label], 1e-15, 1 - 1e-15)
    log_odds = np.log(scores / (1 - scores))
    falls = log_odds[0] - log_odds[1:]

    best = np.argsort(-falls, kind="stable")[:_MOST_TOKENS]
    strongest, *others = (Effect(distinct[shortlist[i]], falls[i]) for i in best)
    return [strongest, *(effect for effect in others if effect.fall > _WORTH_SHOWING * abs(strongest.fall))]
