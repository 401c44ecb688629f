"""Options that commands in several modules share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import smartai

if TYPE_CHECKING:
    from smartai.api.options import SiteOptions

Config = Annotated[Path | None, typer.Option(metavar="FILE", help="Settings, or a recipe to lay over smartai.toml.")]
NotesArgument = Annotated[Path, typer.Argument(metavar="NOTES", help="The notes table.")]
Notes = Annotated[Path | None, typer.Option(metavar="FILE", help="The notes table.")]
Encounters = Annotated[Path | None, typer.Option(metavar="FILE", help="The encounters table.")]
ModelOrRules = Annotated[Path | None, typer.Option(metavar="RUN", help="A run or its bundle. Default: the rules.")]
OutTable = Annotated[Path, typer.Option(metavar="FILE", help="Where to write: .csv, .parquet or .jsonl.")]
Task = Annotated[str | None, typer.Option(help="One of the tasks below. Default: misuse.")]
Labels = Annotated[str | None, typer.Option(metavar="A,B", help="Label columns. Default: the task's.")]
WeakLabels = Annotated[str | None, typer.Option(metavar="icd", help="Derive labels from ICD codes.")]
Vocab = Annotated[Path | None, typer.Option(metavar="DIR", help="A vocabulary from `vocab build`.")]
Workers = Annotated[int | None, typer.Option(help="Threads. Default: one for each core.")]
WindowHours = Annotated[float | None, typer.Option(help="Count notes filed up to this long after admission.")]
Timezone = Annotated[str | None, typer.Option(help="The zone of times without an offset, such as America/Chicago.")]
ValidateFrom = Annotated[str | None, typer.Option(metavar="DATE", help="Validate on admissions from this date.")]
Seed = Annotated[int | None, typer.Option(min=0, help="The same seed gives the same result.")]

Prompt = Annotated[
    str | None,
    typer.Option(help="zero-shot, few-shot, guideline or retrieval. Default: guideline, or for LoRA zero-shot."),
]
Cascade = Annotated[bool | None, typer.Option(help="Ask only about candidate sentences. Default: for drugs.")]
LlmModel = Annotated[str | None, typer.Option(metavar="NAME", help="Which of a server's models.")]
AllowHost = Annotated[str | None, typer.Option(metavar="HOST", help="Consent to send note text to this host.")]

Port = Annotated[int | None, typer.Option(help="For HTTP. Default: 8000.")]
MllpPort = Annotated[int | None, typer.Option(help="For HL7. Default: 2575.")]


def site(config: Path | None, timezone: str | None = None, workers: int | None = None) -> "SiteOptions":
    """The keywords that every function takes. Unlike the API, a command reads this folder's `smartai.toml`."""
    return {"settings": smartai.load_settings(config), "timezone": timezone, "workers": workers}
