"""Accuracy of extraction on labelled sets: python -m benchmarks.extraction_accuracy DATA_DIR"""

import json
import sys
from pathlib import Path

import pandas as pd
from sklearn.metrics import f1_score

from smartai import Extractor, Settings
from smartai.concept_extraction.term_sources import table_terms
from smartai.concept_extraction.vocabulary_builder import VocabularyBuilder

CASES = Path(__file__).parent.parent / "tests" / "cases"
PRECEDENCE = ("other_person", "hypothetical", "negated", "uncertain", "historical")


def read_cases(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def best_mentions(extractor, texts, spans):
    """For each span, the mention that overlaps it most, one with a substance first."""
    by_note = {}
    for mention in extractor.extract(list(texts)).itertuples():
        by_note.setdefault(int(mention.note_id) - 1, []).append(mention)
    for number, (start, end) in enumerate(spans):
        near = [m for m in by_note.get(number, []) if m.start < end and start < m.end]
        yield max(near, key=lambda m: (bool(m.substance), min(m.end, end) - max(m.start, start)), default=None)


def assertion_answers(cases, extractor):
    spans = [(c["text"].index(c["target"]), c["text"].index(c["target"]) + len(c["target"])) for c in cases]
    return [
        next((name for name in PRECEDENCE if getattr(m, name)), "present") if m and m.substance else "no_mention"
        for m in best_mentions(extractor, [c["text"] for c in cases], spans)
    ]


def social_history(path):
    rows = [
        {**event, "text": row.text, "half": row.Index % 2}
        for row in pd.read_csv(path).itertuples()
        for event in json.loads(row.events)
    ]
    events = pd.DataFrame(rows)
    found = best_mentions(Extractor(), events.text, zip(events.start, events.end, strict=True))
    return events.assign(answer=[m and ("none" if m.negated else "past" if m.historical else "current") for m in found])


def negex(path):
    rows = pd.read_csv(path)
    rows = rows.assign(text=rows.text.str.lower(), target=rows.target.str.lower(), half=rows.index % 2)
    rows = rows[[target in text for target, text in zip(rows.target, rows.text, strict=True)]]
    targets = rows.target.unique()
    builder = VocabularyBuilder()
    table = pd.DataFrame({"term": targets, "cui": [f"X{i}" for i in range(len(targets))]})
    builder.add(table_terms(table, Settings()), from_site=True)
    spans = [(r.text.index(r.target), r.text.index(r.target) + len(r.target)) for r in rows.itertuples()]
    found = list(best_mentions(Extractor(builder.build(with_builtin=False)), rows.text, spans))
    window = [text[max(0, start - 60) : start] for text, (start, _) in zip(rows.text, spans, strict=True)]
    return rows.assign(
        negated=[bool(m and m.negated) for m in found],
        historical=[bool(m and m.historical) for m in found],
        keyword=pd.Series(window, rows.index).str.contains(r"\b(?:no|not|denies|denied|without)\b"),
    )


def main(data):
    for half, rows in negex(data / "negex.csv").groupby("half"):
        truth = rows.negation == "Negated"
        print(
            f"NegEx kit, {'odd' if half else 'even'} rows ({len(rows)}): "
            f"negation F1 {f1_score(truth, rows.negated):.3f} (keywords {f1_score(truth, rows.keyword):.3f}), "
            f"historical F1 {f1_score(rows.temporality == 'Historical', rows.historical):.3f}"
        )
    for half, rows in social_history(data / "social_history.csv").groupby("half"):
        print(
            f"Social history, {'odd' if half else 'even'} rows ({len(rows)} events): "
            f"accuracy {(rows.answer == rows.status).mean():.3f} (always none {(rows.status == 'none').mean():.3f})"
        )
    for path in [data.parent / "cases" / "assertion.jsonl", *sorted(CASES.glob("assertion_*.jsonl"))]:
        cases = read_cases(path)
        expected = pd.Series([case["expect"] for case in cases])
        accuracy = (expected == assertion_answers(cases, Extractor())).mean()
        print(
            f"{path.name} ({len(cases)}): accuracy {accuracy:.3f} (always present {(expected == 'present').mean():.3f})"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
