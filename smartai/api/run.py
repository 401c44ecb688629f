"""A trained model, and all that can be done with it.

The methods import pages and figures when they run, so that training and screening start without them.
"""

from collections.abc import Callable, Mapping
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, Unpack

import pandas as pd

from smartai.api.options import Names, PathLike, SiteOptions, as_list, require_count, resolve, tables_of
from smartai.api.policies import Thresholds, policy_settings
from smartai.api.results import Evaluation, Report
from smartai.api.screening import screen, with_settings_of
from smartai.cohort.given import Notes, Table, Tables
from smartai.config import Settings
from smartai.errors import InputError
from smartai.screening import LIME_NEEDS_TOKENS, Screener
from smartai.validation.overlap import SPLIT
from smartai.validation.run_notes import RunNotes
from smartai.validation.run_scores import raw_on_new_tables, raw_on_own_cohort, under_calibration
from smartai.validation.runs import FEATURE_WEIGHTS, RunFolder, newest_run
from smartai.validation.scored import Scored

if TYPE_CHECKING:
    from smartai.api.assessing import Assessed
    from smartai.api.explaining import Explanation

EXPLAINED_BY_DEFAULT = 200


def fairness_settings(
    by: Names | None, reference: Mapping[str, str] | None, mitigate: str | None, mitigate_by: str | None
) -> dict[str, object]:
    # Groups are read as text, whatever type their column had.
    groups = {column: str(group) for column, group in (reference or {}).items()}
    return {"by": as_list(by) or None, "reference": groups or None, "mitigate": mitigate, "mitigate_by": mitigate_by}


