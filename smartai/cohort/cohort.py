"""Notes joined to their encounters, windowed and put in order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from smartai.cohort.labels import patient_keys
from smartai.cohort.sheet import Sheet
from smartai.cohort.tables import ROW, Source, read_batches, source_name
from smartai.cohort.text_store import TextStore, bounds_of
from smartai.cohort.times import read_times
from smartai.cohort.window import hours_after_admission, refuse_mixed_offsets, superseded
from smartai.config import Settings
from smartai.errors import InputError
from smartai.schema import NOTE_COLUMNS, Array

BATCH_BYTES = 1 << 20
MAX_NOTE_BYTES = 50_000_000
_STORED = ("position", "size", "checksum")


@dataclass(frozen=True)
class NoteBatch:
    """The notes of consecutive encounters. Row `first + i` of `encounters` has notes `bounds[i]` to `bounds[i + 1]`."""

    encounters: Sheet
    first: int
    bounds: Array
    notes: Any
    texts: Any


@dataclass(frozen=True)
class Cohort:
    """`notes` holds the notes that count, by encounter and then time; their text is in `store`."""

    encounters: Sheet
    notes: Any
    store: TextStore
    window_hours: float | None = None
    counts: dict[str, int] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()

    @property
    def ids(self) -> Any:
        return self.encounters.frame["encounter_id"]

    @property
    def note_counts(self) -> Array:
        return np.bincount(self.notes["encounter"], minlength=len(self.encounters))

    @property
    def text_checksums(self) -> Array:
        """With its id, this recognises an encounter that a model has seen before."""
        return np.bincount(self.notes["encounter"], self.notes["checksum"], len(self.encounters)).astype(int)

    @property
    def synthetic(self) -> bool:
        return bool((self.encounters.binary("synthetic") == 1).any())

    def take(self, encounters: Array) -> "Cohort":
        """The cohort of these encounters, given in ascending order."""
        notes = self.notes[self.notes["encounter"].isin(encounters)].reset_index(drop=True)
        notes["encounter"] = np.searchsorted(encounters, notes["encounter"])
        return replace(self, encounters=self.encounters.take(encounters), notes=notes)

    def latest_versions(self) -> "Cohort":
        """Without earlier versions of a note, and then without empty notes."""
        older, blank = superseded(self.notes), self.notes["_blank"].to_numpy()
        counts = {
            "earlier versions or repeats of a note": int(older.sum()),
            "empty notes": int(blank[~older].sum()),
        }
        return replace(self, notes=self.notes[~older & ~blank].reset_index(drop=True), counts=self.counts | counts)

    def by_patient(self) -> tuple["Cohort", Array]:
        """A cohort with one row for each patient, holding all their notes, and each encounter's row in it."""
        owner = pd.factorize(patient_keys(self.encounters))[0]
        notes = self.notes.assign(encounter=owner[self.notes["encounter"]])
        notes = notes.sort_values(["encounter", "filed"], kind="stable", ignore_index=True)
        patients = self.encounters.take(np.unique(owner, return_index=True)[1])
        return replace(self, encounters=patients, notes=notes), owner

    def batches(self, size: int = BATCH_BYTES) -> Iterator[NoteBatch]:
        """Whole encounters, about `size` bytes at a time."""
        bounds = bounds_of(self.note_counts)
        positions, sizes = self.notes["position"].to_numpy(), self.notes["size"].to_numpy()
        bytes_before = bounds_of(sizes)[bounds]
        first = 0
        while first < len(self.encounters):
            last = min(int(np.searchsorted(bytes_before, bytes_before[first] + size)), len(self.encounters))
            rows = slice(bounds[first], bounds[last])
            texts = self.store.read(positions[rows], sizes[rows])
            yield NoteBatch(
                self.encounters, first, bounds[first : last + 1] - bounds[first], self.notes.iloc[rows], texts
            )
            first = last

    def summary(self) -> list[str]:
        """What was read, and every note that was left out."""
        lines = [f"{len(self.encounters):,} encounters, {len(self.notes):,} notes that count."]
        lines += [f"Left out: {count:,} {reason}." for reason, count in self.counts.items() if count]
        if empty := int((self.note_counts == 0).sum()):
            lines.append(f"{empty:,} encounters have no text that counts.")
        return [*lines, *self.remarks]


