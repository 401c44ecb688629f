"""A compiled vocabulary: terms to concepts, in files that are memory-mapped rather than loaded."""

import hashlib
import json
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa

from smartai.concept_extraction.compile_cache import cached_arrays
from smartai.concept_extraction.lexicon import SUBSTANCES, Lexicon, builtin_lexicons, lexicon_digest, read_lexicons
from smartai.concept_extraction.phrases import NO_ENTRY, PhraseTable, build_table, phrase_keys, read_only
from smartai.concept_extraction.spelling import SHORTEST_NAME
from smartai.concept_extraction.tokens import tokenize
from smartai.config import ExtractionSettings
from smartai.errors import InputError
from smartai.schema import Array
from smartai.support.digests import value_digest
from smartai.support.files import write_json

FORMAT_VERSION = 1
MANIFEST = "vocabulary.json"
_CONCEPTS = "concepts.arrow"
_ARRAYS = ("keys", "values", "kinds")
_CHECKSUM_BLOCK_BYTES = 4096
# The kind that has no tags.
UNTAGGED = 0

Key = TypeVar("Key", bound=Hashable)


def _checksum(data: Array) -> str:
    """Sums of blocks, hashed: quick enough to check gigabytes at each opening."""
    data = data.view(np.uint8)
    end_of_blocks = len(data) - len(data) % _CHECKSUM_BLOCK_BYTES
    blocks = data[:end_of_blocks].reshape(-1, _CHECKSUM_BLOCK_BYTES)
    sums = blocks.view(np.uint64).sum(axis=1)
    return hashlib.sha256(sums.tobytes() + data[end_of_blocks:].tobytes()).hexdigest()


def _text_checksum(texts: pa.ChunkedArray) -> str:
    _, offsets, content = texts.combine_chunks().cast(pa.large_string()).buffers()
    bounds = np.frombuffer(offsets, np.int64)[: len(texts) + 1]
    data = np.frombuffer(content, np.uint8)[: bounds[-1]]
    return value_digest([_checksum(bounds), _checksum(data)])


def _numbered(keys: Iterable[Key]) -> dict[Key, int]:
    """A number for each distinct key, in the order in which they first come."""
    return {key: number for number, key in enumerate(dict.fromkeys(keys))}


def is_vocabulary(folder: Path) -> bool:
    """Whether a folder holds a vocabulary and nothing else, so that it can be replaced."""
    ours = {MANIFEST, _CONCEPTS, *(f"{name}.npy" for name in _ARRAYS)}
    return (folder / MANIFEST).is_file() and {path.name for path in folder.iterdir()} <= ours


