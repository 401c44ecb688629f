"""Choosing a screener from a command's options, and saying what was chosen."""

from pathlib import Path

from smartai.config import Settings
from smartai.errors import InputError
from smartai.progress import log
from smartai.schema import SYNTHETIC_NOTICE
from smartai.screening import Screener


def chosen_screener(settings: Settings, model: Path | None, task: str | None, keywords: bool = False) -> Screener:
    """`task` is the option as given, which must agree with a model's own."""
    if model is None:
        screener = Screener.from_rules(settings.task, settings, keywords)
        log.warning(
            f"No model was named, so the {settings.task} rules are used. Their scores are points, not probabilities."
        )
        return screener
    if keywords:
        raise InputError("--keywords is a baseline in place of a model. Drop it, or --model.")
    screener = Screener.load(model, settings)
    if task not in (None, screener.task.name):
        raise InputError(f"{model}: was trained for the task {screener.task.name}, not {task}. Drop --task.")
    if screener.synthetic:
        log.warning(SYNTHETIC_NOTICE)
    if screener.score_type != "calibrated":
        kind = screener.score_type.replace("_", " ")
        log.warning(f"Scores are {kind}. Run `smartai calibrate` before reading them as risks.")
    return screener
