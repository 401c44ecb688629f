"""Sections that show LIME."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from smartai.concept_extraction.highlight import CONCEPT_COLOUR, SUBSTANCE_COLOUR, Mark, highlight
from smartai.reports import figures
from smartai.reports.number_format import NumberFormat
from smartai.reports.page import Block, Folded, Markup, Section, Table, title_of

if TYPE_CHECKING:
    from smartai.explain.results import Decided, EncounterExplanation, SampleExplanation

NO_CONCEPTS = "The encounter has no concept that the model knows, so there is nothing to explain."
_COLOURS = "Orange raises the score, and blue lowers it."
# A span is highlighted if its weight is at least this share of its label's largest.
_WORTH_MARKING = 0.03


def _of_label(weights: pd.DataFrame, label: str) -> pd.DataFrame:
    return weights[weights["label"] == label]


def _bars(weights: pd.DataFrame) -> figures.Bars:
    return figures.Bars(names=list(weights["name"]), values=list(weights["weight"]))


def sample_section(explanation: "SampleExplanation", numbers: NumberFormat) -> Section:
    top = explanation.top()
    panels = {label: _bars(_of_label(top, label)) for label in explanation.fit["label"]}
    rows = [
        [title_of(row.label), f"{row.median_r_squared:.2f}", f"{row.stability:.0%}"]
        for row in explanation.fit.itertuples()
    ]
    text = (
        "LIME removes concepts from an encounter at random, and fits a line to how the uncalibrated score moves. It "
        f"ran on {numbers.count(explanation.encounters)} encounters, up to half of them flagged, weighted back to the "
        "cohort."
    )
    return Section(
        "Explanation",
        [
            text,
            figures.bars(panels, "Mean weight", "The concepts that raise each score most, on average."),
            Table(["Label", "Median R² of the lines", "Top 25 shared by two halves of the sample"], rows),
        ],
    )


def _decision_row(decided: "Decided") -> list[str]:
    if np.isnan(decided.score):
        return [title_of(decided.label), "Not scored", "", ""]
    flagged = "Yes" if decided.flagged else "No"
    threshold = "off" if decided.threshold == np.inf else f"{decided.threshold:.3f}"
    return [title_of(decided.label), flagged, f"{decided.score:.3f}", threshold]


def decision_table(explanation: "EncounterExplanation") -> Table:
    """Show what `screen` gives for the encounter, and why."""
    rows = [_decision_row(decided) for decided in explanation.decisions]
    return Table(["Label", "Flagged", "Score", "Threshold"], rows, words=2)


def _spans_worth_marking(explanation: "EncounterExplanation", weights: pd.DataFrame) -> pd.DataFrame:
    """Return the spans with their features' weights, the largest in size first."""
    sizes = weights["weight"].abs()
    marked = weights[sizes >= _WORTH_MARKING * sizes.max()]
    marked = marked.assign(feature=[explanation.tokens.index(token) for token in marked["token"]])
    return explanation.spans.merge(marked).sort_values("weight", key=abs, ascending=False)


def _marks(spans: pd.DataFrame) -> list[Mark]:
    """A mark names its features, as a concept and its word can both have a weight. The larger gives the colour."""
    marks = []
    for (start, end), features in spans.groupby(["start", "end"]):
        raises_score = features["weight"].iloc[0] > 0
        colour = SUBSTANCE_COLOUR if raises_score else CONCEPT_COLOUR
        text = ", ".join(f"{feature.name} {figures.signed(feature.weight)}" for feature in features.itertuples())
        marks.append(Mark(start, end, colour, title=text, tag=text))
    return marks


def _highlighted_notes(explanation: "EncounterExplanation", weights: pd.DataFrame) -> list[Block]:
    """Show the notes under one label's weights."""
    spans = _spans_worth_marking(explanation, weights)
    blocks: list[Block] = []
    for number, note in enumerate(explanation.notes.itertuples()):
        marks = _marks(spans[spans["note"] == number])
        blocks.append(Markup(highlight(note.text, marks).html, f"Note {note.note_id}"))
    return blocks


def _label_blocks(explanation: "EncounterExplanation", label: str) -> list[Block]:
    weights = _of_label(explanation.weights(), label)
    column = explanation.labels.index(label)
    caption = f"How much each concept moves the score, all its occurrences together. {_COLOURS}"
    chart = figures.bars({label: _bars(weights)}, "Weight", caption, with_values=True)
    fit = (
        f"The weights are on the uncalibrated score, {explanation.scores[column]:.3f}. Their line has an R² of "
        f"{explanation.models[column].r_squared:.2f}, and other seeds choose {explanation.stability(label):.0%} of the "
        "same concepts."
    )
    return [chart, fit, *_highlighted_notes(explanation, weights)]


def encounter_sections(explanation: "EncounterExplanation") -> list[Section]:
    """Each label has its own chart and its own copy of the notes, since a word weighs differently for each."""
    sections = [Section("Result", [decision_table(explanation)])]
    if not explanation.models:
        return [*sections, Section("Weights", [NO_CONCEPTS])]

    highest_first = sorted(explanation.decisions, key=lambda decided: -decided.score)
    flagged = [decided.label for decided in highest_first if decided.flagged]
    unflagged = [decided.label for decided in highest_first if not decided.flagged]
    for label in flagged:
        sections.append(Section(f"{title_of(label)}: flagged", _label_blocks(explanation, label)))
    folds = []
    for label in unflagged:
        # With no flag to explain, the page opens on the highest score.
        is_open = not flagged and label == unflagged[0]
        folds.append(Folded(title_of(label), _label_blocks(explanation, label), open=is_open))
    if folds:
        sections.append(Section("Not flagged", folds))
    return sections
