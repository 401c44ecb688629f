"""Accuracy of extraction on labelled sets: python -m benchmarks.extraction_accuracy DATA_DIR"""

import sys
from pathlib import Path

import numpy as np

from smartai import Extractor
from tests.assertion_scoring import (
    assertion_accuracy,
    check_rows,
    historical_f1,
    negation_f1,
    negex,
    social_history,
    status_accuracy,
    tuning_rows,
)
from tests.labelled_cases import CASES, read_cases


def halves(rows):
    return [("even", tuning_rows(rows)), ("odd", check_rows(rows))]


def main(data):
    for half, rows in halves(negex(data / "negex.csv")):
        print(
            f"NegEx kit, {half} rows ({len(rows)}): "
            f"negation F1 {negation_f1(rows):.3f} (keywords {negation_f1(rows, 'keyword'):.3f}), "
            f"historical F1 {historical_f1(rows):.3f}"
        )
    for half, events in halves(social_history(data / "social_history.csv")):
        always_none = (events.status == "none").mean()
        print(
            f"Social history, {half} rows ({len(events)} events): "
            f"accuracy {status_accuracy(events):.3f} (always none {always_none:.3f})"
        )
    extractor = Extractor()
    for path in [data.parent / "cases" / "assertion.jsonl", *sorted(CASES.glob("assertion_*.jsonl"))]:
        cases = read_cases(path)
        accuracy = assertion_accuracy(extractor, cases)
        always_present = np.mean([case["expect"] == "present" for case in cases])
        print(f"{path.name} ({len(cases)}): accuracy {accuracy:.3f} (always present {always_present:.3f})")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
