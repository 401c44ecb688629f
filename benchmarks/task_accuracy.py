"""Accuracy of each task's rules, beside a keyword search: python -m benchmarks.task_accuracy DATA_DIR"""

import sys
from pathlib import Path

from tests.labelled_cases import CASES
from tests.task_scoring import f1_on_cases, mean_f1, read_check_rows

TASKS_WITH_CASES = ("drugs", "stigma", "oud", "risk")
# The public sets for the misuse task, and the labels that each has.
PUBLIC_SETS = {"neiss": ["alcohol"], "overdose_deaths": ["alcohol", "opioid", "non_opioid"]}


def report(task, name, f1):
    print(f"{task:8} {name:28} F1 {f1.rules:.3f} (keywords {f1.keywords:.3f})")


def main(data):
    for task in TASKS_WITH_CASES:
        for path in [data.parent / "cases" / f"{task}.jsonl", *sorted(CASES.glob(f"{task}_*.jsonl"))]:
            report(task, path.name, f1_on_cases(task, path))
    for name, labels in PUBLIC_SETS.items():
        rows = read_check_rows(data / f"{name}.csv")
        for label in labels:
            report("misuse", f"{name} {label}", mean_f1("misuse", rows, rows[[label]]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
