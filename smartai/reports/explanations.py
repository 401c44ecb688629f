"""Sections that show LIME."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from smartai.concept_extraction.highlight import CONCEPT_COLOUR, SUBSTANCE_COLOUR, Mark, highlight
from smartai.reports import figures
from smartai.reports.number_format import NumberFormat
from smartai.reports.page import Block, Folded, Markup, Section, Table, title_of

if TYPE_CHECKING:
    from smartai.explain.explainer import EncounterExplanation, SampleExplanation

NO_CONCEPTS = "The encounter has no concept that the model knows, so there is nothing to explain."
_COLOURS = "Orange raises the score, and blue lowers it."
# A span is highlighted if its weight is at least this share of its label's largest.
_WORTH_MARKING = 0.03


def sample_section(explanation: "SampleExplanation", numbers: NumberFormat) -> Section:
    top = explanation.top()
    panels = {
        label: (list(top["name"][top["label"] == label]), list(top["weight"][top["label"] == label]))
        for label in explanation.fit["label"]
    }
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


def decision_table(explanation: "EncounterExplanation") -> Table:
    """What `screen` gives for the encounter, and why."""
    rows = []
    for decided in explanation.decisions:
        flagged = "Yes" if decided.flagged else "No"
        if np.isnan(decided.score):
            rows.append([title_of(decided.label), "Not scored", "", ""])
        elif decided.threshold == np.inf:
            rows.append([title_of(decided.label), flagged, f"{decided.score:.3f}", "off"])
        else:
            rows.append([title_of(decided.label), flagged, f"{decided.score:.3f}", f"{decided.threshold:.3f}"])
    return Table(["Label", "Flagged", "Score", "Threshold"], rows, words=2)


def _highlighted_notes(explanation: "EncounterExplanation", weights: pd.DataFrame) -> list[Block]:
    """The notes under one label's weights. A mark names its feature, as a concept and its word can both have one."""
    size = weights["weight"].abs()
    marked = weights[size >= _WORTH_MARKING * size.max()]
    marked = marked.assign(feature=[explanation.tokens.index(token) for token in marked["token"]])
    spans = explanation.spans.merge(marked).sort_values("weight", key=abs, ascending=False)
    blocks: list[Block] = []
    for number, note in enumerate(explanation.notes.itertuples()):
        marks = []
        for (start, end), features in spans[spans["note"] == number].groupby(["start", "end"]):
            colour = SUBSTANCE_COLOUR if features["weight"].iloc[0] > 0 else CONCEPT_COLOUR
            tag = ", ".join(f"{row.name} {figures.signed(row.weight)}" for row in features.itertuples())
            marks.append(Mark(start, end, colour, tag, tag))
        blocks.append(Markup(highlight(note.text, marks).html, f"Note {note.note_id}"))
    return blocks


def _label_blocks(explanation: "EncounterExplanation", label: str) -> list[Block]:
    weights, column = explanation.weights(), explanation.labels.index(label)
    weights = weights[weights["label"] == label]
    caption = f"How much each concept moves the score, all its occurrences together. {_COLOURS}"
    fit = (
        f"The weights are on the uncalibrated score, {explanation.scores[column]:.3f}. Their line has an R² of "
        f"{explanation.models[column].r_squared:.2f}, and other seeds choose {explanation.stability(label):.0%} of the "
        "same concepts."
    )
    chart = figures.bars({label: (list(weights["name"]), list(weights["weight"]))}, "Weight", caption, with_values=True)
    return [chart, fit, *_highlighted_notes(explanation, weights)]


def encounter_sections(explanation: "EncounterExplanation") -> list[Section]:
    """Each label has its own chart and its own copy of the notes, since a word weighs differently for each."""
    sections = [Section("Result", [decision_table(explanation)])]
    if not explanation.models:
        return [*sections, Section("Weights", [NO_CONCEPTS])]
    decisions = sorted(explanation.decisions, key=lambda decided: -decided.score)
    for decided in decisions:
        if decided.flagged:
            sections.append(Section(f"{title_of(decided.label)}: flagged", _label_blocks(explanation, decided.label)))
    unflagged = [decided.label for decided in decisions if not decided.flagged]
    if unflagged:
        shown = unflagged[0] if len(unflagged) == len(decisions) else None
        folds = [Folded(title_of(label), _label_blocks(explanation, label), label == shown) for label in unflagged]
        sections.append(Section("Not flagged", folds))
    return sections
