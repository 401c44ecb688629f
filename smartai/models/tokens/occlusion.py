"""A trained model's evidence: the tokens that most raise a flagged score."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from smartai.cohort.cohort import NoteBatch
from smartai.models.evidence import evidence_table
from smartai.models.tokens.features import NoteTokens
from smartai.models.tokens.sequences import Sequences, masked
from smartai.schema import Array

if TYPE_CHECKING:
    from smartai.models.tokens.model import TokenModel

_MOST_TOKENS, _CANDIDATES, _MOST_SPANS = 5, 24, 10
_WORTH_SHOWING = 0.1


def _strongest(model: "TokenModel", ids: Array, label: int) -> list[tuple[int, float]]:
    """Tokens are shortlisted by their score alone, then weighed by how the log odds fall without them."""
    feature, distinct = pd.factorize(ids)
    alone = model.scores(Sequences(distinct, np.arange(len(distinct) + 1)))[:, label]
    shortlist = np.argsort(-alone, kind="stable")[:_CANDIDATES]
    masks = np.ones((len(shortlist) + 1, len(distinct)), bool)
    masks[np.arange(len(shortlist)) + 1, shortlist] = False
    scores = np.clip(model.scores(masked(ids, feature, masks))[:, label], 1e-15, 1 - 1e-15)
    odds = np.log(scores / (1 - scores))
    falls = odds[0] - odds[1:]
    best = np.argsort(-falls, kind="stable")[:_MOST_TOKENS]
    return [
        (distinct[shortlist[i]], falls[i])
        for i in best
        if i == best[0] or falls[i] > _WORTH_SHOWING * abs(falls[best[0]])
    ]


def occlusion_evidence(
    model: "TokenModel", batch: NoteBatch, found: NoteTokens, sequences: Sequences, flagged: Array
) -> Any:
    codes, bounds = model.codes(found.names)[found.sequences.ids], found.sequences.bounds[batch.bounds]
    rows = [
        (bounds[encounter] + position, label, token, weight)
        for encounter, label in zip(*np.nonzero(flagged & (sequences.lengths > 0)[:, None]), strict=True)
        for token, weight in _strongest(model, sequences.take(np.array([encounter])).ids, label)
        for position in np.flatnonzero(codes[bounds[encounter] : bounds[encounter + 1]] == token)[:_MOST_SPANS]
    ]
    positions = np.array([row[0] for row in rows], int)
    names = model.featurizer.display_names([model.tokens[row[2]] for row in rows])
    return evidence_table(
        batch,
        found.read(),
        found.first[positions],
        found.last[positions],
        label=[model.labels[row[1]] for row in rows],
        reason=[f"{name} raises the model's log odds" for name in names],
        weight=[row[3] for row in rows],
    )
