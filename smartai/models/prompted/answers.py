"""Passages judged by a language model, with answers kept so that a killed job resumes."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from smartai.config import LanguageSettings, Settings
from smartai.config.training import Prompting
from smartai.errors import InputError
from smartai.models.passages.model import Judgement, TextModel
from smartai.models.passages.splitter import Splitter
from smartai.models.prompted.prompts import Prompter, guideline_of
from smartai.models.prompted.server import Server
from smartai.models.rules.model import RuleModel
from smartai.support.digests import value_digest
from smartai.support.progress import log
from smartai.tasks import Task

if TYPE_CHECKING:
    from smartai.models.prompted.local import LocalModel

_REASON_TOKENS = 60
_CHUNK_TOKENS = 1000


def is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def open_model(name: str, settings: LanguageSettings) -> "LocalModel | Server":
    if is_url(name):
        return Server(name, settings)
    from smartai.models.prompted.local import LocalModel

    return LocalModel(name)


@dataclass(frozen=True)
class Prompted:
    """`identity` tells this model's cached answers from another's."""

    model: "LocalModel | Server"
    prompter: Prompter
    settings: LanguageSettings
    identity: str

    def judge(self, texts: list[str], evidence: bool = False) -> Judgement:
        distinct, labels = list(dict.fromkeys(texts)), len(self.prompter.questions)
        step, found = max(1, self.model.at_once // labels), {}
        if self.settings.cache:
            self.settings.cache.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.settings.cache or ":memory:")) as cache:
            cache.execute("create table if not exists answers (key text primary key, log_odds blob)")
            keys = {text: value_digest([self.identity, text]) for text in distinct}
            for text in distinct:
                for (stored,) in cache.execute("select log_odds from answers where key = ?", [keys[text]]):
                    found[text] = np.frombuffer(stored)
            unasked = [text for text in distinct if text not in found]
            for some in (unasked[start : start + step] for start in range(0, len(unasked), step)):
                answers = self.model.answers([turns for text in some for turns in self.prompter.conversations(text)])
                found |= dict(zip(some, answers.reshape(-1, labels), strict=True))
                with cache:
                    rows = [(keys[text], found[text].tobytes()) for text in some if not np.isnan(found[text]).any()]
                    cache.executemany("insert or replace into answers values (?, ?)", rows)
        logits = np.array([found[text] for text in texts]).reshape(-1, labels)
        if unread := int(np.isnan(logits).any(axis=1).sum()):
            log.warning(f"{unread:,} passages got no readable answer. If they are too long, lower chunk_tokens.")
        return Judgement(logits)

    def reasons(self, texts: list[str], labels: list[str]) -> list[str]:
        if not (self.settings.reasons and texts):
            return [f"Asked: {self.prompter.questions[label]}" for label in labels]
        replies = self.model.replies(list(map(self.prompter.asking_why, texts, labels)), _REASON_TOKENS)
        return [f"The model says: {' '.join(reply.split())}" for reply in replies]

    def save(self, folder: Path) -> dict[str, Any]:
        facts = {"name": self.model.name, "fingerprint": self.model.fingerprint, "prompter": self.prompter.model_dump()}
        return facts | self.model.save(folder)

    @classmethod
    def load(cls, folder: Path, facts: dict[str, Any], settings: LanguageSettings) -> "Prompted":
        name = settings.location or facts["name"]
        if is_url(name) != is_url(facts["name"]):
            raise InputError(f"{name}: cannot stand in for {facts['name']}, as only one of them is a server.")
        model = open_model(name, settings.model_copy(update={"model": facts["fingerprint"]}))
        if model.fingerprint != facts["fingerprint"]:
            raise InputError(
                f"{name}: has weights {model.fingerprint[:12]}, and the run used {facts['fingerprint'][:12]}. "
                "Set llm.location to a copy of those, or retrain."
            )
        model.restore(folder, facts)
        return cls(model, Prompter(**facts["prompter"]), settings, value_digest([facts, folder.resolve()]))


def prompted_model(name: str, task: Task, labels: list[str], settings: Settings, arch: str = "prompt") -> TextModel:
    """A model to be fine-tuned learns the guideline from its labels, so by default it is not shown it."""
    llm, default = settings.llm, dict[str, Prompting](prompt="guideline", llm="zero-shot")[arch]
    prompter = Prompter.of_task(task.name, labels, llm, default)
    cascade = task.unit == "sentence" if llm.cascade is None else llm.cascade
    candidates = guideline_of(task.name)["candidates"] if cascade else ""
    extractor = RuleModel.of_task(task, settings).extractor
    splitter = Splitter(extractor, *settings.chunks(_CHUNK_TOKENS), candidates, settings.train.clean_posts)
    model = open_model(name, llm)
    identity = value_digest([model.name, model.fingerprint, prompter.model_dump()])
    return TextModel(arch, labels, splitter, Prompted(model, prompter, llm, identity))
