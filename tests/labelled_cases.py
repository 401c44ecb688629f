"""The files of labelled cases, which tests and benchmarks both score."""

import json
from pathlib import Path

CASES = Path(__file__).with_name("cases")


def read_cases(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
