"""Find patients who need help with substance use, from the notes a hospital already writes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from smartai.concept_extraction.extractor import Extractor
    from smartai.config import Settings
    from smartai.errors import InputError
    from smartai.screening import Screener

__all__ = ["Extractor", "InputError", "Screener", "Settings"]

_HOMES = {
    "Extractor": "smartai.concept_extraction.extractor",
    "InputError": "smartai.errors",
    "Screener": "smartai.screening",
    "Settings": "smartai.config",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `smartai --help` starts at once.
    if name not in _HOMES:
        raise AttributeError(f"module 'smartai' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
