"""Notes with their mentions highlighted."""

from collections.abc import Sequence
from itertools import islice

from smartai.cohort.given import Tables
from smartai.cohort.loading import text_batches
from smartai.cohort.tables import source_name
from smartai.concept_extraction.extractor import Extractor
from smartai.errors import InputError, quoted
from smartai.reports.page import Markup, Page, Section

FIRST_NOTES = 50


def notes_page(extractor: Extractor, tables: Tables, note_ids: Sequence[str]) -> Page:
    """The notes with these ids, or else the first few."""
    rows = (
        row
        for batch in text_batches(tables.notes, tables.reading)
        for row in batch.select(["encounter_id", "note_id", "text"]).to_pylist()
    )
    notes = [row for row in rows if row["note_id"] in note_ids] if note_ids else list(islice(rows, FIRST_NOTES))
    missing = set(note_ids) - {note["note_id"] for note in notes}
    if missing:
        raise InputError(f"{source_name(tables.notes, 'notes')}: has no note {quoted(min(missing))}. Check the id.")
    blocks = [
        Markup(
            extractor.highlight(note["text"]).html,
            f"Encounter {note['encounter_id']}, note {note['note_id']}",
        )
        for note in notes
    ]
    key = "Orange is a substance, blue another concept, and grey not the patient's present state. Hover for the cue."
    return Page("Mentions", key, [Section(f"{len(notes)} notes", blocks)], ["This page holds note text."])
