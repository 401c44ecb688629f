"""A task's rules files, laid one over another and numbered.

An *item* is a finding or a rule, and findings are numbered first. Take the findings `use` and `sober`, and a rule
`current` with `all = ["use"]`, `none = ["sober"]` and `labels = ["opioid"]`. They are items 0, 1 and 2. Item 2 rests on
finding 0 alone, so only the words of `use` are its evidence, and it alone has a label.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from smartai.concept_extraction.rules import RuleSet, RuleSource, bits_of, number_of, origin_of
from smartai.errors import InputError
from smartai.models.rules.rule_files import Finding, Rule, Scoring, TaskFile
from smartai.schema import Array, Floats
from smartai.support.data_files import validated
from smartai.tasks import Task, task_named


def task_files(sources: Sequence[RuleSource]) -> list[TaskFile]:
    """Of the rules files, those that are for a task. Its own comes first, and a site's follow."""
    return [validated(TaskFile, source, origin_of(source)) for source in sources if "task" in source]


def require_distinct_names(file: TaskFile) -> None:
    """A name that is used again replaces the earlier item, which within one file can only be a slip."""
    for kind, items in (("findings", file.finding), ("rules", file.rule)):
        for name, count in Counter(item.name for item in items).items():
            if count > 1:
                raise InputError(f"{file.origin}: {count} {kind} are named '{name}'. Give each its own name.")


def _threshold(files: Sequence[TaskFile]) -> float:
    for file in reversed(files):
        if file.threshold is not None:
            return file.threshold
    raise InputError(f"{files[0].origin}: has no threshold. Add the points that flag a label, such as threshold = 1.")


def _label_matrix(task: Task, items: Sequence[tuple[Scoring, str]]) -> Array:
    columns = {label: column for column, label in enumerate(task.labels)}
    has_label = np.zeros((len(items), len(columns)), bool)
    for row, (item, origin) in enumerate(items):
        for label in item.labels:
            has_label[row, number_of(label, columns, origin)] = True
    return has_label


def _numbered(findings: Sequence[str], rules: Sequence[tuple[Rule, str]]) -> tuple[dict[str, int], Array]:
    """Each item's number by its name, and the findings that it rests on. A rule can name only the items before it."""
    numbers = {name: number for number, name in enumerate(findings)}
    rests_on = np.eye(len(findings) + len(rules), len(findings), dtype=bool)
    for number, (rule, origin) in enumerate(rules, len(findings)):
        named = {name: number_of(name, numbers, origin) for name in (*rule.all, *rule.any, *rule.none)}
        supports = [named[name] for name in (*rule.all, *rule.any)]
        if not supports:
            raise InputError(f"{origin}: needs `all` or `any`. Name the findings that it rests on.")
        rests_on[number] = rests_on[supports].any(axis=0)
        numbers[rule.name] = number
    return numbers, rests_on


@dataclass(frozen=True, kw_only=True)
class RuleBook:
    """A later file's threshold replaces an earlier one's, and so does its finding or rule of the same name."""

    task: Task
    threshold: float
    unclear_from: float | None
    # The flags that hide a word from findings.
    ignore: list[str]
    # Each finding, with the place where it is written.
    findings: list[tuple[Finding, str]]
    items: list[Scoring]
    item_numbers: dict[str, int]
    # [item, finding]: whether the finding's spans are evidence of the item.
    rests_on: Array
    # [item, label]: whether the item counts towards the label, and its points there.
    has_label: Array
    weights: Floats

    @classmethod
    def of(cls, rule_set: RuleSet) -> Self:
        files = task_files(rule_set.sources)
        task = task_named(files[0].task)
        findings: dict[str, tuple[Finding, str]] = {}
        rules: dict[str, tuple[Rule, str]] = {}
        for file in files:
            bits_of(file.ignore, rule_set.flags, f"{file.origin}, ignore")  # to refuse an unknown flag by its file
            for finding in file.finding:
                findings[finding.name] = (finding, f"{file.origin}, finding '{finding.name}'")
            for rule in file.rule:
                rules[rule.name] = (rule, f"{file.origin}, rule '{rule.name}'")
        if not findings:
            raise InputError(f"{files[0].origin}: has no [[finding]]. Add one.")

        placed_items: list[tuple[Scoring, str]] = [*findings.values(), *rules.values()]
        items = [item for item, _ in placed_items]
        item_numbers, rests_on = _numbered(list(findings), list(rules.values()))
        has_label = _label_matrix(task, placed_items)
        return cls(
            task=task,
            threshold=_threshold(files),
            unclear_from=next((file.unclear_from for file in reversed(files) if file.unclear_from is not None), None),
            ignore=[flag for file in files for flag in file.ignore],
            findings=list(findings.values()),
            items=items,
            item_numbers=item_numbers,
            rests_on=rests_on,
            has_label=has_label,
            weights=has_label * np.array([item.weight for item in items])[:, None],
        )
