"""Sections that show LIME."""

from typing import TYPE_CHECKING

from smartai.concept_extraction.highlight import CONCEPT_COLOUR, SUBSTANCE_COLOUR, Mark, highlight
from smartai.reports import figures
from smartai.reports.page import Block, Markup, Numbers, Section, Table, title_of

if TYPE_CHECKING:
    from smartai.explain.explainer import EncounterExplanation, SampleExplanation

NO_CONCEPTS = "The encounter has no concept that the model knows, so there is nothing to explain."
# A span is highlighted if its weight is at least this share of the largest.
_WORTH_MARKING = 0.1


def sample_section(explanation: "SampleExplanation", numbers: Numbers) -> Section:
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


def encounter_sections(explanation: "EncounterExplanation") -> list[Section]:
    if not explanation.models:
        return [Section("Weights", [NO_CONCEPTS])]
    weights = explanation.weights()
    panels = {label: (list(rows["name"]), list(rows["weight"])) for label, rows in weights.groupby("label", sort=False)}
    fits = [
        [title_of(label), f"{score:.3f}", f"{model.r_squared:.2f}", f"{explanation.stability(label):.0%}"]
        for label, score, model in zip(explanation.labels, explanation.scores, explanation.models, strict=True)
    ]
    strongest = weights.loc[weights["weight"].abs().sort_values().index]
    strongest = strongest[strongest["weight"].abs() >= _WORTH_MARKING * weights["weight"].abs().max()]
    marked = {explanation.tokens.index(row.token): row for row in strongest.itertuples()}
    notes: list[Block] = ["Orange raises a score and blue lowers it."]
    for number, note in enumerate(explanation.notes.itertuples()):
        marks = [
            Mark(
                span.start,
                span.end,
                SUBSTANCE_COLOUR if row.weight > 0 else CONCEPT_COLOUR,
                row.name,
                f"{row.label} {row.weight:+.2f}",
            )
            for span in explanation.spans[explanation.spans["note"] == number].itertuples()
            if (row := marked.get(span.feature))
        ]
        notes.append(Markup(highlight(note.text, marks).html, f"Note {note.note_id}"))
    summary = Table(["Label", "Uncalibrated score", "R²", "Features shared with other seeds"], fits)
    chart = figures.bars(panels, "Weight", "How much each concept moves the score, all its occurrences together.")
    return [Section("Weights", [summary, chart]), Section("Notes", notes)]
