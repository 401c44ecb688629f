"""Scoring by a task's rules. A score is a sum of points, not a probability."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from smartai.cohort.cohort import NoteBatch
from smartai.cohort.demographics import sex_groups
from smartai.concept_extraction.extractor import Extractor
from smartai.concept_extraction.phrases import Spans
from smartai.concept_extraction.reading import Reading
from smartai.concept_extraction.rules import read_rules, site_rules
from smartai.concept_extraction.tokens import span_texts
from smartai.concept_extraction.vocabulary import Vocabulary
from smartai.config import ExtractionSettings
from smartai.errors import InputError, suggestion
from smartai.models.evidence import evidence_table
from smartai.models.rules.findings import Finder
from smartai.models.rules.rule_files import Finding, Rule, Scoring, TaskFile
from smartai.models.rules.wording import suggested_wording
from smartai.schema import Array, Floats
from smartai.support.data_files import validated
from smartai.tasks import Task, all_tasks, task_named

_MICROSECONDS_A_DAY = 86_400e6


class Verdicts(NamedTuple):
    """For a batch: each encounter's scores and rules, and the spans behind the rules that fired.

    A span's `what` is its rule, and `finding` the words' own finding.
    """

    scores: Floats
    fired: Array
    spans: Spans
    finding: Array
    reading: Reading


def _position(name: str, known: Mapping[str, int], origin: str) -> int:
    if name not in known:
        raise InputError(f"{origin}: unknown name '{name}'. {suggestion(name, known)}")
    return known[name]


class RuleModel:
    """A later file's finding or rule replaces an earlier one of the same name."""

    def __init__(self, extractor: Extractor) -> None:
        self.extractor = extractor
        files = [validated(TaskFile, s, s["origin"]) for s in extractor.rules.sources if "task" in s]
        self.task = task_named(files[0].task)
        self.threshold = next(file.threshold for file in files[::-1] if file.threshold is not None)
        self.unclear_from = next((file.unclear_from for file in files[::-1] if file.unclear_from is not None), None)
        findings = {f.name: (f, f"{file.origin}, finding '{f.name}'") for file in files for f in file.finding}
        rules = {r.name: (r, f"{file.origin}, rule '{r.name}'") for file in files for r in file.rule}
        self._finder = Finder(extractor, list(findings.values()), [flag for file in files for flag in file.ignore])
        self._findings: list[Finding] = [finding for finding, _ in findings.values()]
        self._suggests = any(finding.suggestion for finding in self._findings)
        self.items: list[Scoring] = [*self._findings, *(rule for rule, _ in rules.values())]
        self._index = {name: number for number, name in enumerate(findings)}
        # For each finding and rule, the findings whose spans are its evidence.
        self._sources = np.eye(len(self.items), len(findings), dtype=bool)
        for number, (rule, origin) in enumerate(rules.values(), len(findings)):
            parts = [_position(name, self._index, origin) for name in (*rule.all, *rule.any, *rule.none)]
            if not rule.all and not rule.any:
                raise InputError(f"{origin}: needs `all` or `any`. Name the findings that it rests on.")
            self._sources[number] = self._sources[parts[: len(rule.all) + len(rule.any)]].any(axis=0)
            self._index[rule.name] = number
        labels = {label: number for number, label in enumerate(self.task.labels)}
        self._labelled = np.zeros((len(self.items), len(labels)), bool)
        for number, (item, origin) in enumerate([*findings.values(), *rules.values()]):
            self._labelled[number, [_position(label, labels, origin) for label in item.labels]] = True
        self._weights = self._labelled * np.array([item.weight for item in self.items])[:, None]

    @classmethod
    def of_task(cls, task: Task, site: ExtractionSettings, keywords: bool = False) -> Self:
        """The task's rules and the site's additions or, with `keywords`, the task's keyword search."""
        path = task.keywords_file if keywords else task.rules_file
        if path is None:
            having = ", ".join(name for name, other in all_tasks().items() if other.keywords_file)
            raise InputError(f"The task {task.name} has no keyword baseline. Add --task {having}.")
        own = {**read_rules(path), "origin": f"{task.name}/{path.name}"}
        return cls(Extractor(Vocabulary.builtin(site.lexicons), site_rules(site, own)))

    def _latest(self, batch: NoteBatch, reading: Reading, found: Spans, unit: Array, units: int) -> Floats:
        """For each unit and finding, when it was last filed, in days; NaN if it never was."""
        latest = np.full((units, len(self.items)), np.nan)
        filed = batch.notes["filed"].to_numpy()[reading.note_of(found.first)]
        np.fmax.at(
            latest, (unit, found.what), np.where(filed == np.iinfo(np.int64).min, np.inf, filed / _MICROSECONDS_A_DAY)
        )
        for number, finding in enumerate(self._findings):
            if finding.distinct > 1 and (rows := found.what == number).any():
                mention = np.minimum(
                    np.searchsorted(reading.mentions.first, found.first[rows]), len(reading.entries) - 1
                )
                pairs = np.unique(np.column_stack([unit[rows], reading.entries[mention]]), axis=0)
                latest[np.bincount(pairs[:, 0], minlength=units) < finding.distinct, number] = np.nan
        return latest

    def _combine(self, rule: Rule, latest: Floats) -> Floats:
        every, some, none = (
            latest[:, [self._index[name] for name in names]] for names in (rule.all, rule.any, rule.none)
        )
        when = np.fmax.reduce(np.hstack([every, some]), axis=1)
        blocking = none >= when[:, None] - rule.forget_days if rule.forget_days else ~np.isnan(none)
        holds = ~np.isnan(every).any(axis=1) & (~np.isnan(some).all(axis=1) | (not rule.any)) & ~blocking.any(axis=1)
        return np.where(holds, when, np.nan)

    def apply(self, batch: NoteBatch) -> Verdicts:
        reading = self.extractor.read(batch.texts)
        found = self._finder.find(reading)
        if self._suggests:
            # Each stretch of words gets one wording: that of its longest finding.
            found = found.take(found.first >= np.r_[0, np.maximum.accumulate(found.last)[:-1]][: len(found.first)])
        note = reading.note_of(found.first)
        encounter = np.searchsorted(batch.bounds, note, "right") - 1
        keys = {"sentence": reading.layout.sentence[found.first], "note": note}.get(self.task.unit, encounter)
        _, first, unit = np.unique(keys, return_index=True, return_inverse=True)
        owner, latest = encounter[first], self._latest(batch, reading, found, unit, len(first))
        for number, item in enumerate(self.items):
            if isinstance(item, Rule):
                latest[:, number] = self._combine(item, latest)
            if item.sex and not np.isnan(latest[:, number]).all():
                latest[sex_groups(batch.encounters.take(batch.first + owner)) != item.sex, number] = np.nan
        fired = ~np.isnan(latest) & self._labelled.any(axis=1)
        scores = np.zeros((len(batch.bounds) - 1, len(self.task.labels)))
        np.maximum.at(scores, owner, np.round(fired @ self._weights, 6))
        by_encounter = np.zeros((len(scores), len(self.items)), bool)
        np.logical_or.at(by_encounter, owner, fired)
        span, item_of = np.nonzero(fired[unit] & self._sources.T[found.what])
        return Verdicts(
            scores, by_encounter, Spans(found.first[span], found.last[span], item_of), found.what[span], reading
        )

    def evidence(self, batch: NoteBatch, verdicts: Verdicts) -> Any:
        """The evidence table: a row for each span, rule and label."""
        reading = verdicts.reading
        row, label = np.nonzero(self._labelled[verdicts.spans.what])
        (first, last, item), finding = verdicts.spans.take(row), verdicts.finding[row]
        texts = span_texts(reading.tokens, first, last)
        suggestions: Sequence[str] = [""] * len(row)
        if self._suggests:
            pairs = zip(finding.tolist(), texts.to_pylist(), strict=True)
            suggestions = [suggested_wording(self._findings[number].suggestion, text) for number, text in pairs]
        return evidence_table(
            batch,
            reading,
            first,
            last,
            label=pa.array(self.task.labels).take(label),
            reason=pa.array([entry.reason or entry.name for entry in self.items]).take(item),
            weight=self._weights[item, label],
            suggestion=suggestions,
            rule=pa.array([entry.name for entry in self.items]).take(item),
        )

    def replacing_rules(self) -> set[str]:
        """The findings whose suggestion can stand in place of their words."""
        return {finding.name for finding in self._findings if finding.replaces}
