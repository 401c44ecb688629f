"""The extractor's answers on sets that are labelled for assertion, and how good they are.

The rules were tuned on the even rows of each public set. The odd rows check them.
"""

import json
from collections import defaultdict

import pandas as pd
from sklearn.metrics import f1_score

from smartai import Extractor
from smartai.concept_extraction.term_sources import table_terms
from smartai.concept_extraction.vocabulary_builder import VocabularyBuilder
from smartai.config import ReadingSettings

# A case has one label, so of a mention's assertions the first of these is its answer.
PRECEDENCE = ("other_person", "hypothetical", "negated", "uncertain", "historical")
NEGATION_KEYWORDS = r"\b(?:no|not|denies|denied|without)\b"
KEYWORD_WINDOW = 60


def span_of(target, text):
    start = text.index(target)
    return start, start + len(target)


def best_mention(mentions, start, end):
    """The mention that overlaps a span most, one with a substance first. None if none does."""

    def overlap(mention):
        return min(mention.end, end) - max(mention.start, start)

    overlapping = [mention for mention in mentions if mention.start < end and start < mention.end]
    return max(overlapping, key=lambda mention: (bool(mention.substance), overlap(mention)), default=None)


def best_mentions(extractor, texts, spans):
    """The best mention for the span of each text."""
    by_text = defaultdict(list)
    for mention in extractor.extract(list(texts)).itertuples():
        by_text[int(mention.note_id) - 1].append(mention)
    return [best_mention(by_text[number], start, end) for number, (start, end) in enumerate(spans)]


def assertion_of(mention):
    if mention is None or not mention.substance:
        return "no_mention"
    return next((name for name in PRECEDENCE if getattr(mention, name)), "present")


def assertion_accuracy(extractor, cases):
    texts = [case["text"] for case in cases]
    spans = [span_of(case["target"], case["text"]) for case in cases]
    answers = [assertion_of(mention) for mention in best_mentions(extractor, texts, spans)]
    expected = pd.Series([case["expect"] for case in cases])
    return (expected == answers).mean()


def status_of(mention):
    if mention is None:
        return None
    if mention.negated:
        return "none"
    return "past" if mention.historical else "current"


def social_history(path):
    """The events of the social histories, each with its labelled `status` and our `answer`."""
    rows = []
    for history in pd.read_csv(path).itertuples():
        for event in json.loads(history.events):
            rows.append({**event, "text": history.text, "tuned_on": history.Index % 2 == 0})
    events = pd.DataFrame(rows)
    mentions = best_mentions(Extractor(), events.text, zip(events.start, events.end, strict=True))
    return events.assign(answer=[status_of(mention) for mention in mentions])


def extractor_of_terms(terms):
    """One that knows only these terms."""
    table = pd.DataFrame({"term": terms, "cui": [f"X{number}" for number in range(len(terms))]})
    builder = VocabularyBuilder()
    builder.add(table_terms(table, ReadingSettings()), from_site=True)
    return Extractor(builder.build(with_builtin=False))


def negex(path):
    """The rows of the NegEx kit, with our `negated` and `historical`, and a `keyword` search's answer on negation."""
    rows = pd.read_csv(path)
    rows = rows.assign(text=rows.text.str.lower(), target=rows.target.str.lower(), tuned_on=rows.index % 2 == 0)
    rows = rows[[row.target in row.text for row in rows.itertuples()]]
    spans = [span_of(row.target, row.text) for row in rows.itertuples()]
    mentions = best_mentions(extractor_of_terms(rows.target.unique()), rows.text, spans)
    before = [text[max(0, start - KEYWORD_WINDOW) : start] for text, (start, _) in zip(rows.text, spans, strict=True)]
    return rows.assign(
        negated=[mention is not None and mention.negated for mention in mentions],
        historical=[mention is not None and mention.historical for mention in mentions],
        keyword=pd.Series(before, rows.index).str.contains(NEGATION_KEYWORDS),
    )


def tuning_rows(rows):
    return rows[rows.tuned_on]


def check_rows(rows):
    return rows[~rows.tuned_on]


def negation_f1(rows, answer="negated"):
    return f1_score(rows.negation == "Negated", rows[answer])


def historical_f1(rows):
    return f1_score(rows.temporality == "Historical", rows.historical)


def status_accuracy(events):
    return (events.answer == events.status).mean()
