"""Reading a source into a cohort: notes joined to their encounters, windowed and put in order."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from smartai.cohort.cohort import BATCH_BYTES, Cohort
from smartai.cohort.encounters import encounters_within, given_encounters, with_note_labels
from smartai.cohort.limits import MAX_NOTE_BYTES
from smartai.cohort.markup import without_markup
from smartai.cohort.note_index import NO_TIME_COLUMN, TEXT_COLUMNS, note_index
from smartai.cohort.sheet import Sheet
from smartai.cohort.sources import NoteSource, open_notes
from smartai.cohort.tables import ROW, SKIPPED, Source, column_key, source_name
from smartai.cohort.text_store import TextStore, blank_texts
from smartai.cohort.window import (
    TimeColumn,
    cancellations,
    cancelled,
    hours_after_admission,
    refuse_mixed_offsets,
)
from smartai.config import ReadingSettings
from smartai.errors import InputError, quoted
from smartai.schema import Array
from smartai.support.progress import log

_CANCELLED_REASON = "rows of cancelled or deleted notes"
# All that is needed of a note when the encounters have a table of their own.
_OWN_COLUMNS = ("encounter_id", "note_id", "time", "replaces", "cancelled", ROW)
# Above a batch's size, so that a table that a reader has already cut to that size stays whole.
_SPLIT_BYTES = 3 * BATCH_BYTES // 2
_RELEASE_MEMORY_ABOVE_NOTES = 50_000


def note_batches(source: NoteSource, name: str, skipped: Counter[str]) -> Iterator[pa.Table]:
    """Stream the notes as plain text, about a megabyte at a time, numbering rows from 1 where they have no ids.

    Rows that the source leaves out are counted in `skipped`, by reason.
    """
    count = 0
    for table in source.reader.notes():
        if SKIPPED in table.column_names:
            skipped.update(reason for reason in table[SKIPPED].to_pylist() if reason)
            table = table.filter(pc.equal(table[SKIPPED], "")).drop_columns(SKIPPED)
        sizes = pc.binary_length(table["text"]).to_numpy()
        if sizes.max(initial=0) > MAX_NOTE_BYTES:
            place = f"{name}, row {table[ROW][sizes.argmax()]}"
            raise InputError(f"{place}: the note is over {MAX_NOTE_BYTES // 10**6} MB. Split or remove it.")
        table = table.set_column(table.column_names.index("text"), "text", without_markup(table["text"]))
        table = _with_ids(table, first_number=count + 1)
        count += len(table)
        for start, end in pairwise(_split_points(sizes, _SPLIT_BYTES)):
            yield table[start:end]
    if not count:
        left_out = "".join(f"; it has {number:,} {reason}" for reason, number in skipped.items())
        raise InputError(f"{name}: holds no notes{left_out}. Check the path and the export.")


def _with_ids(notes: pa.Table, first_number: int) -> pa.Table:
    numbers = pa.array(np.arange(first_number, first_number + len(notes))).cast(pa.large_string())
    for column in ("encounter_id", "note_id"):
        if column not in notes.column_names:
            notes = notes.append_column(column, numbers)
    return notes


def _split_points(sizes: Array, part_size: int) -> list[int]:
    """The first row of each part, and then the end. A part has the rows that start in one stretch of `part_size`.

    >>> _split_points(np.array([4, 4, 4, 25, 1]), part_size=10)
    [0, 3, 4, 5]
    """
    part = (np.cumsum(sizes) - sizes) // part_size
    starts = np.flatnonzero(np.diff(part, prepend=-1))
    return [*starts.tolist(), len(sizes)]


def text_batches(notes: Source, settings: ReadingSettings) -> Iterator[pa.Table]:
    """Yield every version of every note that was never cancelled, for work that needs no encounters."""
    source = open_notes(notes, settings, text=True)
    name = source_name(notes, "notes")
    if source.holds_concepts:
        raise InputError(f"{name}: holds CUIs and no text. Train or screen with it, or give the notes.")
    skipped = Counter[str]()
    withdrawn = None
    for table in note_batches(source, name, skipped):
        if "cancelled" in table.column_names:
            if withdrawn is None:
                withdrawn = _all_cancellations(source, name)
            marked = cancelled(_cancellation_columns(table, name), withdrawn)
            skipped[_CANCELLED_REASON] += int(marked.sum())
            table = table.filter(~marked)
        yield table
    for reason, count in skipped.items():
        if count:
            log.info(f"Left out: {count:,} {reason}.")


def _cancellation_columns(notes: pa.Table, name: str) -> Sheet:
    return Sheet.of(name, [notes.select(["encounter_id", "note_id", "cancelled", ROW])])


def _all_cancellations(source: NoteSource, name: str) -> pd.DataFrame:
    """A cancellation may come after its note, so a source with that column is read a second time."""
    tables = (table for table in note_batches(source, name, Counter()) if "cancelled" in table.column_names)
    return pd.concat([cancellations(_cancellation_columns(table, name)) for table in tables])


def read_cohort(
    notes: Source,
    encounters: Source | None,
    settings: ReadingSettings,
    window_hours: float | None,
    *,
    note_labels: Sequence[str] = (),
    every_version: bool = False,
    text: bool = False,
) -> Cohort:
    """Read both tables. `note_labels` are label columns of the notes, which roll up to the encounter.

    With `text`, a source that has both notes and their concepts gives the notes.
    """
    needs = ("text",) if encounters is None else ("text", "encounter_id")
    source = open_notes(notes, settings, needs, text)
    encounter_sheet = given_encounters(encounters, source)

    name = source_name(notes, "notes")
    store = TextStore()
    skipped = Counter[str]()
    columns = None if encounter_sheet is None else [*_OWN_COLUMNS, *note_labels]
    note_sheet = Sheet.of(name, [_stored(batch, store, columns) for batch in note_batches(source, name, skipped)])
    _release_memory(len(note_sheet))
    note_sheet = _with_an_encounter(note_sheet, source, skipped)

    if encounter_sheet is None:
        encounter_sheet = encounters_within(note_sheet, note_labels)
    else:
        encounter_sheet = with_note_labels(encounter_sheet, note_sheet, note_labels)

    cohort = apply_window(note_sheet, encounter_sheet, store, source.settings, window_hours)
    if cohort.half_timed and encounters is not None and source.kind == "table":
        _refuse_mistyped_mapping(note_sheet, encounter_sheet, source.settings)
    cohort = replace(cohort, counts=dict(skipped) | cohort.counts, holds_concepts=source.holds_concepts)
    del note_sheet
    _release_memory(len(cohort.notes))
    if not every_version:
        cohort = cohort.latest_versions()
    _release_memory(len(cohort.notes))
    return cohort


def _refuse_mistyped_mapping(notes: Sheet, encounters: Sheet, settings: ReadingSettings) -> None:
    """A site that maps a column of times expects a window, which a slip in the name would switch off."""
    mapped = {column_key(ours): theirs for ours, theirs in settings.columns.items()}
    for table, column in ((notes, "time"), (encounters, "admit_time")):
        if column in mapped and column not in table:
            raise InputError(
                f"{table.name}: no column {quoted(mapped[column])}, which [columns] names for '{column}', "
                "so the window cannot be applied. Correct the name."
            )


def _stored(notes: pa.Table, store: TextStore, columns: Sequence[str] | None) -> pa.Table:
    """Move the text to the store, and leave `TEXT_COLUMNS` in its place. Of the rest, keep `columns`, or else all."""
    names = [name for name in notes.column_names if name != "text"]
    if columns is not None:
        names = [name for name in names if name in columns]
    kept = {name: notes[name] for name in names}
    return pa.table({**kept, **store.append(notes["text"]), "_blank": blank_texts(notes["text"])})


def _with_an_encounter(notes: Sheet, source: NoteSource, skipped: Counter[str]) -> Sheet:
    """A blank encounter id is a fault in a user's table. In an export it is normal, as for an outpatient's note."""
    no_encounter = (notes.text("encounter_id") == "").to_numpy()
    if source.kind == "table" or no_encounter.all():
        notes.refuse(no_encounter, "encounter_id", "is not an id", "Fill it in.")
    if not no_encounter.any():
        return notes
    skipped["notes of no encounter"] = int(no_encounter.sum())
    return notes.take(np.flatnonzero(~no_encounter))


def _release_memory(notes: int) -> None:
    """Arrow's allocator would keep what each step freed, which is several times the size of the index."""
    if notes > _RELEASE_MEMORY_ABOVE_NOTES:
        pa.default_memory_pool().release_unused()


