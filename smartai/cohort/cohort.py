"""Encounters with the notes that count for them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from smartai.cohort.labels import patient_keys
from smartai.cohort.sheet import Sheet
from smartai.cohort.text_store import TextStore, bounds_of
from smartai.cohort.times import local_days, read_times
from smartai.cohort.window import superseded
from smartai.config import ReadingSettings
from smartai.schema import Array
from smartai.support.digests import array_digest

BATCH_BYTES = 1 << 20


@dataclass(frozen=True)
class NoteBatch:
    """The notes of consecutive encounters. Row `first + i` of `encounters` has notes `bounds[i]` to `bounds[i + 1]`."""

    encounters: Sheet
    first: int
    bounds: Array
    notes: Any
    texts: Any

    @property
    def digest(self) -> str:
        """Of all that a score can depend on."""
        rows = self.encounters.frame.iloc[self.first : self.first + len(self.bounds) - 1]
        notes = self.notes[["encounter_id", "note_id", "filed", "size", "checksum"]]
        hashed = (
            pd.util.hash_pandas_object(table, index=False).to_numpy()
            for table in (notes, rows.filter(["sex"]))
            if table.size
        )
        return array_digest(self.bounds, *hashed)


@dataclass(frozen=True)
class Cohort:
    """`notes` holds the notes that count, by encounter and then time; their text is in `store`.

    In a `pooled` cohort, a row already holds the notes of its patient's other encounters that it is to see.
    """

    encounters: Sheet
    notes: Any
    store: TextStore
    window_hours: float | None = None
    counts: dict[str, int] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()
    holds_concepts: bool = False
    pooled: bool = False

    @property
    def ids(self) -> Any:
        return self.encounters.frame["encounter_id"]

    @property
    def note_counts(self) -> Array:
        return np.bincount(self.notes["encounter"], minlength=len(self.encounters))

    @property
    def text_checksums(self) -> Array:
        """Of each encounter's exact text."""
        return np.bincount(self.notes["encounter"], self.notes["checksum"], len(self.encounters)).astype(int)

    @property
    def synthetic(self) -> bool:
        return bool((self.encounters.binary("synthetic") == 1).any())

    def months(self, settings: ReadingSettings) -> Array:
        """The month of admission or, without one, of the first note; NaT if neither is known."""
        months = local_days(read_times(self.encounters, "admit_time", settings), settings).astype("M8[M]")
        if self.notes["filed"].any():
            first = (
                self.notes.groupby("encounter")["filed"]
                .first()
                .reindex(range(len(months)), fill_value=np.iinfo(np.int64).min)
            )
            filed = pd.DatetimeIndex(first.to_numpy().astype("M8[us]"), tz="UTC").tz_convert(settings.timezone or "UTC")
            months = np.where(np.isnat(months), filed.tz_localize(None).to_numpy().astype("M8[M]"), months)
        return months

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
        return replace(self, encounters=patients, notes=notes, pooled=True), owner

    def with_history(self, settings: ReadingSettings) -> "Cohort":
        """Each encounter with its patient's earlier admissions, as far as they were filed by its own last note."""
        admitted = read_times(self.encounters, "admit_time", settings).instant
        source = self.notes["encounter"].to_numpy()
        until = admitted.astype(np.int64)
        np.maximum.at(until, source, self.notes["filed"].to_numpy())
        patient = pd.factorize(patient_keys(self.encounters))[0]
        rows = pd.DataFrame({"row": np.arange(len(patient)), "patient": patient})
        pairs = rows.merge(pd.DataFrame({"note": np.arange(len(source)), "patient": patient[source]}))
        row, note = pairs["row"].to_numpy(), pairs["note"].to_numpy()
        earlier = (admitted[source[note]] < admitted[row]) & (self.notes["filed"].to_numpy()[note] <= until[row])
        seen = earlier | (source[note] == row)
        notes = self.notes.iloc[note[seen]].assign(encounter=row[seen], borrowed=earlier[seen])
        notes = notes.sort_values(["encounter", "filed"], kind="stable", ignore_index=True)
        return replace(self, notes=notes, pooled=True)

    @property
    def ends_a_partial_chart(self) -> Array:
        """The notes after which a live service would score the encounter, and then score it again."""
        encounter, filed = self.notes["encounter"].to_numpy(), self.notes["filed"].to_numpy()
        return np.append((encounter[1:] == encounter[:-1]) & (filed[1:] > filed[:-1]), False)[: len(filed)]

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
