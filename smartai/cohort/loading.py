"""Reading a source into a cohort: notes joined to their encounters, windowed and put in order."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from smartai.cohort.cohort import BATCH_BYTES, Cohort
from smartai.cohort.limits import MAX_NOTE_BYTES
from smartai.cohort.markup import without_markup
from smartai.cohort.sheet import Sheet
from smartai.cohort.sources import Opened, open_notes
from smartai.cohort.tables import ROW, SKIPPED, Source, source_name
from smartai.cohort.text_store import TextStore, blank_texts
from smartai.cohort.times import read_times
from smartai.cohort.window import cancellations, cancelled, hours_after_admission, refuse_mixed_offsets
from smartai.config import ReadingSettings
from smartai.errors import InputError
from smartai.schema import NOTE_COLUMNS
from smartai.support.progress import log

_STORED = ("position", "size", "checksum", "_blank")


def note_batches(opened: Opened, name: str, skipped: Counter[str]) -> Iterator[Any]:
    """Stream the notes as plain text, about a megabyte at a time, numbering rows from 1 where they have no ids."""
    count = 0
    for table in opened.reader.notes():
        if SKIPPED in table.column_names:
            skipped.update(filter(None, table[SKIPPED].to_pylist()))
            table = table.filter(pc.equal(table[SKIPPED], "")).drop_columns(SKIPPED)
        sizes = pc.binary_length(table["text"]).to_numpy()
        if sizes.max(initial=0) > MAX_NOTE_BYTES:
            place = f"{name}, row {table[ROW][sizes.argmax()]}"
            raise InputError(f"{place}: the note is over {MAX_NOTE_BYTES // 10**6} MB. Split or remove it.")
        table = table.set_column(table.column_names.index("text"), "text", without_markup(table["text"]))
        numbers = pa.array(np.arange(count + 1, count + len(table) + 1)).cast(pa.large_string())
        count += len(table)
        for column in ("encounter_id", "note_id"):
            if column not in table.column_names:
                table = table.append_column(column, numbers)
        starts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // (3 * BATCH_BYTES // 2), prepend=-1))
        yield from (table[start:end] for start, end in zip(starts, [*starts[1:], len(table)], strict=False))
    if not count:
        left_out = "".join(f"; it has {number:,} {reason}" for reason, number in skipped.items())
        raise InputError(f"{name}: holds no notes{left_out}. Check the path and the export.")


def text_batches(notes: Source, settings: ReadingSettings) -> Iterator[Any]:
    """Every version of every note that was never cancelled, for work that needs no encounters."""
    opened, name, skipped = open_notes(notes, settings, text=True), source_name(notes, "notes"), Counter[str]()
    if opened.holds_concepts:
        raise InputError(f"{name}: holds CUIs and no text. Train or screen with it, or give the notes.")

    def ids(table: Any) -> Sheet:
        return Sheet.of(name, [table.select(["encounter_id", "note_id", "cancelled", ROW])])

    @cache
    def withdrawn() -> pd.DataFrame:
        """A cancellation may come after its note, so a source with that column is read twice."""
        tables = (table for table in note_batches(opened, name, Counter()) if "cancelled" in table.column_names)
        return pd.concat([cancellations(ids(table)) for table in tables])

    for table in note_batches(opened, name, skipped):
        if "cancelled" in table.column_names:
            marked = cancelled(ids(table), withdrawn())
            skipped["rows of cancelled or deleted notes"] += int(marked.sum())
            table = table.filter(~marked)
        yield table
    for reason, count in (+skipped).items():
        log.info(f"Left out: {count:,} {reason}.")


def _encounters_within(notes: Sheet, rolled_up: Sequence[str]) -> Sheet:
    """One row for each encounter of a file that is both tables. A value may stand on any of its rows."""
    frame = notes.frame.drop(columns=[*NOTE_COLUMNS, *_STORED], errors="ignore")
    codes, ids = pd.factorize(frame["encounter_id"])
    if len(ids) == len(frame):
        return Sheet(notes.name, frame)
    result = frame.drop_duplicates("encounter_id").reset_index(drop=True)
    faults = {}
    for column in frame.columns.difference(["encounter_id", ROW]):
        if column in rolled_up:
            highest = pd.Series(notes.binary(column)).groupby(codes).max()
            result[column] = highest.map({0.0: "0", 1.0: "1"}).fillna("").astype("str")
            continue
        given = frame[column].where(frame[column] != "")
        result[column] = given.groupby(codes).first().fillna("")
        differs = given.notna().to_numpy() & (given.to_numpy() != result[column].to_numpy()[codes])
        try:
            notes.refuse(differs, column, "differs from the encounter's earlier row", "Make them agree.")
        except InputError as fault:
            faults[column] = fault
    return Sheet(notes.name, result, faults)


def _given_encounters(encounters: Source | None, opened: Opened) -> Sheet | None:
    """The export's own table, or the user's. Given both, the user's rows take the columns that they lack."""
    own = opened.reader.encounters()
    if own is not None:
        own.require_unique("encounter_id")
    if encounters is None:
        return own
    table = Sheet.read(encounters, "encounter_id", opened.settings, "encounters")
    table.require_unique("encounter_id")
    if own is None:
        return table
    lacking = ["encounter_id", *own.frame.columns.difference(table.frame.columns)]
    return replace(table, frame=table.frame.merge(own.frame[lacking], how="left", on="encounter_id").fillna(""))


