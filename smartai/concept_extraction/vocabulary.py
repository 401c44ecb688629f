"""A compiled vocabulary: terms to concepts, in files that are memory-mapped rather than loaded."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from smartai.concept_extraction.compile_cache import cached_arrays
from smartai.concept_extraction.lexicon import SUBSTANCES, Term, builtin_lexicons, lexicon_digest, read_lexicons
from smartai.concept_extraction.phrases import PhraseTable, build_table, read_only, split_keys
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


def _checksum(data: Array) -> str:
    """Sums of blocks, hashed: quick enough to check gigabytes at each opening."""
    data = data.view(np.uint8)
    whole = len(data) // 4096 * 4096
    sums = data[:whole].view(np.uint64).reshape(-1, 512).sum(axis=1)
    return hashlib.sha256(sums.tobytes() + data[whole:].tobytes()).hexdigest()


def is_vocabulary(folder: Path) -> bool:
    """Whether a folder holds a vocabulary and nothing else, so that it can be replaced."""
    ours = {MANIFEST, _CONCEPTS, *(f"{name}.npy" for name in _ARRAYS)}
    return (folder / MANIFEST).is_file() and {path.name for path in folder.iterdir()} <= ours


@dataclass(frozen=True)
class Vocabulary:
    """A term maps to an entry: a row of `concepts` (`cui`, `name`) and a kind, which is a set of tags."""

    table: PhraseTable
    concepts: Any
    entry_kinds: Array
    kinds: list[list[str]]
    spelled_names: list[str]
    licensed: bool = False
    lexicons: Sequence[str] = ()  # digests of the site's files that it was built with

    @classmethod
    def builtin(cls, site_lexicons: Sequence[Path] = ()) -> Self:
        """The built-in lexicon, under the site's own."""
        paths = [*site_lexicons, *builtin_lexicons()]

        def build() -> dict[str, Any]:
            built = cls.of_terms(*read_lexicons(paths))
            facts = json.dumps([built.concepts.to_pydict(), built.kinds, built.spelled_names])
            return {**built._arrays(), "facts": np.frombuffer(facts.encode(), np.uint8)}

        arrays = cached_arrays([path.read_bytes().hex() if path.is_file() else "" for path in paths], build)
        concepts, kinds, names = json.loads(arrays["facts"].tobytes())
        return cls(PhraseTable(arrays["keys"], arrays["values"]), pa.table(concepts), arrays["kinds"], kinds, names)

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
    def of_terms(cls, terms: Sequence[Term], real_words: Sequence[str] = ()) -> Self:
        kinds = {tags: i for i, tags in enumerate(dict.fromkeys([(), *(term.tags for term in terms)]))}
        entries = {key: i for i, key in enumerate(dict.fromkeys((t.cui, t.name, t.tags) for t in terms))}
        tokens = tokenize([*(term.text for term in terms), *real_words])
        keys, prefixes = split_keys(tokens.hash, tokens.bounds)
        numbers = np.array([entries[t.cui, t.name, t.tags] for t in terms] + [-1] * len(real_words))
        names = {t.text for t in terms if t.correct_spelling and t.text.isascii() and t.text.isalpha()}
        return cls(
            build_table(keys, numbers, prefixes),
            pa.table({"cui": [cui for cui, _, _ in entries], "name": [name for _, name, _ in entries]}),
            read_only(np.array([kinds[tags] for _, _, tags in entries], np.int32)),
            [list(tags) for tags in kinds],
            sorted({name.lower() for name in names if len(name) >= SHORTEST_NAME}),
        )

    def _arrays(self) -> dict[str, Array]:
        return dict(zip(_ARRAYS, (*self.table, self.entry_kinds), strict=True))

    @cached_property
    def _checksums(self) -> dict[str, str]:
        sums = {name: _checksum(array) for name, array in self._arrays().items()}
        for name in ("cui", "name"):
            column = self.concepts[name].combine_chunks().cast(pa.large_string())
            bounds = np.frombuffer(column.buffers()[1], np.int64)[: len(column) + 1]
            data = np.frombuffer(column.buffers()[2], np.uint8)[: bounds[-1]]
            sums[name] = value_digest([_checksum(bounds), _checksum(data)])
        return sums

    @cached_property
    def fingerprint(self) -> str:
        return value_digest([self._checksums, self.kinds, self.spelled_names])

    @cached_property
    def substances(self) -> list[str]:
        """Each kind's substance, or a blank."""
        return [next((name for name in SUBSTANCES if name in tags), "") for tags in self.kinds]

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
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            if manifest["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{folder}: has format {manifest['format_version']}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade smartai."
                )
            keys, values, kinds = (read_only(np.load(folder / f"{name}.npy", "r")) for name in _ARRAYS)
            with pa.memory_map(str(folder / _CONCEPTS)) as source:
                concepts = pa.ipc.open_file(source).read_all()
            facts = manifest["kinds"], manifest["spelled_names"], manifest["holds_umls_content"]
            vocabulary = cls(PhraseTable(keys, values), concepts, kinds, *facts, manifest.get("lexicons", ()))
            if vocabulary.fingerprint == manifest["fingerprint"]:
                return vocabulary
        except (OSError, ValueError, KeyError, TypeError, EOFError, IndexError, pa.ArrowException):
            pass
        raise InputError(f"{folder}: the vocabulary is damaged. Copy it again, or rebuild it.")
