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
from smartai.models.tokens.features import WORD_PREFIX, Featurizer
from smartai.models.tokens.sequences import Sequences, bags
from smartai.schema import Array
from smartai.support.digests import array_digest, value_digest
from smartai.support.files import whole_file
from smartai.support.progress import log, progress
from smartai.support.threads import map_in_order

_KEPT_FILES = 4
_FEWEST_PATIENTS_FOR_A_CONCEPT = 2
_TOKENS_AT_ONCE = 1 << 22


class Encoded(NamedTuple):
    """`sequences` has one for each encounter, and `note_bounds` cuts the same ids into notes."""

    sequences: Sequences
    note_bounds: Array
    names: list[str]
    leaking_notes: int
    digest: str


def _extract(cohort: Cohort, featurizer: Featurizer, workers: int | None, digest: str) -> Encoded:
    def tokens(batch: NoteBatch) -> tuple[Sequences, list[str], int, int]:
        found = featurizer.tokens(batch)
        return found.sequences, found.names, len(found.leaking_notes), len(batch.bounds) - 1

    index = defaultdict[str, int](count().__next__)
    ids, lengths, leaks = bytearray(), [], 0
    with progress("Extracting", len(cohort.encounters)) as advance:
        for sequences, names, leaking, encounters in map_in_order(tokens, cohort.batches(), workers):
            codes = np.fromiter(map(index.__getitem__, names), np.int32, len(names))
            ids += codes[sequences.ids].data
            lengths.append(sequences.lengths)
            leaks += leaking
            advance(encounters)
    note_bounds = bounds_of(np.concatenate(lengths))
    return Encoded(
        Sequences(np.frombuffer(ids, np.int32), note_bounds[bounds_of(cohort.note_counts)]),
        note_bounds,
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
            known_names = json.loads(stored["names"].tobytes())
            encoded = Encoded(sequences, stored["note_bounds"], known_names, int(stored["leaks"]), digest)
        log.info("Extraction is cached from an earlier run.")
        path.touch()
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        encoded = _extract(cohort, featurizer, workers, digest)
        ids, bounds = encoded.sequences
        names = np.frombuffer(json.dumps(encoded.names).encode(), np.uint8)
        cache.mkdir(parents=True, exist_ok=True, mode=0o700)
        with whole_file(path) as partial, partial.open("wb") as target:
            small = ids.astype(np.min_scalar_type(len(encoded.names)))
            np.savez(
                target,
                ids=small,
                bounds=bounds,
                note_bounds=encoded.note_bounds,
                names=names,
                leaks=encoded.leaking_notes,
            )
        for old in sorted(cache.glob("tokens-*.npz"), key=lambda file: -file.stat().st_mtime)[_KEPT_FILES:]:
            old.unlink(missing_ok=True)
    return encoded


def lengths_of_partial_charts(cohort: Cohort, encoded: Encoded, codes: Array) -> Sequences:
    """For each encounter, how many of its tokens a live service has read each time that it scores before the last.

    Tokens whose code is -1 are not counted, as the model drops them.
    """
    read_so_far = Sequences(encoded.sequences.ids, encoded.note_bounds).take(codes=codes).bounds
    first_note, ends = bounds_of(cohort.note_counts), np.flatnonzero(cohort.ends_a_partial_chart)
    encounter = cohort.notes["encounter"].to_numpy()[ends]
    lengths = read_so_far[ends + 1] - read_so_far[first_note[encounter]]
    return Sequences(lengths.astype(np.int32), bounds_of(np.bincount(encounter, minlength=len(cohort.encounters))))


def partial_charts(
    charts: Sequences, partial_lengths: Sequences, share: float, random: np.random.Generator
) -> Sequences:
    """The charts, with about `share` of them cut off where they stood at some earlier time.

    A model that has seen only whole charts takes a short one for a suspicious one, and a live service scores many.
    """
    rows = np.flatnonzero(partial_lengths.lengths)
    if not len(rows):
        return charts
    rows = rows[random.random(len(rows)) < share]
    lengths = charts.lengths
    chosen = partial_lengths.ids[partial_lengths.bounds[rows] + random.integers(partial_lengths.lengths[rows])]
    lengths[rows] = np.minimum(lengths[rows], chosen)
    return charts.where(np.arange(len(charts.ids)) < np.repeat(charts.bounds[:-1] + lengths, charts.lengths))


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