def _release_memory(notes: int) -> None:
    """Arrow's allocator would keep what each step freed, which is several times the size of the index."""
    if notes > 50_000:
        pa.default_memory_pool().release_unused()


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
    opened = open_notes(notes, settings, ("text",) if encounters is None else ("text", "encounter_id"), text)
    table, name = _given_encounters(encounters, opened), source_name(notes, "notes")
    store, parts, skipped = TextStore(), [], Counter[str]()
    wanted = {"encounter_id", "note_id", "time", "replaces", "cancelled", ROW, *note_labels}
    for batch in note_batches(opened, name, skipped):
        stored = store.append(batch["text"])
        stored["_blank"] = blank_texts(batch["text"])
        kept = [column for column in batch.column_names if column != "text" and (table is None or column in wanted)]
        parts.append(pa.table({**{column: batch[column] for column in kept}, **stored}))
    sheet = Sheet.of(name, parts)
    del parts
    _release_memory(len(sheet))
    unowned = (sheet.text("encounter_id") == "").to_numpy()
    if opened.kind == "table" or unowned.all():
        sheet.refuse(unowned, "encounter_id", "is not an id", "Fill it in.")
    elif unowned.any():
        skipped["notes of no encounter"] = int(unowned.sum())
        sheet = sheet.take(np.flatnonzero(~unowned))
    if table is None:
        table = _encounters_within(sheet, note_labels)
    elif labelled := [label for label in note_labels if label in sheet and label not in table]:
        rolled = _encounters_within(sheet, labelled).frame[["encounter_id", *labelled]]
        table = Sheet(table.name, table.frame.merge(rolled, how="left", on="encounter_id").fillna(""))
    cohort = windowed(sheet, table, store, opened.settings, window_hours)
    cohort = replace(cohort, counts=dict(skipped) | cohort.counts, holds_concepts=opened.holds_concepts)
    del sheet
    _release_memory(len(cohort.notes))
    cohort = cohort if every_version else cohort.latest_versions()
    _release_memory(len(cohort.notes))
    return cohort


def windowed(
    notes: Sheet, encounters: Sheet, store: TextStore, settings: ReadingSettings, limit: float | None
) -> Cohort:
    """Every version of the notes that were filed by the cut-off, and never cancelled."""
    ids = pa.array(encounters.frame["encounter_id"])
    encounter = np.asarray(pc.index_in(pa.array(notes.frame["encounter_id"]), ids).fill_null(-1))
    if (encounter < 0).all():
        raise InputError(
            f"{notes.name}: no encounter_id is in {encounters.name}. Ids are text, so check leading zeros."
        )
    withdrawn = (encounter >= 0) & ("cancelled" in notes and cancelled(notes, cancellations(notes)))
    counts = {
        "notes of encounters that are not in the encounters table": int((encounter < 0).sum()),
        "rows of cancelled or deleted notes": int(withdrawn.sum()),
    }
    if not (kept := (encounter >= 0) & ~withdrawn).all():
        notes, encounter = notes.take(np.flatnonzero(kept)), encounter[kept]
    frame = notes.frame.filter(["encounter_id", "note_id", "replaces", *_STORED])
    frame, remarks = frame.assign(encounter=encounter, filed=0, hours=np.nan), []
    if "time" in notes:
        filed = read_times(notes, "time", settings)
        frame["filed"] = filed.instant.astype(np.int64)
        refuse_mixed_offsets(settings, (notes, "time", filed))
    if limit is not None and "time" in notes and "admit_time" in encounters:
        frame["hours"] = hours_after_admission(notes, filed, encounters, encounter, settings)
        late = frame["hours"] > limit
        untimed = frame["hours"].isna() & (settings.blank_time == "exclude")
        counts[f"notes filed more than {limit:g} hours after admission"] = int(late.sum())
        counts["notes with a blank time"] = int(untimed.sum())
        frame = frame[~late & ~untimed]
    elif limit is not None:
        missing = "`admit_time`" if "time" in notes else "`time`"
        remarks.append(f"There is no {missing} column, so no window applies and every note counts.")
    # Ties in time are broken by content, so that the order of rows cannot change a score.
    order = ["encounter", "filed", "checksum"] if "time" in notes else ["encounter"]
    frame = frame.sort_values(order, kind="stable", ignore_index=True)
    return Cohort(encounters, frame, store, limit, counts, tuple(remarks))
