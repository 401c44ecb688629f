"""Counting the patients who share each token. A rare word could name someone, so no model may keep it."""

import numpy as np
import pandas as pd

from smartai.cohort.text_store import bounds_of
from smartai.models.tokens.features import WORD_PREFIX
from smartai.models.tokens.sequences import Sequences, bags
from smartai.schema import Array

_FEWEST_PATIENTS_FOR_A_CONCEPT = 2
_TOKENS_AT_ONCE = 1 << 22


def patients_sharing(sequences: Sequences, rows: Array, patients: Array, vocabulary_size: int) -> Array:
    """For each id, how many patients have it in these rows. `patients` says whose each of the rows is.

    The sequences [0, 1], [0] and [0, 0] of the patients a, a and b give [2, 1].
    """
    patient, _ = pd.factorize(patients)
    in_order = sequences.take(rows[np.argsort(patient, kind="stable")])
    by_patient = Sequences(in_order.ids, in_order.bounds[bounds_of(np.bincount(patient))])
    counts = np.zeros(vocabulary_size, np.int64)
    for piece in by_patient.pieces(_TOKENS_AT_ONCE):
        distinct, _ = bags(piece, vocabulary_size)
        counts += np.bincount(distinct.ids, minlength=vocabulary_size)
    return counts


def shared_tokens(names: list[str], sharing: Array, fewest_for_a_word: int) -> list[str]:
    """The tokens that enough patients share, in alphabetical order."""

    def is_kept(name: str, patients: int) -> bool:
        if not name.startswith(WORD_PREFIX):
            return patients >= _FEWEST_PATIENTS_FOR_A_CONCEPT
        return name != WORD_PREFIX and patients >= fewest_for_a_word

    return sorted(name for name, patients in zip(names, sharing.tolist(), strict=True) if is_kept(name, patients))
