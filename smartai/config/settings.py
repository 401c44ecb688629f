"""Everything that `smartai.toml` can hold."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from smartai.config.fields import Count, Location, Positive, part_of
from smartai.config.notes import ExtractionSettings, ReadingSettings, VocabSettings
from smartai.config.service import ServiceSettings
from smartai.config.training import LanguageSettings, TrainSettings, TuneSettings
from smartai.config.validation import ValidationSettings

DEFAULT_TASK = "misuse"


class Settings(ValidationSettings, ExtractionSettings, ReadingSettings):
    """Everything that `smartai.toml` can hold. A table is given as a dict: `Settings(train={"epochs": 5})`."""

    notes: Location | None = None
    """The project's notes: a file, a folder or a pattern."""
    encounters: Location | None = None
    """The encounters table that goes with those notes. It is not used with any others."""
    task: str = DEFAULT_TASK
    """What to screen for."""
    labels: list[str] = []
    """The label columns to use. Empty is the task's own."""
    window_hours: Positive | None = None
    """Count only the notes filed up to this long after admission. Unset, it is the task's own window, if any."""
    chunk_tokens: Annotated[int, Field(ge=10)] | None = None
    """How many tokens a passage has. Unset, it is 200, or 1,000 for a language model."""
    workers: Count | None = None
    """How many threads read notes. Unset, there is one for each core."""
    runs: Location = Path("runs")
    """The folder in which new runs are made, and the newest is looked for."""
    train: TrainSettings = TrainSettings()
    tune: TuneSettings = TuneSettings()
    llm: LanguageSettings = LanguageSettings()
    umls: VocabSettings = VocabSettings()
    service: ServiceSettings = ServiceSettings()

    @property
    def reading(self) -> ReadingSettings:
        return part_of(self, ReadingSettings)

    @property
    def extraction(self) -> ExtractionSettings:
        return part_of(self, ExtractionSettings)

    @property
    def validation(self) -> ValidationSettings:
        return part_of(self, ValidationSettings)