class Run:
    """A trained model with its held-out scores, as `train` returns it and its folder keeps it.

    The methods that take `notes` and `encounters` use the run's own validation cohort if you give neither. They write
    no page until you give `out` or call `save`. A run can be given wherever the path of one can.
    """

    def __init__(self, files: RunFolder, settings: Settings, tables: Tables | None = None) -> None:
        self.files = files
        self.settings = settings
        # The DataFrames that it was trained on, which its folder does not keep.
        self._tables = tables

    @classmethod
    def load(cls, path: "PathLike | Run | None" = None, **site: Unpack[SiteOptions]) -> Self:
        """Open a run or its bundle, by default the newest under `runs/`. Its methods use the settings given here."""
        if isinstance(path, Run):
            return cls(path.files, path._resolve(site), path._tables)
        settings = resolve(site)
        return cls(RunFolder(newest_run(settings.runs) if path is None else path), settings)

    @property
    def folder(self) -> Path:
        """Where the run is."""
        return self.files.folder

    @property
    def labels(self) -> list[str]:
        """What it scores."""
        return self.files.card.labels

    @property
    def predictions(self) -> pd.DataFrame:
        """Every encounter's `split`, its labels and, unless the model learnt from it, its uncalibrated scores.

        The folder keeps ids as text, so they have your own type only in the `Run` that `train` returned.
        """
        names = {"encounter_id": "encounter_id", SPLIT: "split"}
        for label in self.labels:
            names |= {f"_truth_{label}": label, f"_raw_{label}": f"{label}_score"}
        table = self.files.predictions.frame[list(names)].rename(columns=names)
        return self._tables.with_given_ids_and_index(table) if self._tables else table

    @property
    def feature_weights(self) -> pd.DataFrame | None:
        """For a linear or tree model, each label's features from the highest weight down."""
        path = self.folder / FEATURE_WEIGHTS
        return pd.read_csv(path, keep_default_na=False, dtype={"label": str, "feature": str}) if path.exists() else None

    @property
    def trials(self) -> pd.DataFrame:
        """From `tune`, each trial's settings, and its macro AUPRC on the selection split as `value`."""
        return pd.DataFrame(self.files.card.training.trials)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __reduce__(self) -> tuple[Callable[[], Self], tuple[()]]:
        """A pickle names the folder, and holds no notes."""
        return partial(type(self).load, self.files.location.absolute, settings=self.settings), ()

    def __repr__(self) -> str:
        return f"<Run {self.folder}, for {', '.join(self.labels)}. {self.files.bundle.description}>"

    def _repr_html_(self) -> str:
        from smartai.reports.model_card import model_card_page

        return model_card_page(self.files.name, self.files.bundle).embedded()

    def _resolve(self, site: SiteOptions, **changes: object) -> Settings:
        return resolve(with_settings_of(self, site), **changes)

    def notes_to_judge(self, settings: Settings, notes: Notes | None, encounters: Table | None) -> RunNotes:
        are_new = notes is not None or encounters is not None

        def find_tables() -> Tables:
            if are_new:
                return tables_of(settings, notes, encounters)
            return self._tables or self.files.own_tables(settings.database)

        return RunNotes(
            run=self.files,
            are_new=are_new,
            find_tables=find_tables,
            open_screener=lambda: Screener.load(self.files.bundle, settings),
        )

    def raw_scores(self, settings: Settings, notes: RunNotes) -> Scored:
        if notes.are_new:
            return raw_on_new_tables(notes, settings.validation, by_date=settings.train.validate_from is not None)
        return raw_on_own_cohort(self.files, settings.validation)

    def _assessed(self, settings: Settings, notes: Notes | None, encounters: Table | None) -> "Assessed":
        from smartai.api.assessing import Assessed

        behind = self.notes_to_judge(settings, notes, encounters)
        return Assessed(under_calibration(self.raw_scores(settings, behind), self.files), behind, settings.extraction)

    def calibrate(
        self,
        notes: Notes | None = None,
        encounters: Table | None = None,
        *,
        method: str | None = None,
        threshold: Thresholds | None = None,
        mitigate: str | None = None,
        mitigate_by: str | None = None,
        replay: bool = True,
        weak_labels: str | None = None,
        out: PathLike | None = None,
        **site: Unpack[SiteOptions],
    ) -> Evaluation:
        """Fit the calibration and thresholds, and store them in the run. The figures returned are cross-fitted.

        `method` is `isotonic` or `logistic`. `threshold` is a policy such as `"f1"`, `"sensitivity=0.9"` or `0.2`, or
        a dict of them by label. `mitigate` gives each group of `mitigate_by` its own calibrator (`recalibrate`) or
        threshold (`thresholds`). With `replay`, thresholds suit a live service, which scores unfinished charts too.
        """
        from smartai.api.assessing import calibration_of

        settings = self._resolve(
            site,
            weak_labels=weak_labels,
            calibration={"method": method, **policy_settings(threshold)},
            fairness={"mitigate": mitigate, "mitigate_by": mitigate_by},
        )
        behind = self.notes_to_judge(settings, notes, encounters)
        raw = self.raw_scores(settings, behind)
        # The score of a model of passages only rises as notes arrive, so a replay would change no threshold.
        if replay and self.files.bundle.method.reads == "tokens":
            raw = behind.with_replay(raw)
        # Only the option changes a model. The setting asks reports to try mitigation out.
        result = calibration_of(raw, behind, settings.fairness.mitigate if mitigate else None)
        return result.saved_to(out)

    def evaluate(
        self,
        notes: Notes | None = None,
        encounters: Table | None = None,
        *,
        validate_from: date | str | None = None,
        replay: bool = True,
        weak_labels: str | None = None,
        out: PathLike | None = None,
        **site: Unpack[SiteOptions],
    ) -> Evaluation:
        """Measure discrimination, rates at the threshold and calibration, with intervals.

        Encounters that fitted the model are left out. `validate_from` keeps only the admissions from that date.
        `replay` adds the figures of a live service, where the notes are timed.
        """
        from smartai.api.assessing import evaluation_of

        settings = self._resolve(site, weak_labels=weak_labels, train={"validate_from": validate_from})
        cohort = self._assessed(settings, notes, encounters)
        if replay:
            cohort = cohort.replayed()
        if validate_from and settings.train.validate_from:
            cohort = cohort.admitted_from(settings.train.validate_from, settings.reading)
        return evaluation_of(cohort).saved_to(out)

    def bias_report(
        self,
        notes: Notes | None = None,
        encounters: Table | None = None,
        *,
        by: Names | None = None,
        reference: Mapping[str, str] | None = None,
        mitigate: str | None = None,
        mitigate_by: str | None = None,
        weak_labels: str | None = None,
        out: PathLike | None = None,
        **site: Unpack[SiteOptions],
    ) -> Evaluation:
        """Compare error rates by age, sex, and race and ethnicity, and by any columns in `by`.

        `reference` names, for a column, the group that the others are compared with. `mitigate` shows what
        `calibrate` would do with that option, and changes nothing.
        """
        from smartai.api.assessing import bias_report_of

        fairness = fairness_settings(by, reference, mitigate, mitigate_by)
        settings = self._resolve(site, weak_labels=weak_labels, fairness=fairness)
        return bias_report_of(self._assessed(settings, notes, encounters)).saved_to(out)

    def explain(
        self,
        notes: Notes | None = None,
        encounters: Table | None = None,
        *,
        encounter: str | int | None = None,
        n: int | None = None,
        samples: int = 5000,
        seed: int | None = None,
        out: PathLike | None = None,
        **site: Unpack[SiteOptions],
    ) -> "Explanation":
        """Show by LIME which concepts move the scores: of one `encounter`, or over a sample of `n`, by default 200.

        `samples` is how many masks are drawn for each encounter. It needs a model over concepts or words.
        """
        from smartai.api.explaining import explain_encounter, explain_sample

        if encounter is not None and n is not None:
            raise InputError("Give --encounter or --n, not both.")
        if n is not None:
            require_count(n, "--n", least=2)
        if samples not in range(100, 100_001):
            raise InputError("--samples must be a whole number from 100 to 100,000.")
        if self.files.bundle.method.reads != "tokens":
            raise InputError(LIME_NEEDS_TOKENS)
        behind = self.notes_to_judge(self._resolve(site), notes, encounters)
        if encounter is None:
            return explain_sample(behind, n or EXPLAINED_BY_DEFAULT, samples, seed or 0).saved_to(out)
        return explain_encounter(behind, encounter, samples, seed or 0).saved_to(out)

    def report(
        self,
        notes: Notes | None = None,
        encounters: Table | None = None,
        *,
        explain: int = EXPLAINED_BY_DEFAULT,
        replay: bool = True,
        weak_labels: str | None = None,
        out: PathLike | None = None,
        **site: Unpack[SiteOptions],
    ) -> Report:
        """Make one validation report and model card, which is self-contained and safe to pass around.

        `explain` is how many encounters LIME is run on, and 0 leaves it out.
        """
        from smartai.api.assessing import report_of

        require_count(explain, "--explain", least=0)
        cohort = self._assessed(self._resolve(site, weak_labels=weak_labels), notes, encounters)
        return report_of(cohort.replayed() if replay else cohort, explain).saved_to(out)

    def screen(
        self,
        notes: Notes,
        encounters: Table | None = None,
        *,
        out: PathLike | None = None,
        evidence: PathLike | None = None,
        errors: PathLike | None = None,
        surveillance: PathLike | None = None,
        format: Literal["scores", "original"] = "scores",
        **site: Unpack[SiteOptions],
    ) -> pd.DataFrame:
        """The scores table, as `smartai.screen` gives it. The model is loaded once, however often this is called."""
        return screen(
            notes,
            encounters,
            model=self.files.bundle,
            out=out,
            evidence=evidence,
            errors=errors,
            surveillance=surveillance,
            format=format,
            settings=self._resolve(site),
        )

    def evidence(self, notes: Notes, encounters: Table | None = None, **site: Unpack[SiteOptions]) -> pd.DataFrame:
        """The evidence table: the words behind each flag."""
        behind = self.notes_to_judge(self._resolve(site), notes, encounters)
        return behind.screener.evidence(behind.tables.notes, behind.tables.encounters)
