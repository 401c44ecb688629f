"""Passages judged by a language model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

import numpy as np
from pydantic import BaseModel

from smartai.config import ExtractionSettings, LanguageSettings
from smartai.errors import InputError
from smartai.models.passages.judge import Judgement
from smartai.models.passages.splitter import Chunking, Splitter
from smartai.models.prompted.answer_cache import AnswerCache
from smartai.models.prompted.prompts import Conversation, Prompter
from smartai.models.prompted.server import Server
from smartai.models.rules.model import RuleModel
from smartai.schema import Floats
from smartai.support.data_files import JsonObject
from smartai.support.digests import value_digest
from smartai.support.progress import log
from smartai.tasks import Task

_REASON_TOKENS = 60
_CHUNK_TOKENS = 1000


class LanguageModel(Protocol):
    """`fingerprint` identifies its weights or, on a server, is its name there."""

    name: str
    fingerprint: str
    # How many conversations it is worth giving it at a time.
    at_once: int

    def answers(self, conversations: Sequence[Conversation], /) -> Floats:
        """The log odds of Yes against No, or NaN where no answer could be read."""

    def replies(self, conversations: Sequence[Conversation], tokens: int, /) -> list[str]: ...

    def save(self, folder: Path, /) -> JsonObject: ...

    def restore(self, folder: Path, description: JsonObject, /) -> None: ...


def is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def _open_model(name: str, settings: LanguageSettings) -> LanguageModel:
    if is_url(name):
        return Server(name, settings)
    from smartai.models.prompted.local import LocalModel

    return LocalModel(name)


def _cache(settings: LanguageSettings, *identity: object) -> AnswerCache | None:
    return AnswerCache(settings.cache, value_digest(identity)) if settings.cache else None


class _Description(BaseModel):
    name: str
    fingerprint: str
    prompter: Prompter


@dataclass(frozen=True)
class Prompted:
    """With `asks_why`, the reasons in the evidence table are the model's own words."""

    model: LanguageModel
    prompter: Prompter
    cache: AnswerCache | None
    asks_why: bool

    @classmethod
    def open(cls, name: str, prompter: Prompter, settings: LanguageSettings) -> Self:
        model = _open_model(name, settings)
        cache = _cache(settings, model.name, model.fingerprint, prompter.model_dump())
        return cls(model, prompter, cache, settings.reasons)

    def _ask(self, texts: list[str]) -> dict[str, Floats]:
        conversations = [conversation for text in texts for conversation in self.prompter.conversations(text)]
        return dict(zip(texts, self.model.answers(conversations).reshape(len(texts), -1), strict=True))

    def judge(self, texts: list[str], evidence: bool = False) -> Judgement:
        labels = len(self.prompter.questions)
        distinct = list(dict.fromkeys(texts))
        answers = self.cache.get(distinct) if self.cache else {}
        unasked = [text for text in distinct if text not in answers]
        step = max(1, self.model.at_once // labels)
        for start in range(0, len(unasked), step):
            new = self._ask(unasked[start : start + step])
            if self.cache:
                self.cache.put(new)
            answers |= new
        logits = np.array([answers[text] for text in texts]).reshape(-1, labels)
        unread = int(np.isnan(logits).any(axis=1).sum())
        if unread:
            log.warning(f"{unread:,} passages got no readable answer. If they are too long, lower chunk_tokens.")
        return Judgement(logits)

    def reasons(self, texts: list[str], labels: list[str]) -> list[str]:
        if not (self.asks_why and texts):
            return [f"Asked: {self.prompter.questions[label]}" for label in labels]
        conversations = [self.prompter.asking_why(text, label) for text, label in zip(texts, labels, strict=True)]
        replies = self.model.replies(conversations, _REASON_TOKENS)
        return [f"The model says: {' '.join(reply.split())}" for reply in replies]

    def save(self, folder: Path) -> JsonObject:
        description = _Description(name=self.model.name, fingerprint=self.model.fingerprint, prompter=self.prompter)
        return description.model_dump() | self.model.save(folder)

    @classmethod
    def load(cls, folder: Path, description: JsonObject, settings: LanguageSettings) -> Self:
        """A bundle names its base model and does not hold it, so the one that is found must be the same."""
        saved = _Description.model_validate(description)
        name = settings.location or saved.name
        if is_url(name) != is_url(saved.name):
            raise InputError(f"{name}: cannot stand in for {saved.name}, as only one of them is a server.")
        model = _open_model(name, settings.model_copy(update={"model": saved.fingerprint}))
        if model.fingerprint != saved.fingerprint:
            raise InputError(
                f"{name}: has weights {model.fingerprint[:12]}, and the run used {saved.fingerprint[:12]}. "
                "Set llm.location to a copy of those, or retrain."
            )
        model.restore(folder, description)
        return cls(model, saved.prompter, _cache(settings, description, folder.resolve()), settings.reasons)


def prompted_splitter(
    task: Task, site: ExtractionSettings, llm: LanguageSettings, chunk_tokens: int | None, clean_posts: bool = False
) -> Splitter:
    cascade = task.unit == "sentence" if llm.cascade is None else llm.cascade
    candidates = task.guideline().candidates if cascade else ""
    chunking = Chunking.of_size(chunk_tokens or _CHUNK_TOKENS, candidates, clean_posts)
    return Splitter(RuleModel.of_task(task, site).extractor, chunking)