def note_batches(source: Source, settings: Settings, needs: Sequence[str] = ("text",)) -> Iterator[Any]:
    """Stream the notes table, numbering rows from 1 where it has no ids."""
    count = 0
    for table in read_batches(source, needs, settings, "notes"):
        sizes = pc.binary_length(table["text"]).to_numpy()
        if sizes.max() > MAX_NOTE_BYTES:
            place = f"{source_name(source, 'notes')}, row {table[ROW][sizes.argmax()]}"
            raise InputError(f"{place}: the note is over {MAX_NOTE_BYTES // 10**6} MB. Split or remove it.")
        numbers = pa.array(np.arange(count + 1, count + len(table) + 1)).cast(pa.large_string())
        count += len(table)
        for column in ("encounter_id", "note_id"):
            if column not in table.column_names:
                table = table.append_column(column, numbers)
        yield table


def _encounters_within(notes: Sheet, rolled_up: Sequence[str]) -> Sheet:
    """One row for each encounter of a file that is both tables. A value may stand on any of its rows."""
    frame = notes.frame.drop(columns=[*NOTE_COLUMNS, *_STORED, "_blank"], errors="ignore")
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


def read_cohort(
    notes: Source,
    encounters: Source | None,
    settings: Settings,
    window_hours: float | None,
    *,
    note_labels: Sequence[str] = (),
    every_version: bool = False,
) -> Cohort:
    """Read both tables. `note_labels` are label columns of the notes, which roll up to the encounter."""
    table = None
    if encounters is not None:
        table = Sheet.read(encounters, "encounter_id", settings, "encounters")
        table.require_unique("encounter_id")
    store, parts = TextStore(), []
    for batch in note_batches(notes, settings, ("text",) if table is None else ("text", "encounter_id")):
        stored = store.append(batch["text"])
        stored["_blank"] = pc.utf8_is_space(batch["text"]).to_numpy() | (stored["size"] == 0)
        wanted = {"encounter_id", "note_id", "time", ROW, *note_labels}
        kept = [name for name in batch.column_names if name != "text" and (table is None or name in wanted)]
        parts.append(pa.table({**{name: batch[name] for name in kept}, **stored}))
    sheet = Sheet.of(source_name(notes, "notes"), parts)
    sheet.refuse(sheet.text("encounter_id") == "", "encounter_id", "is not an id", "Fill it in.")
    if table is None:
        table = _encounters_within(sheet, note_labels)
    elif labelled := [label for label in note_labels if label in sheet and label not in table]:
        rolled = _encounters_within(sheet, labelled).frame[["encounter_id", *labelled]]
        table = Sheet(table.name, table.frame.merge(rolled, how="left", on="encounter_id").fillna(""))
    cohort = _windowed(sheet, table, store, settings, window_hours)
    return cohort if every_version else cohort.latest_versions()


def _windowed(notes: Sheet, encounters: Sheet, store: TextStore, settings: Settings, limit: float | None) -> Cohort:
    ids = pa.array(encounters.frame["encounter_id"])
    encounter = np.asarray(pc.index_in(pa.array(notes.frame["encounter_id"]), ids).fill_null(-1))
    if (encounter < 0).all():
        raise InputError(
            f"{notes.name}: no encounter_id is in {encounters.name}. Ids are text, so check leading zeros."
        )
    counts = {"notes of encounters that are not in the encounters table": int((encounter < 0).sum())}
    notes, encounter = notes.take(np.flatnonzero(encounter >= 0)), encounter[encounter >= 0]
    frame = notes.frame[["encounter_id", "note_id", "_blank", *_STORED]].assign(
        encounter=encounter, filed=0, hours=np.nan
    )
    remarks = []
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
