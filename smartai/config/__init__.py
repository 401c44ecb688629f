"""Settings: `smartai.toml`, a recipe laid over it, and options over both.

`Settings` holds them all, and only the API's entry points take it. They hand each part of the program the small record
that it needs. The docstring under each field is its entry in `docs/settings.md`.
"""

from smartai.config.loading import CONFIG_NAME, load_settings, with_changes, with_options
from smartai.config.notes import ExtractionSettings, ReadingSettings, VocabSettings
from smartai.config.service import ServiceSettings, is_loopback
from smartai.config.settings import Settings
from smartai.config.training import (
    LanguageSettings,
    NetworkSettings,
    Range,
    TokenSettings,
    TrainSettings,
    TuneSettings,
)
from smartai.config.validation import CalibrationSettings, FairnessSettings, ThresholdPolicy, ValidationSettings

__all__ = [
    "CONFIG_NAME",
    "CalibrationSettings",
    "ExtractionSettings",
    "FairnessSettings",
    "LanguageSettings",
    "NetworkSettings",
    "Range",
    "ReadingSettings",
    "ServiceSettings",
    "Settings",
    "ThresholdPolicy",
    "TokenSettings",
    "TrainSettings",
    "TuneSettings",
    "ValidationSettings",
    "VocabSettings",
    "is_loopback",
    "load_settings",
    "with_changes",
    "with_options",
]
