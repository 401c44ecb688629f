"""Notes with their mentions highlighted."""

from collections.abc import Sequence
from itertools import islice

from smartai.cohort.loading import text_batches
from smartai.concept_extraction.extractor import Extractor
from smartai.config import Settings
from smartai.errors import InputError
from smartai.reports.page import Markup, Page, Section

FIRST_NOTES = 50


def notes_page(extractor: Extractor, settings: Settings, note_ids: Sequence[str]) -> Page:
    """The notes with these ids, or else the first few."""
    rows = (
        row
        for batch in text_batches(settings.notes, settings)
        for row in batch.select(["encounter_id", "note_id", "text"]).to_pylist()
    )
    notes = [row for row in rows if row["note_id"] in note_ids] if note_ids else list(islice(rows, FIRST_NOTES))
    for missing in set(note_ids) - {note["note_id"] for note in notes}:
        raise InputError(f"{settings.notes}: has no note '{missing}'. Check the id.")
    blocks = [
        Markup(
            extractor.highlight(note["text"]).html,
            f"Encounter {note['encounter_id']}, note {note['note_id']}",
        )
        for note in notes
    ]
    key = "Orange is a substance, blue another concept, and grey not the patient's present state. Hover for the cue."
    return Page("Mentions", key, [Section(f"{len(notes)} notes", blocks)], ["This page holds note text."])
