"""Charts as they stood before their last note.

A model that has seen only whole charts takes a short one for a suspicious one, and a live service scores many.
"""

import numpy as np

from smartai.cohort.cohort import Cohort
from smartai.cohort.text_store import bounds_of
from smartai.models.tokens.encoding import Encoded
from smartai.models.tokens.sequences import Sequences
from smartai.schema import Array


def no_partial_charts(encounters: int) -> Sequences:
    return Sequences(np.zeros(0, np.int32), np.zeros(encounters + 1, np.int64))


def lengths_of_partial_charts(cohort: Cohort, encoded: Encoded, codes: Array) -> Sequences:
    """For each encounter, how many of its tokens a live service has read each time that it scores before the last.

    Notes of 5, 3 and 4 tokens give [5, 8]. Tokens whose code is -1 are not counted, as the model drops them.
    """
    read_so_far = Sequences(encoded.sequences.ids, encoded.note_bounds).take(codes=codes).bounds
    first_note = bounds_of(cohort.note_counts)
    last_note = np.flatnonzero(cohort.ends_a_partial_chart)
    encounter = cohort.notes["encounter"].to_numpy()[last_note]
    lengths = read_so_far[last_note + 1] - read_so_far[first_note[encounter]]
    return Sequences(lengths.astype(np.int32), bounds_of(np.bincount(encounter, minlength=len(cohort.encounters))))


def cut_some_short(
    charts: Sequences, partial_lengths: Sequences, share: float, random: np.random.Generator
) -> Sequences:
    """The charts, with about `share` of them cut off at one of their partial lengths."""
    rows = np.flatnonzero(partial_lengths.lengths)
    if not len(rows):
        return charts
    rows = rows[random.random(len(rows)) < share]
    chosen = partial_lengths.ids[partial_lengths.bounds[rows] + random.integers(partial_lengths.lengths[rows])]
    lengths = charts.lengths
    lengths[rows] = np.minimum(lengths[rows], chosen)
    end_of_chart = np.repeat(charts.bounds[:-1] + lengths, charts.lengths)
    return charts.where(np.arange(len(charts.ids)) < end_of_chart)
