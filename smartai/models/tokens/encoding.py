"""A whole cohort as token sequences, cached so that a second model starts at once."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from smartai.cohort.cohort import Cohort, NoteBatch
from smartai.cohort.text_store import bounds_of
from smartai.models.tokens.features import Featurizer
from smartai.models.tokens.sequences import Sequences
from smartai.schema import Array
from smartai.support.array_cache import ArrayCache
from smartai.support.digests import array_digest, value_digest
from smartai.support.progress import log, progress
from smartai.support.threads import map_in_order

_CACHED_COHORTS = 4


class Encoded(NamedTuple):
    """`sequences` has one for each encounter, of ids into `names`. `note_bounds` cuts the same ids into notes."""

    sequences: Sequences
    note_bounds: Array
    names: list[str]
    leaking_notes: int


class TokenIndex:
    """Numbers names in the order in which they are first met."""

    def __init__(self) -> None:
        self._id_of: dict[str, int] = {}

    @property
    def names(self) -> list[str]:
        return list(self._id_of)

    def ids(self, names: Sequence[str]) -> Array:
        id_of = self._id_of
        return np.array([id_of.setdefault(name, len(id_of)) for name in names], np.int32)


class _EncodedBatch(NamedTuple):
    """Only what the cohort needs of a batch, so that the rest of its reading can be freed."""

    notes: Sequences
    names: list[str]
    leaking_notes: int
    encounters: int


def encode_uncached(cohort: Cohort, featurizer: Featurizer, workers: int | None) -> Encoded:
    def encode_batch(batch: NoteBatch) -> _EncodedBatch:
        found = featurizer.tokens(batch)
        return _EncodedBatch(found.sequences, found.names, found.leaking_notes, len(batch.bounds) - 1)

    index = TokenIndex()
    ids = bytearray()  # grows in place, where joining arrays would need twice the memory
    note_lengths = []
    leaking_notes = 0
    with progress("Extracting", len(cohort.encounters)) as advance:
        for batch in map_in_order(encode_batch, cohort.batches(), workers):
            ids += index.ids(batch.names)[batch.notes.ids].data
            note_lengths.append(batch.notes.lengths)
            leaking_notes += batch.leaking_notes
            advance(batch.encounters)
    note_bounds = bounds_of(np.concatenate(note_lengths))
    encounter_bounds = note_bounds[bounds_of(cohort.note_counts)]
    return Encoded(Sequences(np.frombuffer(ids, np.int32), encounter_bounds), note_bounds, index.names, leaking_notes)


def notes_digest(cohort: Cohort, featurizer: Featurizer) -> str:
    """Of all that a cohort's tokens depend on."""
    content = array_digest(cohort.note_counts, cohort.notes[["size", "checksum", "filed"]].to_numpy())
    # Some rules apply to one sex only.
    sexes = cohort.encounters.text("sex").tolist() if featurizer.kind == "rules" else None
    options = [featurizer.kind, featurizer.assertion_in_token, featurizer.clean_posts]
    return value_digest([content, sexes, featurizer.extractor.fingerprint, options])


def _to_arrays(encoded: Encoded) -> dict[str, Array]:
    return {
        "ids": encoded.sequences.ids.astype(np.min_scalar_type(len(encoded.names))),
        "bounds": encoded.sequences.bounds,
        "note_bounds": encoded.note_bounds,
        "names": np.frombuffer(json.dumps(encoded.names).encode(), np.uint8),
        "leaking_notes": np.array(encoded.leaking_notes),
    }


def _from_arrays(arrays: dict[str, Array]) -> Encoded:
    return Encoded(
        sequences=Sequences(arrays["ids"].astype(np.int32), arrays["bounds"]),
        note_bounds=arrays["note_bounds"],
        names=json.loads(arrays["names"].tobytes()),
        leaking_notes=int(arrays["leaking_notes"]),
    )


def encode(cohort: Cohort, featurizer: Featurizer, cache_folder: Path, workers: int | None) -> Encoded:
    """The cache holds patient data."""
    cache = ArrayCache(cache_folder, _CACHED_COHORTS)
    key = notes_digest(cohort, featurizer)
    arrays = cache.get(key)
    if arrays is not None:
        log.info("Extraction is cached from an earlier run.")
        return _from_arrays(arrays)
    encoded = encode_uncached(cohort, featurizer, workers)
    cache.put(key, _to_arrays(encoded))
    return encoded