@dataclass(frozen=True)
class Vocabulary:
    """A term maps to an entry: a row of `concepts` (`cui`, `name`) and a kind, which is a set of tags."""

    table: PhraseTable
    concepts: pa.Table
    entry_kinds: Array
    kinds: list[list[str]]
    spelled_names: list[str]  # the names whose misspellings are corrected
    licensed: bool = False
    lexicons: Sequence[str] = ()  # digests of the site's files that it was built with

    @classmethod
    def builtin(cls, site_lexicons: Sequence[Path] = ()) -> Self:
        """The built-in lexicon, under the site's own."""
        paths = [*site_lexicons, *builtin_lexicons()]

        def build() -> dict[str, Array]:
            built = cls.of_lexicon(read_lexicons(paths))
            texts = json.dumps([built.concepts.to_pydict(), built.kinds, built.spelled_names])
            return {**built._arrays(), "texts": np.frombuffer(texts.encode(), np.uint8)}

        # A file that is missing has no entry in the cache, so `build` runs and reports it.
        contents = [path.read_bytes().hex() if path.is_file() else "" for path in paths]
        arrays = cached_arrays(contents, build)
        concepts, kinds, spelled_names = json.loads(arrays["texts"].tobytes())
        return cls(
            table=PhraseTable(arrays["keys"], arrays["values"]),
            concepts=pa.table(concepts),
            entry_kinds=arrays["kinds"],
            kinds=kinds,
            spelled_names=spelled_names,
        )

    @classmethod
    def from_settings(cls, settings: ExtractionSettings) -> Self:
        """A compiled vocabulary holds the lexicons as they were when it was built, and so must not be stale."""
        if settings.vocab is None:
            return cls.builtin(settings.lexicons)
        vocabulary = cls.load(settings.vocab)
        for path in settings.lexicons:
            if lexicon_digest(path) not in vocabulary.lexicons:
                raise InputError(
                    f"{settings.vocab}: was built without {path} as it is now. Run `smartai vocab build` again."
                )
        return vocabulary

    @classmethod
    def of_lexicon(cls, lexicon: Lexicon) -> Self:
        terms, real_words = lexicon
        kinds = _numbered([(), *(term.tags for term in terms)])
        meanings = [(term.cui, term.name, term.tags) for term in terms]
        entries = _numbered(meanings)
        tokens = tokenize([*(term.text for term in terms), *real_words])
        phrase_entries = [entries[meaning] for meaning in meanings] + [NO_ENTRY] * len(real_words)
        correctable = [term.text for term in terms if term.correct_spelling]
        names = {text.lower() for text in correctable if text.isascii() and text.isalpha()}
        return cls(
            table=build_table(phrase_keys(tokens.hash, tokens.bounds), np.array(phrase_entries)),
            concepts=pa.table({"cui": [cui for cui, _, _ in entries], "name": [name for _, name, _ in entries]}),
            entry_kinds=read_only(np.array([kinds[tags] for _, _, tags in entries], np.int32)),
            kinds=[list(tags) for tags in kinds],
            spelled_names=sorted(name for name in names if len(name) >= SHORTEST_NAME),
        )

    def _arrays(self) -> dict[str, Array]:
        return {"keys": self.table.keys, "values": self.table.values, "kinds": self.entry_kinds}

    @cached_property
    def fingerprint(self) -> str:
        checksums = {name: _checksum(array) for name, array in self._arrays().items()}
        checksums |= {name: _text_checksum(self.concepts[name]) for name in ("cui", "name")}
        return value_digest([checksums, self.kinds, self.spelled_names])

    @cached_property
    def substances(self) -> list[str]:
        """Each kind's substance, or a blank."""
        return [next((name for name in SUBSTANCES if name in tags), "") for tags in self.kinds]

    @cached_property
    def is_substance(self) -> Array:
        """Whether each kind has a substance."""
        return np.array([bool(name) for name in self.substances])

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True, mode=0o700)
        for name, array in self._arrays().items():
            np.save(folder / f"{name}.npy", array)
        with pa.ipc.new_file(str(folder / _CONCEPTS), self.concepts.schema) as writer:
            writer.write_table(self.concepts.combine_chunks())
        manifest = {
            "format_version": FORMAT_VERSION,
            "fingerprint": self.fingerprint,
            "holds_umls_content": self.licensed,
            "lexicons": list(self.lexicons),
            "kinds": self.kinds,
            "spelled_names": self.spelled_names,
        }
        write_json(folder / MANIFEST, manifest)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / MANIFEST).is_file():
            raise InputError(f"{folder}: not a vocabulary, as it has no {MANIFEST}. Run `smartai vocab build`.")
        damaged = InputError(f"{folder}: the vocabulary is damaged. Copy it again, or rebuild it.")
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            if manifest["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{folder}: has format {manifest['format_version']}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade smartai."
                )
            arrays = {name: read_only(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in _ARRAYS}
            with pa.memory_map(str(folder / _CONCEPTS)) as source:
                concepts = pa.ipc.open_file(source).read_all()
            vocabulary = cls(
                table=PhraseTable(arrays["keys"], arrays["values"]),
                concepts=concepts,
                entry_kinds=arrays["kinds"],
                kinds=manifest["kinds"],
                spelled_names=manifest["spelled_names"],
                licensed=manifest["holds_umls_content"],
                lexicons=manifest.get("lexicons", ()),
            )
            if vocabulary.fingerprint != manifest["fingerprint"]:
                raise damaged
        except (OSError, ValueError, KeyError, TypeError, EOFError, IndexError, pa.ArrowException):
            raise damaged from None
        return vocabulary
