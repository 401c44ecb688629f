"""Find patients who need help with substance use, from the notes a hospital already writes.

Every command is a function here, or a method of `Run`. Start with `screen` or `train`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from smartai.api.checking import check
    from smartai.api.comparing import compare
    from smartai.api.evaluating import bias_report, evaluate
    from smartai.api.extracting import extract
    from smartai.api.linting import lint
    from smartai.api.project import demo, synth
    from smartai.api.reviewing import kappa, sample
    from smartai.api.run import Run
    from smartai.api.screening import screen
    from smartai.api.serving import serve, store_add_user, store_export, store_remove_user
    from smartai.api.settings_file import init
    from smartai.api.training import train, tune
    from smartai.api.vocabulary import vocab_build, vocab_suggest
    from smartai.concept_extraction.extractor import Extractor
    from smartai.config import Settings, load_settings
    from smartai.errors import InputError
    from smartai.screening import Screener

__all__ = [
    "Extractor",
    "InputError",
    "Run",
    "Screener",
    "Settings",
    "bias_report",
    "check",
    "compare",
    "demo",
    "evaluate",
    "extract",
    "init",
    "kappa",
    "lint",
    "load_settings",
    "sample",
    "screen",
    "serve",
    "store_add_user",
    "store_export",
    "store_remove_user",
    "synth",
    "train",
    "tune",
    "vocab_build",
    "vocab_suggest",
]

_NAMES_BY_MODULE = {
    "api.checking": ["check"],
    "api.comparing": ["compare"],
    "api.evaluating": ["bias_report", "evaluate"],
    "api.extracting": ["extract"],
    "api.linting": ["lint"],
    "api.project": ["demo", "synth"],
    "api.reviewing": ["kappa", "sample"],
    "api.run": ["Run"],
    "api.screening": ["screen"],
    "api.serving": ["serve", "store_add_user", "store_export", "store_remove_user"],
    "api.settings_file": ["init"],
    "api.training": ["train", "tune"],
    "api.vocabulary": ["vocab_build", "vocab_suggest"],
    "concept_extraction.extractor": ["Extractor"],
    "config": ["Settings", "load_settings"],
    "errors": ["InputError"],
    "screening": ["Screener"],
}


def __getattr__(name: str) -> object:
    # Each is imported on first use, so that `smartai --help` starts at once.
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"smartai.{module}"), name)
    raise AttributeError(f"module 'smartai' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
