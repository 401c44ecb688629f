"""Scoring by a task's rules. A score is a sum of points, not a probability.

An *item* is a finding or a rule, as `RuleBook` numbers them. A *unit* is what the task judges at a time: a
sentence, a note or an encounter. An encounter's score is the highest of its units'.
"""

from typing import NamedTuple, Self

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
from smartai.errors import InputError
from smartai.models.evidence import evidence_table
from smartai.models.rules.findings import Finder, without_overlaps
from smartai.models.rules.rule_book import RuleBook, require_distinct_names, task_files
from smartai.models.rules.rule_files import Rule
from smartai.models.rules.wording import suggested_wording
from smartai.schema import Array, Floats
from smartai.tasks import Task, all_tasks

_MICROSECONDS_A_DAY = 86_400e6
_NO_TIME = np.iinfo(np.int64).min


class Verdicts(NamedTuple):
    """For a batch: each encounter's scores and rules, and the spans behind the rules that fired."""

    scores: Floats  # [encounter, label]
    fired: Array  # [encounter, item]
    spans: Spans  # `what` is the item that fired
    finding: Array  # by span: the words' own finding
    reading: Reading


class _Units(NamedTuple):
    """The units in which something was found."""

    of_span: Array
    encounters: Array  # by unit: its encounter's place in the batch


def _days_filed(batch: NoteBatch, notes: Array) -> Floats:
    """When each of these notes was filed, in days. One with no time counts as later than any other."""
    filed = batch.notes["filed"].to_numpy()[notes]
    return np.where(filed == _NO_TIME, np.inf, filed / _MICROSECONDS_A_DAY)


def _concept_counts(reading: Reading, first_tokens: Array, units: Array, unit_count: int) -> Array:
    """How many different concepts each unit's spans have. `HCV, hep C and cellulitis` has two."""
    next_mention = np.searchsorted(reading.mentions.first, first_tokens)
    entries = reading.entries[np.minimum(next_mention, len(reading.entries) - 1)]
    unit_of_pair, _ = np.unique(np.column_stack([units, entries]), axis=0).T
    return np.bincount(unit_of_pair, minlength=unit_count)


