"""`screen`: choosing what scores, and writing what was asked for."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol, Unpack, runtime_checkable

import pandas as pd

from smartai.api.options import (
    Names,
    PathLike,
    SiteOptions,
    listed,
    optional_path,
    resolve,
    resumable_answers,
    tables_of,
)
from smartai.bundle import Bundle
from smartai.cohort.given import Notes, Table, Tables
from smartai.config import Settings
from smartai.errors import InputError, quoted
from smartai.reports.layouts import original_columns, require_original_labels
from smartai.schema import SYNTHETIC_NOTICE
from smartai.screening import Screener
from smartai.support.digests import value_digest
from smartai.support.files import require_distinct
from smartai.support.journal import journal_for
from smartai.support.progress import log
from smartai.support.table_files import check_table_path, table_writer, write_table
from smartai.tasks import task_named

# A `Run`, or the path of a run or its bundle.
Model = os.PathLike[str] | str | Bundle


@runtime_checkable
class _HasSettings(Protocol):
    """A `Run`, whose module imports this one."""

    settings: Settings


def with_settings_of(model: Model | None, site: SiteOptions) -> SiteOptions:
    """A `Run` brings the settings that it was trained or loaded with, unless the caller gives others."""
    if isinstance(model, _HasSettings) and site.get("settings") is None:
        return {**site, "settings": model.settings}
    return site


def named_bundle(settings: Settings, model: Model | None, task: str | None) -> Bundle | None:
    """None means the rules, and says so. `task` is the option as given, which must agree with a model's own."""
    if model is None:
        name = task_named(settings.task).name
        log.warning(f"No model was named, so the {name} rules are used. Their scores are points, not probabilities.")
        return None
    bundle = model if isinstance(model, Bundle) else Bundle(model)
    if task not in (None, bundle.card.task):
        raise InputError(
            f"{bundle.folder}: was trained for the task {bundle.card.task}, not {quoted(task)}. Drop --task."
        )
    return bundle


def model_or_rules(settings: Settings, model: Model | None, task: str | None, keywords: bool = False) -> Screener:
    bundle = named_bundle(settings, model, task)
    if bundle is None:
        return Screener.from_rules(settings.task, settings, keywords)
    screener = Screener.load(bundle, settings)
    if screener.synthetic:
        log.warning(SYNTHETIC_NOTICE)
    if screener.score_type != "calibrated":
        kind = screener.score_type.replace("_", " ")
        log.warning(f"Scores are {kind}. Run `smartai calibrate` before reading them as risks.")
    return screener


@dataclass(frozen=True)
class _Outputs:
    scores: Path | None
    evidence: Path | None
    errors: Path | None
    surveillance: Path | None
    original_format: bool

    def check(self, tables: Tables) -> None:
        for path in (self.scores, self.evidence, self.errors):
            if path is not None:
                check_table_path(path, *tables.files)
        require_distinct(self.scores, self.evidence, self.errors)


def _screened(screener: Screener, tables: Tables, outputs: _Outputs, weak_labels: bool, reasons: bool) -> pd.DataFrame:
    """All that can be refused is read before any note is scored."""
    if outputs.original_format:
        require_original_labels(screener)
    cohort = screener.read(tables.notes, tables.encounters, screener.labels if outputs.errors else ())
    if outputs.errors:
        from smartai.reports.errors import error_listing
        from smartai.validation.scored import known_truth

        truth = known_truth(cohort.encounters, screener.labels, weak_labels)
    if outputs.surveillance:
        from smartai.reports.surveillance import write_surveillance

        months = cohort.months(tables.reading)

    with ExitStack() as stack:
        journal = None
        if outputs.scores:
            job = value_digest([screener.fingerprint, bool(outputs.evidence), reasons])
            journal = stack.enter_context(journal_for(job, outputs.scores, outputs.evidence))
        on_evidence = stack.enter_context(table_writer(outputs.evidence)) if outputs.evidence else None
        scores = screener.table(cohort.encounters, screener.score(cohort, on_evidence, journal))
        if outputs.errors:
            write_table(outputs.errors, [error_listing(screener, cohort, scores, truth)])
        if outputs.scores:
            write_table(outputs.scores, [original_columns(scores) if outputs.original_format else scores])
    if outputs.surveillance:
        write_surveillance(outputs.surveillance, scores, screener.labels, months, screener.description)
    if outputs.scores:
        flagged = ", ".join(f"{label} {scores[f'{label}_flag'].sum():,}" for label in screener.labels)
        log.info(f"Wrote {len(scores):,} encounters to {outputs.scores}. Flagged: {flagged}.")
    scores = tables.with_given_ids_and_index(scores)
    return original_columns(scores) if outputs.original_format else scores


def screen(
    notes: Notes,
    encounters: Table | None = None,
    *,
    task: str | None = None,
    model: Model | None = None,
    keywords: bool = False,
    llm: str | None = None,
    labels: Names | None = None,
    prompt: str | None = None,
    cascade: bool | None = None,
    llm_model: str | None = None,
    allow_host: str | None = None,
    reasons: bool = False,
    window_hours: float | None = None,
    out: PathLike | None = None,
    evidence: PathLike | None = None,
    errors: PathLike | None = None,
    surveillance: PathLike | None = None,
    format: Literal["scores", "original"] = "scores",
    **site: Unpack[SiteOptions],
) -> pd.DataFrame:
    """The scores table, with a row for every encounter: by the task's rules, a trained `model`, or an `llm`.

    `keywords` takes the task's keyword baseline in place of its rules. The options from `labels` to `reasons` are for
    a language model. `out`, `evidence` and `errors` name files for the scores, the words behind each flag, and the
    flags that disagree with labels; with `out`, a killed job resumes. `surveillance` names a folder for counts by
    month. `format="original"` gives the original SMART-AI's columns.
    """
    if [model is not None, llm is not None, keywords].count(True) > 1:
        raise InputError("--model, --llm and --keywords are alternatives. Give one.")
    if llm is None and any(option is not None for option in (labels, prompt, cascade, llm_model)):
        raise InputError("--labels, --prompt, --cascade and --llm-model go with --llm.")
    if reasons and evidence is None and errors is None:
        raise InputError("--reasons are written with --evidence or --errors. Add one.")
    if format not in ("scores", "original"):
        raise InputError("--format is scores or original.")
    language = {"prompt": prompt, "cascade": cascade, "model": llm_model, "allow_host": allow_host}
    if reasons:
        language["reasons"] = True
    site = with_settings_of(model, site)
    settings = resolve(site, task=task, labels=listed(labels), window_hours=window_hours, llm=language)
    tables = tables_of(settings, notes, encounters)
    outputs = _Outputs(
        scores=optional_path(out),
        evidence=optional_path(evidence),
        errors=optional_path(errors),
        surveillance=optional_path(surveillance),
        original_format=format == "original",
    )
    outputs.check(tables)
    with resumable_answers(settings, outputs.scores) as settings:
        if llm is None:
            screener = model_or_rules(settings, model, task, keywords)
        else:
            log.warning("A prompted model's scores are uncalibrated. `train --arch prompt` makes a run to calibrate.")
            screener = Screener.from_llm(llm, settings.task, settings)
        return _screened(screener.for_tables(tables), tables, outputs, settings.weak_labels is not None, reasons)
