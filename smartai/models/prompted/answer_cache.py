"""A language model's answers, kept so that a killed job need not ask again. The file holds no note text."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from smartai.schema import Floats
from smartai.support.digests import value_digest


@dataclass(frozen=True)
class AnswerCache:
    """`identity` tells this model's and prompt's answers from those of any other."""

    path: Path
    identity: str

    def _key(self, text: str) -> str:
        return value_digest([self.identity, text])

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.touch(mode=0o600)
        with closing(sqlite3.connect(self.path)) as database, database:
            database.execute("create table if not exists answers (key text primary key, log_odds blob)")
            yield database

    def get(self, texts: Sequence[str]) -> dict[str, Floats]:
        found = {}
        with self._transaction() as database:
            for text in texts:
                for (stored,) in database.execute("select log_odds from answers where key = ?", [self._key(text)]):
                    found[text] = np.frombuffer(stored)
        return found

    def put(self, answers: Mapping[str, Floats]) -> None:
        """An answer that could not be read is not kept, so that it is asked for again."""
        rows = [(self._key(text), answer.tobytes()) for text, answer in answers.items() if not np.isnan(answer).any()]
        with self._transaction() as database:
            database.executemany("insert or replace into answers values (?, ?)", rows)
