"""The evidence of a model of passages: its highest flagged passages or, with attention, their weightiest words."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import expit

from smartai.cohort.cohort import NoteBatch
from smartai.models.evidence import evidence_table
from smartai.models.passages.judge import Attention, Judge, Judgement
from smartai.models.passages.splitter import Passages
from smartai.schema import Array, Floats

# Evidence has at most this many passages for an encounter's label, and this many tokens of a passage.
_MOST_PASSAGES = 10
_MOST_TOKENS = 5
# Of the attention that the passage's first token of evidence has.
_WORTH_SHOWING = 0.25


class _Span(NamedTuple):
    """A run of the engine's tokens, and its share of its passage's score."""

    first: int
    last: int
    share: float


def _highest_flagged(owner: Array, logits: Floats, flagged: Array) -> tuple[Array, Array]:
    """The rows and columns of the highest few flagged passages, for each encounter and label."""
    rows, columns = np.nonzero(flagged)
    encounter_and_label = owner[rows] * flagged.shape[1] + columns
    order = np.lexsort((-logits[rows, columns], encounter_and_label))
    # Sorted groups [4, 4, 4, 9] start at [0, 0, 0, 3], which gives the ranks [0, 1, 2, 0].
    groups = encounter_and_label[order]
    rank_in_group = np.arange(len(order)) - np.searchsorted(groups, groups)
    kept = order[rank_in_group < _MOST_PASSAGES]
    return rows[kept], columns[kept]


def _spans_of(passages: Passages, row: int, attention: Attention | None) -> list[_Span]:
    """The tokens with most attention or, where there is none, the whole passage."""
    first = passages.first[row]
    last = passages.last[row]
    if attention is None:
        return [_Span(first, last, 1.0)]
    # A model cuts text into pieces of its own. Each token takes the weight of the pieces that start in it.
    starts = passages.reading.tokens.start[first:last]
    token_of_piece = np.searchsorted(starts, starts[0] + attention.offsets, "right") - 1
    shares = np.bincount(token_of_piece, attention.weights, len(starts))
    best = np.sort(np.argsort(-shares, kind="stable")[:_MOST_TOKENS])
    return [_Span(first + i, first + i + 1, shares[i]) for i in best if shares[i] >= _WORTH_SHOWING * shares.max()]


def passage_evidence(
    notes: NoteBatch, passages: Passages, judge: Judge, judged: Judgement, labels: list[str], cutoffs: Floats
) -> pa.Table:
    scores = expit(judged.logits)
    rows, columns = _highest_flagged(passages.owner, judged.logits, scores >= cutoffs)
    reasons = judge.reasons([passages.texts[row] for row in rows], [labels[column] for column in columns])
    spans = []
    span_labels = []
    span_reasons = []
    weights = []
    for row, column, reason in zip(rows, columns, reasons, strict=True):
        attention = None if judged.attention is None else judged.attention[row]
        for span in _spans_of(passages, row, attention):
            spans.append(span)
            span_labels.append(labels[column])
            span_reasons.append(reason)
            weights.append(span.share * scores[row, column])
    first = np.array([span.first for span in spans], np.int32)
    last = np.array([span.last for span in spans], np.int32)
    return evidence_table(notes, passages.reading, first, last, label=span_labels, reason=span_reasons, weight=weights)