def apply_window(
    notes: Sheet, encounters: Sheet, store: TextStore, settings: ReadingSettings, limit: float | None
) -> Cohort:
    """Every version of the notes that were filed within `limit` hours of admission, and never cancelled.

    `notes` has `TEXT_COLUMNS` in place of the text, which is in `store`.
    """
    encounter = _encounter_rows(notes, encounters)
    listed = encounter >= 0
    withdrawn = np.zeros(len(notes), bool)
    if "cancelled" in notes:
        withdrawn = listed & cancelled(notes, cancellations(notes))
    counts = {
        "notes of encounters that are not in the encounters table": int((~listed).sum()),
        _CANCELLED_REASON: int(withdrawn.sum()),
    }
    kept = listed & ~withdrawn
    if not kept.all():
        notes = notes.take(np.flatnonzero(kept))
        encounter = encounter[kept]

    filed = None
    if "time" in notes:
        filed = TimeColumn.read(notes, "time", settings)
        refuse_mixed_offsets(settings, filed)
    index = _index(notes, encounter, filed)

    window_applied = False
    half_timed = False
    late_notes = 0
    remarks = []
    if limit is not None and filed is not None and "admit_time" in encounters:
        index["hours"] = hours_after_admission(filed, encounters, encounter, settings)
        late = index["hours"] > limit
        untimed = index["hours"].isna() & (settings.blank_time == "exclude")
        index = index[~late & ~untimed]
        window_applied = True
        late_notes = int(late.sum())
        counts[f"notes filed more than {limit:g} hours after admission"] = late_notes
        counts["notes with a blank time"] = int(untimed.sum())
    elif limit is not None:
        half_timed = filed is not None or "admit_time" in encounters
        missing = "time" if filed is None else "admit_time"
        remarks.append(f"There is no `{missing}` column, so no window applies and every note counts.")

    # Ties in time are broken by content, so that the order of rows cannot change a score.
    order = ["encounter"] if filed is None else ["encounter", "filed", "checksum"]
    return Cohort(
        encounters=encounters,
        notes=index.sort_values(order, kind="stable", ignore_index=True),
        store=store,
        window_hours=limit,
        counts=counts,
        remarks=tuple(remarks),
        window_applied=window_applied,
        late_notes=late_notes,
        half_timed=half_timed,
    )


def _encounter_rows(notes: Sheet, encounters: Sheet) -> Array:
    """Each note's row in the encounters table, or -1 if its encounter is not there."""
    ids = pa.array(encounters.frame["encounter_id"])
    rows = np.asarray(pc.index_in(pa.array(notes.frame["encounter_id"]), ids).fill_null(-1))
    if (rows < 0).all():
        raise InputError(
            f"{notes.name}: no encounter_id is in {encounters.name}. Ids are text, so check leading zeros."
        )
    return rows


def _index(notes: Sheet, encounter: Array, filed: TimeColumn | None) -> pd.DataFrame:
    """The note index before any window, with the rows as they were read."""
    carried = ("encounter_id", "note_id", "replaces", *TEXT_COLUMNS)
    columns = {name: notes.frame[name] for name in carried if name in notes}
    columns["encounter"] = encounter
    columns["filed"] = np.full(len(notes), NO_TIME_COLUMN) if filed is None else filed.times.instant
    columns["hours"] = np.full(len(notes), np.nan)
    return note_index(columns)
