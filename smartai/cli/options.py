"""Options that several commands share, and the settings that they stand for."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from smartai.errors import InputError

if TYPE_CHECKING:
    from smartai.config import Settings

# An option with one of these names is the setting of that name, on every command.
_SETTINGS = ("notes", "encounters", "task", "weak_labels", "vocab", "window_hours", "timezone", "workers")

Config = Annotated[Path | None, typer.Option(metavar="FILE", help="Settings, or a recipe to lay over smartai.toml.")]
NotesArgument = Annotated[Path, typer.Argument(metavar="NOTES", help="The notes table.")]
Notes = Annotated[Path | None, typer.Option(metavar="FILE", help="The notes table.")]
Encounters = Annotated[Path | None, typer.Option(metavar="FILE", help="The encounters table.")]
Model = Annotated[Path | None, typer.Option(metavar="RUN", help="A run's folder. Default: the newest.")]
OutFolder = Annotated[Path | None, typer.Option(metavar="DIR", help="Where to write. Default: in the run.")]
OutTable = Annotated[Path, typer.Option(metavar="FILE", help="Where to write: .csv, .parquet or .jsonl.")]
Task = Annotated[str | None, typer.Option(help="misuse (the default), drugs, oud, stigma or risk.")]
Labels = Annotated[str | None, typer.Option(metavar="A,B", help="Label columns. Default: the task's.")]
WeakLabels = Annotated[str | None, typer.Option(metavar="icd", help="Derive labels from ICD codes.")]
Vocab = Annotated[Path | None, typer.Option(metavar="DIR", help="A vocabulary from `vocab build`.")]
Workers = Annotated[int | None, typer.Option(help="Threads. Default: one for each core.")]
WindowHours = Annotated[float | None, typer.Option(help="Count notes filed up to this long after admission.")]
Timezone = Annotated[str | None, typer.Option(help="The zone of times without an offset, such as America/Chicago.")]
ValidateFrom = Annotated[str | None, typer.Option(metavar="DATE", help="Validate on admissions from this date.")]
Seed = Annotated[int | None, typer.Option(min=0, help="The same seed gives the same result.")]
Scores = Annotated[Path | None, typer.Option(metavar="FILE", help="Any model's scores, in columns <label>_score.")]
Threshold = Annotated[float | None, typer.Option(help="With --scores, flag at or above this.")]
Mitigate = Annotated[str | None, typer.Option(metavar="recalibrate|thresholds", help="Treat subgroups separately.")]
MitigateBy = Annotated[str | None, typer.Option(metavar="COLUMN", help="Default: race_ethnicity.")]
Keywords = Annotated[bool, typer.Option("--keywords", help="For stigma: the paper's keyword baseline.")]
Replay = Annotated[bool, typer.Option(help="Replay timed notes as a live service would see them.")]

Arch = Annotated[
    str | None,
    typer.Option(
        help=(
            "cnn (the default), logreg, bow, dan, transformer; svm, knn, forest, tree, naive-bayes, adaboost, "
            "xgboost; bilstm, char-lstm, encoder, setfit, llm, prompt."
        )
    ),
]
Features = Annotated[str | None, typer.Option(help="cuis (the default), words, cuis+words or rules.")]
Aux = Annotated[str | None, typer.Option(metavar="icd", help="Also learn groups of ICD codes.")]
Init = Annotated[Path | None, typer.Option(metavar="RUN", help="Fine-tune this model.")]
Epochs = Annotated[int | None, typer.Option(help="At most this many.")]
Devices = Annotated[int | None, typer.Option(help="GPUs, or processes without one. Default: every GPU.")]
Prompt = Annotated[
    str | None,
    typer.Option(help="zero-shot, few-shot, guideline or retrieval. Default: guideline, or for LoRA zero-shot."),
]
Cascade = Annotated[bool | None, typer.Option(help="Ask only about candidate sentences. Default: for drugs.")]
LlmModel = Annotated[str | None, typer.Option(metavar="NAME", help="Which of a server's models.")]
AllowHost = Annotated[str | None, typer.Option(metavar="HOST", help="Consent to send note text to this host.")]
ModelOrRules = Annotated[Path | None, typer.Option(metavar="RUN", help="A run or its bundle. Default: the rules.")]
Port = Annotated[int | None, typer.Option(help="For HTTP. Default: 8000.")]
MllpPort = Annotated[int | None, typer.Option(help="For HL7. Default: 2575.")]
Store = Annotated[
    str | None, typer.Option(metavar="URL", help="A SQLite file or a PostgreSQL URL. Default: smartai.db.")
]
OutRun = Annotated[Path | None, typer.Option(metavar="RUN", help="A new folder. Default: one under runs/.")]


def settings_of(given: dict[str, Any], **tables: Any) -> "Settings":
    """The settings under a command's options. `given` is its `locals()`, and `tables` are options of its own."""
    from smartai.config import load_settings

    shared = {name: given.get(name) for name in _SETTINGS}
    return load_settings(given["config"], **shared, labels=listed(given.get("labels")), **tables)


def listed(text: str | None) -> list[str] | None:
    return None if text is None else [item.strip() for item in text.split(",") if item.strip()]


def paired(items: list[str] | None, option: str) -> dict[str, str]:
    """`name=value` options as a dict."""
    if any("=" not in item for item in items or ()):
        raise InputError(f"{option} takes NAME=VALUE.")
    return {name.strip(): value.strip() for name, _, value in (item.partition("=") for item in items or ())}
