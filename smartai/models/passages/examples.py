"""The training and selection splits as passages."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from smartai.cohort.cohort import NoteBatch
from smartai.cohort.text_store import bounds_of
from smartai.concept_extraction.extractor import Extractor
from smartai.errors import InputError
from smartai.models.passages.splitter import Chunking, Splitter, words_of
from smartai.models.screening_scores import warn_of_leaks
from smartai.models.spec import FitOptions
from smartai.models.tokens.encoding import TokenIndex
from smartai.models.tokens.sequences import Sequences
from smartai.models.tokens.sharing import patients_sharing
from smartai.models.training_data import Split, TrainingData
from smartai.schema import Array, Floats
from smartai.support.threads import map_in_order

_CHUNK_TOKENS = 200
_ENCOUNTERS_AT_ONCE = 256


class SplitPassages(NamedTuple):
    """A split's encounters that have a passage. `passages`, `truth`, `weights` and `patients` have a row for each.

    `texts` holds all their passages, and `passages` says which are whose. If the texts are ["a", "b", "c"] and the
    rows of `passages` are [0, 1] and [2], the first encounter has "a" and "b", and the second has "c".
    """

    texts: pa.Array
    passages: Sequences
    truth: Floats
    weights: Floats
    patients: Array
    # How many notes held a screening score, which is blanked in the texts.
    leaking_notes: int

    def at(self, positions: Array | Sequence[int]) -> list[str]:
        return list(self.texts.take(positions).to_pylist())

    def by_encounter(self) -> Iterator[list[str]]:
        """Yield each encounter's passages, in the order of `truth`."""
        for start, end in pairwise(self.passages.bounds):
            yield self.at(self.passages.ids[start:end])


class PassageExamples(NamedTuple):
    training: SplitPassages
    selection: SplitPassages

    @property
    def leaking_notes(self) -> int:
        return self.training.leaking_notes + self.selection.leaking_notes


class _SplitBatch(NamedTuple):
    texts: pa.Array
    passages_by_unit: Array
    leaking_notes: int


def chunk_splitter(data: TrainingData, options: FitOptions) -> Splitter:
    """One that cuts whole notes into overlapping chunks, of the size that the user set."""
    chunking = Chunking.of_size(options.chunk_tokens or _CHUNK_TOKENS, clean_posts=options.train.clean_posts)
    return Splitter(Extractor.from_settings(data.site), chunking)


def _passages_of(data: TrainingData, split: Split, splitter: Splitter, name: str) -> SplitPassages:
    def split_batch(batch: NoteBatch) -> _SplitBatch:
        found = splitter.passages(batch)
        counts = np.bincount(found.owner, minlength=len(batch.bounds) - 1)
        return _SplitBatch(pa.array(found.texts, pa.large_string()), counts, found.leaking_notes)

    # Where the task scores patients, several rows share one unit, whose notes are cut only once.
    units, unit_of_row = np.unique(data.unit_of[split.rows], return_inverse=True)
    batches = list(map_in_order(split_batch, data.units.take(units).batches(), data.workers))
    texts = pa.concat_arrays([batch.texts for batch in batches])
    counts = np.concatenate([batch.passages_by_unit for batch in batches])
    by_unit = Sequences(np.arange(len(texts), dtype=np.int32), bounds_of(counts))
    has_passage = counts[unit_of_row] > 0
    if not has_passage.any():
        raise InputError(f"No sentence of the {name} split is a candidate. Add --no-cascade.")
    return SplitPassages(
        texts=texts,
        passages=by_unit.take(unit_of_row[has_passage]),
        truth=split.truth[has_passage],
        weights=split.weights[has_passage],
        patients=split.patients[has_passage],
        leaking_notes=sum(batch.leaking_notes for batch in batches),
    )


def passage_examples(data: TrainingData, splitter: Splitter) -> PassageExamples:
    examples = PassageExamples(
        training=_passages_of(data, data.training, splitter, "training"),
        selection=_passages_of(data, data.selection, splitter, "selection"),
    )
    warn_of_leaks(examples.leaking_notes)
    return examples


def shared_words(examples: SplitPassages, fewest_patients: int) -> list[str]:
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
