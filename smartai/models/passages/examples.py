"""The training and selection splits as passages."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from smartai.cohort.cohort import NoteBatch
from smartai.cohort.text_store import bounds_of
from smartai.errors import InputError
from smartai.models.passages.splitter import Splitter, words_of
from smartai.models.screening_scores import warn_of_leaks
from smartai.models.tokens.encoding import TokenIndex
from smartai.models.tokens.sequences import Sequences
from smartai.models.tokens.sharing import patients_sharing
from smartai.models.training_data import Split, TrainingData
from smartai.schema import Array, Floats
from smartai.support.threads import map_in_order

_ENCOUNTERS_AT_ONCE = 256


class Texts(NamedTuple):
    """A split's encounters that have a passage. `passages` has, for each, positions in `texts`."""

    texts: pa.Array
    passages: Sequences
    truth: Floats
    weights: Floats
    patients: Array
    leaking_notes: int

    def at(self, positions: Array | Sequence[int]) -> list[str]:
        return list(self.texts.take(positions).to_pylist())


class PassageExamples(NamedTuple):
    training: Texts
    selection: Texts

    @property
    def leaking_notes(self) -> int:
        return self.training.leaking_notes + self.selection.leaking_notes


def _texts_of(data: TrainingData, split: Split, splitter: Splitter, name: str) -> Texts:
    def split_batch(batch: NoteBatch) -> tuple[pa.Array, Array, int]:
        found = splitter.passages(batch)
        counts = np.bincount(found.owner, minlength=len(batch.bounds) - 1)
        return pa.array(found.texts, pa.large_string()), counts, found.leaking_notes

    units, unit_of_row = np.unique(data.unit_of[split.rows], return_inverse=True)
    batches = map_in_order(split_batch, data.units.take(units).batches(), data.workers)
    text_parts, count_parts, leaking_notes = zip(*batches, strict=True)
    texts = pa.concat_arrays(text_parts)
    by_unit = Sequences(np.arange(len(texts), dtype=np.int32), bounds_of(np.concatenate(count_parts)))
    kept = by_unit.lengths[unit_of_row] > 0
    if not kept.any():
        raise InputError(f"No sentence of the {name} split is a candidate. Add --no-cascade.")
    return Texts(
        texts=texts,
        passages=by_unit.take(unit_of_row[kept]),
        truth=split.truth[kept],
        weights=split.weights[kept],
        patients=split.patients[kept],
        leaking_notes=sum(leaking_notes),
    )


def passage_examples(data: TrainingData, splitter: Splitter) -> PassageExamples:
    examples = PassageExamples(
        training=_texts_of(data, data.training, splitter, "training"),
        selection=_texts_of(data, data.selection, splitter, "selection"),
    )
    warn_of_leaks(examples.leaking_notes)
    return examples


def shared_words(examples: Texts, fewest_patients: int) -> list[str]:
    """The words that enough of these patients share, in alphabetical order."""
    index = TokenIndex()
    rows = np.arange(len(examples.patients))
    ids = []
    lengths = []
    for start in range(0, len(rows), _ENCOUNTERS_AT_ONCE):
        passages = examples.passages.take(rows[start : start + _ENCOUNTERS_AT_ONCE])
        words, word_bounds, _ = words_of(examples.at(passages.ids))
        ids.append(index.ids(words))
        lengths.append(np.diff(word_bounds[passages.bounds]))
    by_encounter = Sequences(np.concatenate(ids), bounds_of(np.concatenate(lengths)))
    sharing = patients_sharing(by_encounter, rows, examples.patients, len(index.names))
    return sorted(word for word, count in zip(index.names, sharing, strict=True) if count >= fewest_patients)