class RuleModel:
    """The task's rules that an extractor carries, applied to notes."""

    def __init__(self, extractor: Extractor) -> None:
        self.extractor = extractor
        self.book = RuleBook.of(extractor.rules)
        self._finder = Finder(extractor, self.book.findings, self.book.ignore)
        self._findings = [finding for finding, _ in self.book.findings]
        self._suggests = any(finding.suggestion for finding in self._findings)

    @classmethod
    def of_task(cls, task: Task, site: ExtractionSettings, keywords: bool = False) -> Self:
        """The task's rules and the site's additions or, with `keywords`, the task's keyword search."""
        path = task.keywords_file if keywords else task.rules_file
        if path is None:
            having = ", ".join(name for name, other in all_tasks().items() if other.keywords_file)
            raise InputError(f"The task {task.name} has no keyword baseline. Add --task {having}.")
        own = {**read_rules(path), "origin": f"{task.name}/{path.name}"}
        if own.get("task") != task.name:
            raise InputError(f'{own["origin"]}: must start with its folder\'s name, as task = "{task.name}".')
        sources = site_rules(site, own)
        for file in task_files(sources):
            require_distinct_names(file)
        return cls(Extractor(Vocabulary.builtin(site.lexicons), sources))

    def _units(self, batch: NoteBatch, reading: Reading, found: Spans) -> _Units:
        note = reading.note_of(found.first)
        encounter = np.searchsorted(batch.bounds, note, "right") - 1
        if self.book.task.unit == "sentence":
            keys = reading.layout.sentence[found.first]
        elif self.book.task.unit == "note":
            keys = note
        else:
            keys = encounter
        _, first_spans, unit_of_span = np.unique(keys, return_index=True, return_inverse=True)
        return _Units(of_span=unit_of_span, encounters=encounter[first_spans])

    def _latest_findings(self, batch: NoteBatch, reading: Reading, found: Spans, units: _Units) -> Floats:
        """[unit, item]: the day on which a finding was last filed, or NaN if it never was. Rules are left NaN."""
        latest = np.full((len(units.encounters), len(self.book.items)), np.nan)
        np.fmax.at(latest, (units.of_span, found.what), _days_filed(batch, reading.note_of(found.first)))
        for number, finding in enumerate(self._findings):
            if finding.distinct == 1:
                continue
            own = found.what == number
            if own.any():
                counts = _concept_counts(reading, found.first[own], units.of_span[own], len(latest))
                latest[counts < finding.distinct, number] = np.nan
        return latest

    def _latest_of_rule(self, rule: Rule, latest: Floats) -> Floats:
        """For each unit, the last day of the items that a rule rests on, or NaN if the rule does not hold.

        Take `all = ["use"]`, `none = ["sober"]` and `forget_days = 365`, with `use` on day 900. The rule holds if
        `sober` was last filed on day 100, and does not if that was on day 700.
        """

        def days_of(names: list[str]) -> Floats:
            return latest[:, [self.book.item_numbers[name] for name in names]]

        day = np.fmax.reduce(days_of(rule.all + rule.any), axis=1)
        holds = ~np.isnan(days_of(rule.all)).any(axis=1)
        if rule.any:
            holds &= ~np.isnan(days_of(rule.any)).all(axis=1)
        if rule.forget_days:
            blocking = days_of(rule.none) >= day[:, None] - rule.forget_days
        else:
            blocking = ~np.isnan(days_of(rule.none))
        return np.where(holds & ~blocking.any(axis=1), day, np.nan)

    def _fired(self, batch: NoteBatch, reading: Reading, found: Spans, units: _Units) -> Array:
        """[unit, item]: whether the item holds there, and counts towards a label."""
        latest = self._latest_findings(batch, reading, found, units)
        for number, item in enumerate(self.book.items):
            if isinstance(item, Rule):
                latest[:, number] = self._latest_of_rule(item, latest)
            if item.sex and not np.isnan(latest[:, number]).all():
                sexes = sex_groups(batch.encounters.take(batch.first + units.encounters))
                latest[sexes != item.sex, number] = np.nan
        return np.asarray(~np.isnan(latest) & self.book.has_label.any(axis=1))

    def apply(self, batch: NoteBatch) -> Verdicts:
        reading = self.extractor.read(batch.texts)
        found = self._finder.find(reading)
        if self._suggests:
            # Each stretch of words gets one wording: that of its longest finding.
            found = without_overlaps(found)
        units = self._units(batch, reading, found)
        fired = self._fired(batch, reading, found, units)

        encounter_count = len(batch.bounds) - 1
        scores = np.zeros((encounter_count, len(self.book.task.labels)))
        np.maximum.at(scores, units.encounters, np.round(fired @ self.book.weights, 6))
        fired_by_encounter = np.zeros((encounter_count, len(self.book.items)), bool)
        np.logical_or.at(fired_by_encounter, units.encounters, fired)

        # A span is evidence of each item that fired in its unit and rests on its finding.
        rows, items = np.nonzero(fired[units.of_span] & self.book.rests_on.T[found.what])
        behind = found.take(rows)
        return Verdicts(
            scores=scores,
            fired=fired_by_encounter,
            spans=behind._replace(what=items),
            finding=behind.what,
            reading=reading,
        )

    def _suggestions(self, reading: Reading, spans: Spans, findings: Array) -> list[str]:
        texts = span_texts(reading.tokens, spans.first, spans.last).to_pylist()
        templates = [self._findings[number].suggestion for number in findings.tolist()]
        return [suggested_wording(template, text) for template, text in zip(templates, texts, strict=True)]

    def evidence(self, batch: NoteBatch, verdicts: Verdicts) -> pa.Table:
        """The evidence table: a row for each span, rule and label."""
        rows, labels = np.nonzero(self.book.has_label[verdicts.spans.what])
        spans = verdicts.spans.take(rows)
        return evidence_table(
            batch,
            verdicts.reading,
            spans.first,
            spans.last,
            label=pa.array(self.book.task.labels).take(labels),
            reason=pa.array([item.reason or item.name for item in self.book.items]).take(spans.what),
            weight=self.book.weights[spans.what, labels],
            suggestion=self._suggestions(verdicts.reading, spans, verdicts.finding[rows]) if self._suggests else None,
            rule=pa.array([item.name for item in self.book.items]).take(spans.what),
        )

    def replacing_findings(self) -> set[str]:
        """The findings whose suggestion can stand in place of their words."""
        return {finding.name for finding in self._findings if finding.replaces}
