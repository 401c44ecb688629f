"""A whole cohort as token sequences, cached so that a second model starts at once."""

import json
from collections import defaultdict
from itertools import count
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from smartai.cohort.cohort import Cohort, NoteBatch
from smartai.cohort.text_store import bounds_of
from smartai.digests import array_digest, value_digest
from smartai.files import whole_file
from smartai.models.features import WORD_PREFIX, Featurizer
from smartai.models.sequences import Sequences, bags
from smartai.progress import log, progress
from smartai.schema import Array
from smartai.threads import map_in_order

_KEPT_FILES = 4
_FEWEST_PATIENTS_FOR_A_CONCEPT = 2
_TOKENS_AT_ONCE = 1 << 22


class Encoded(NamedTuple):
    sequences: Sequences
    names: list[str]
    leaking_notes: int
    digest: str


def _extract(cohort: Cohort, featurizer: Featurizer, workers: int | None, digest: str) -> Encoded:
    def tokens(batch: NoteBatch) -> tuple[Sequences, list[str], int]:
        found = featurizer.tokens(batch)
        return found.by_encounter(batch.bounds), found.names, len(found.leaking_notes)

    index = defaultdict[str, int](count().__next__)
    ids, lengths, leaks = bytearray(), [], 0
    with progress("Extracting", len(cohort.encounters)) as advance:
        for sequences, names, leaking in map_in_order(tokens, cohort.batches(), workers):
            codes = np.fromiter(map(index.__getitem__, names), np.int32, len(names))
            ids += codes[sequences.ids].data
            lengths.append(sequences.lengths)
            leaks += leaking
            advance(len(lengths[-1]))
    return Encoded(
        Sequences(np.frombuffer(ids, np.int32), bounds_of(np.concatenate(lengths))),
        list(index),
        leaks,
        digest,
    )


def encode(cohort: Cohort, featurizer: Featurizer, cache: Path, workers: int | None) -> Encoded:
    """The cache is keyed by the notes' content and the extractor's fingerprint. It holds patient data."""
    content = array_digest(cohort.note_counts, cohort.notes[["size", "checksum", "filed"]].to_numpy())
    content += value_digest(cohort.encounters.text("sex").tolist() if featurizer.kind == "rules" else None)
    digest = value_digest(
        [
            content,
            featurizer.extractor.fingerprint,
            featurizer.kind,
            featurizer.assertion_in_token,
            featurizer.clean_posts,
        ]
    )
    path = cache / f"tokens-{digest[:24]}.npz"
    try:
        with path.open("rb") as stream, np.load(stream) as stored:
            sequences = Sequences(stored["ids"].astype(np.int32), stored["bounds"])
            encoded = Encoded(sequences, json.loads(stored["names"].tobytes()), int(stored["leaks"]), digest)
        log.info("Extraction is cached from an earlier run.")
        path.touch()
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        encoded = _extract(cohort, featurizer, workers, digest)
        ids, bounds = encoded.sequences
        names = np.frombuffer(json.dumps(encoded.names).encode(), np.uint8)
        cache.mkdir(parents=True, exist_ok=True, mode=0o700)
        with whole_file(path) as partial, partial.open("wb") as target:
            small = ids.astype(np.min_scalar_type(len(encoded.names)))
            np.savez(target, ids=small, bounds=bounds, names=names, leaks=encoded.leaking_notes)
        for old in sorted(cache.glob("tokens-*.npz"), key=lambda file: -file.stat().st_mtime)[_KEPT_FILES:]:
            old.unlink(missing_ok=True)
    return encoded


def shared_tokens(encoded: Encoded, rows: Array, patients: Array, fewest_for_a_word: int) -> list[str]:
    """The tokens that enough of these rows' patients share. A rare word could name someone."""
    patient = pd.factorize(patients)[0]
    order = np.argsort(patient, kind="stable")
    ids, bounds = encoded.sequences.take(rows[order])
    counts = np.zeros(len(encoded.names), np.int64)
    for piece in Sequences(ids, bounds[bounds_of(np.bincount(patient))]).pieces(_TOKENS_AT_ONCE):
        counts += np.bincount(bags(piece, len(counts))[0].ids, minlength=len(counts))
    return sorted(
        name
        for name, sharing in zip(encoded.names, counts.tolist(), strict=True)
        if name != WORD_PREFIX
        and sharing >= (fewest_for_a_word if name.startswith(WORD_PREFIX) else _FEWEST_PATIENTS_FOR_A_CONCEPT)
    )
