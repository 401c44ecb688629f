"""Choosing a screener from a command's options, and saying what was chosen."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from smartai.bundle import Bundle
from smartai.config import Settings
from smartai.errors import InputError
from smartai.schema import SYNTHETIC_NOTICE
from smartai.screening import Screener
from smartai.support.progress import log
from smartai.tasks import task_named


@contextmanager
def resumable_answers(settings: Settings, out: Path) -> Iterator[Settings]:
    """Keep a language model's answers beside `out` until the job ends well. A cache that the user named stays."""
    path = out.with_name(f".{out.name}.answers")
    yield settings.model_copy(update={"llm": settings.llm.model_copy(update={"cache": settings.llm.cache or path})})
    path.unlink(missing_ok=True)


def say_what_scores(settings: Settings, model: Path | None, task: str | None) -> Bundle | None:
    """`task` is the option as given, which must agree with a model's own."""
    if model is None:
        name = task_named(settings.task).name
        log.warning(f"No model was named, so the {name} rules are used. Their scores are points, not probabilities.")
        return None
    bundle = Bundle(model)
    if task not in (None, bundle.card.task):
        raise InputError(f"{model}: was trained for the task {bundle.card.task}, not {task}. Drop --task.")
    return bundle


def chosen_screener(
    settings: Settings, model: Path | None, task: str | None, keywords: bool = False, llm: str | None = None
) -> Screener:
    if sum(map(bool, (model, keywords, llm))) > 1:
        raise InputError("--model, --llm and --keywords are alternatives. Give one.")
    if llm:
        log.warning("A prompted model's scores are uncalibrated. `train --arch prompt` makes a run to calibrate.")
        return Screener.from_llm(llm, settings.task, settings)
    if (bundle := say_what_scores(settings, model, task)) is None:
        return Screener.from_rules(settings.task, settings, keywords)
    screener = Screener.load(bundle, settings)
    if screener.synthetic:
        log.warning(SYNTHETIC_NOTICE)
    if screener.score_type != "calibrated":
        kind = screener.score_type.replace("_", " ")
        log.warning(f"Scores are {kind}. Run `smartai calibrate` before reading them as risks.")
    return screener
