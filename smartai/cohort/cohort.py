"""Encounters with the notes that count for them."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from smartai.cohort.labels import patient_keys
from smartai.cohort.note_index import BLANK_TIME, NO_TIME_COLUMN, note_index
from smartai.cohort.sheet import Sheet
from smartai.cohort.text_store import TextStore, bounds_of
from smartai.cohort.times import local_clock, local_days, read_times
from smartai.cohort.window import superseded
from smartai.config import ReadingSettings
from smartai.schema import Array
from smartai.support.digests import array_digest
from smartai.support.progress import log

BATCH_BYTES = 1 << 20


@dataclass(frozen=True)
class NoteBatch:
    """The notes of consecutive encounters. Row `first + i` of `encounters` has notes `bounds[i]` to `bounds[i + 1]`."""

    encounters: Sheet
    first: int
    bounds: Array
    notes: pd.DataFrame
    """Rows of the note index, whose columns are in `note_index.NOTE_INDEX`."""
    texts: pa.LargeStringArray
    """The text of each of those rows."""

    @property
    def digest(self) -> str:
        """A digest of all that a score can depend on."""
        encounters = self.encounters.frame.iloc[self.first : self.first + len(self.bounds) - 1]
        tables = (self.notes[["encounter_id", "note_id", "filed", "size", "checksum"]], encounters.filter(["sex"]))
        hashes = [pd.util.hash_pandas_object(table, index=False).to_numpy() for table in tables if table.size]
        return array_digest(self.bounds, *hashes)


@dataclass(frozen=True)
class Cohort:
    """Encounters, an index of the notes that count for them, and the text of those notes."""

    encounters: Sheet
    notes: pd.DataFrame
    """The note index, whose columns are in `note_index.NOTE_INDEX`."""
    store: TextStore
    window_hours: float | None = None
    """The window that was asked for. `window_applied` says whether it could be used."""
    counts: dict[str, int] = field(default_factory=dict)
    """How many notes were left out, under each reason as it is worded for a reader."""
    remarks: tuple[str, ...] = ()
    holds_concepts: bool = False
    """Whether the texts are another tool's lists of CUIs, in place of notes."""
    pooled: bool = False
    """Whether each row already holds the notes of its patient's other encounters that it is to see."""
    window_applied: bool = False
    """Whether the window was computed, which needs `window_hours` and the times of both notes and admissions."""
    late_notes: int = 0
    """How many notes were left out for being filed after the window."""
    half_timed: bool = False
    """Whether the window failed for want of just one of `time` and `admit_time`, which is seldom meant."""

    @property
    def ids(self) -> pd.Series:
        return self.encounters.frame["encounter_id"]

    @property
    def note_counts(self) -> Array:
        return np.bincount(self.notes["encounter"], minlength=len(self.encounters))

    @property
    def text_checksums(self) -> Array:
        """A checksum of each encounter's exact text."""
        sums = np.bincount(self.notes["encounter"], weights=self.notes["checksum"], minlength=len(self.encounters))
        return sums.astype(int)

    @property
    def synthetic(self) -> bool:
        return bool((self.encounters.binary("synthetic") == 1).any())

    @property
    def has_filing_times(self) -> bool:
        """Whether there are notes, and they came with a `time` column."""
        return bool((self.notes["filed"] != NO_TIME_COLUMN).any())

    def months(self, settings: ReadingSettings) -> Array:
        """The month of admission or, without one, of the first note; NaT if neither is known."""
        admitted = local_days(read_times(self.encounters, "admit_time", settings), settings).astype("M8[M]")
        if not self.has_filing_times:
            return admitted
        first_filed = self.notes.groupby("encounter")["filed"].first()
        first_filed = first_filed.reindex(range(len(self.encounters)), fill_value=BLANK_TIME)
        first_note = local_clock(first_filed.to_numpy().astype("M8[us]"), settings.timezone or "UTC")
        return np.where(np.isnat(admitted), first_note.astype("M8[M]"), admitted)

    def take(self, encounters: Array) -> "Cohort":
        """The cohort of these encounters, given in ascending order."""
        notes = self.notes[self.notes["encounter"].isin(encounters)].reset_index(drop=True)
        notes["encounter"] = np.searchsorted(encounters, notes["encounter"])
        return replace(self, encounters=self.encounters.take(encounters), notes=notes)

    def latest_versions(self) -> "Cohort":
        """The cohort without earlier versions of a note, and then without empty notes."""
        older = superseded(self.notes)
        blank = self.notes["_blank"].to_numpy()
        counts = {
            "earlier versions or repeats of a note": int(older.sum()),
            "empty notes": int(blank[~older].sum()),
        }
        return replace(self, notes=self.notes[~older & ~blank].reset_index(drop=True), counts=self.counts | counts)

    def by_patient(self) -> tuple["Cohort", Array]:
        """A cohort with one row for each patient, holding all their notes, and each encounter's row in it."""
        patient, _ = pd.factorize(patient_keys(self.encounters))
        _, first_encounters = np.unique(patient, return_index=True)
        notes = _in_filing_order(self.notes.assign(encounter=patient[self.notes["encounter"]]))
        return replace(self, encounters=self.encounters.take(first_encounters), notes=notes, pooled=True), patient

    def with_history(self, settings: ReadingSettings) -> "Cohort":
        """Each encounter with its patient's earlier admissions, as far as they were filed by its own last note.

        A patient is admitted on 1 March, with notes filed on the 1st and the 20th, and again on 10 March, with a note
        that day. The second encounter borrows the note of the 1st alone, and the first borrows nothing.
        """
        admitted = read_times(self.encounters, "admit_time", settings).instant
        written_in = self.notes["encounter"].to_numpy()
        filed = self.notes["filed"].to_numpy()
        cut_off = admitted.astype(np.int64)
        np.maximum.at(cut_off, written_in, filed)

        # Each encounter is paired with every note of its patient.
        patient, _ = pd.factorize(patient_keys(self.encounters))
        all_encounters = pd.DataFrame({"encounter": np.arange(len(patient)), "patient": patient})
        all_notes = pd.DataFrame({"note": np.arange(len(written_in)), "patient": patient[written_in]})
        pairs = all_encounters.merge(all_notes, on="patient")
        encounter = pairs["encounter"].to_numpy()
        note = pairs["note"].to_numpy()

        borrowed = (admitted[written_in[note]] < admitted[encounter]) & (filed[note] <= cut_off[encounter])
        seen = borrowed | (written_in[note] == encounter)
        notes = self.notes.iloc[note[seen]].assign(encounter=encounter[seen], borrowed=borrowed[seen])
        return replace(self, notes=note_index(_in_filing_order(notes)), pooled=True)

    @property
    def ends_a_partial_chart(self) -> Array:
        """Mark the notes after which a live service would score the encounter, and then score it again.

        Of an encounter's notes filed at 1:00, 2:00, 2:00 and 3:00, the first and the third are marked.
        """
        encounter = self.notes["encounter"].to_numpy()
        filed = self.notes["filed"].to_numpy()
        ends = np.zeros(len(filed), bool)
        ends[:-1] = (encounter[1:] == encounter[:-1]) & (filed[1:] > filed[:-1])
        return ends

    def batches(self, size: int = BATCH_BYTES) -> Iterator[NoteBatch]:
        """Yield whole encounters, about `size` bytes at a time."""
        bounds = bounds_of(self.note_counts)
        positions = self.notes["position"].to_numpy()
        sizes = self.notes["size"].to_numpy()
        bytes_before = bounds_of(sizes)[bounds]
        first = 0
        while first < len(self.encounters):
            end = min(int(np.searchsorted(bytes_before, bytes_before[first] + size)), len(self.encounters))
            rows = slice(bounds[first], bounds[end])
            yield NoteBatch(
                encounters=self.encounters,
                first=first,
                bounds=bounds[first : end + 1] - bounds[first],
                notes=self.notes.iloc[rows],
                texts=self.store.read(positions[rows], sizes[rows]),
            )
            first = end

    def summary(self) -> list[str]:
        """What was read, and every note that was left out."""
        lines = [f"{len(self.encounters):,} encounters, {len(self.notes):,} notes that count."]
        lines += [f"Left out: {count:,} {reason}." for reason, count in self.counts.items() if count]
        if empty := int((self.note_counts == 0).sum()):
            lines.append(f"{empty:,} encounters have no text that counts.")
        return [*lines, *self.remarks]

    def log_summary(self) -> None:
        log.log(logging.WARNING if self.half_timed else logging.INFO, "\n".join(self.summary()))


def _in_filing_order(notes: pd.DataFrame) -> pd.DataFrame:
    return notes.sort_values(["encounter", "filed"], kind="stable", ignore_index=True)
