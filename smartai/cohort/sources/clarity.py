"""Epic Clarity's note tables. A note has versions, and the text of each is cut into numbered chunks."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from smartai.cohort.sheet import Sheet
from smartai.cohort.sources.mapped import MappedExport
from smartai.cohort.tables import ROW, SKIPPED
from smartai.cohort.text_store import TextStore, bounds_of
from smartai.cohort.times import read_times
from smartai.config import ReadingSettings
from smartai.errors import InputError
from smartai.schema import Array

_DELETED_STATUS = ("4", "deleted")
_VERSIONS_AT_ONCE = 512


class ClarityExport(MappedExport):
    def notes(self) -> Iterator[pa.Table]:
        """Yield a row for each version, with its chunks joined."""
        if not self.settings.timezone:
            raise InputError(
                f"{self.files[0].parent}: Clarity files notes in UTC and admissions in local time. "
                'Set timezone, such as "America/Chicago".'
            )
        versions = self._versions()
        store = TextStore()
        chunks = self._chunks(store)
        chunk_counts = chunks.groupby("version", sort=False).size()
        chunk_bounds = bounds_of(chunk_counts.to_numpy())
        for first in range(0, len(chunk_counts), _VERSIONS_AT_ONCE):
            end = first + _VERSIONS_AT_ONCE
            bounds = chunk_bounds[first : end + 1]
            yield self._joined(
                versions=versions.reindex(chunk_counts.index[first:end]),
                chunks=chunks.iloc[bounds[0] : bounds[-1]],
                bounds=bounds - bounds[0],
                store=store,
            )

    def _versions(self) -> pd.DataFrame:
        """One row for each version, indexed by its id, with its filed time marked as UTC."""
        versions = self.sheet(self.mapping.versions)
        headers = self.sheet(self.mapping.headers)
        if "time" not in versions:
            raise InputError(f"{versions.name}: no column NOTE_FILE_TIME_DTTM, which tells versions apart. Export it.")
        versions.require_unique("version")
        headers.require_unique("note_id")

        in_utc = ReadingSettings(timezone="UTC", date_order=self.settings.date_order)
        filed = read_times(versions, "time", in_utc).instant
        frame = versions.frame.assign(time=np.where(np.isnat(filed), "", np.datetime_as_string(filed, "s", "UTC")))

        # A deleted version withdraws its whole note, though it may have no text of its own.
        withdrawn_notes = frame["note_id"][versions.text("status").str.lower().isin(_DELETED_STATUS)]
        notes = headers.frame.drop(columns=ROW).assign(deleted=headers.text("deleted"))
        frame = frame.merge(notes, how="left", on="note_id").fillna("")
        deleted = (frame["deleted"] != "") | frame["note_id"].isin(withdrawn_notes)
        return frame.assign(cancelled=np.where(deleted, "1", "")).set_index("version")

    def _chunks(self, store: TextStore) -> pd.DataFrame:
        """One row for each chunk, in order of version and line. They come in any order, so their text is stored."""
        parts = []
        for batch in self.batches(self.mapping.notes):
            columns = {name: batch[name] for name in batch.column_names if name != "text"}
            parts.append(pa.table(columns | store.append(batch["text"])))
        sheet = Sheet.of(self.name_of(self.mapping.notes), parts)
        lines = sheet.number("line")
        sheet.refuse(np.isnan(lines), "line", "does not place the chunk", "Export LINE for every row.")

        chunks = sheet.frame.assign(line=lines).sort_values(["version", "line"])
        chunks = chunks.drop_duplicates(["version", "line", "checksum"])
        conflicting = chunks.duplicated(["version", "line"])
        as_written = Sheet(sheet.name, chunks.assign(line=sheet.text("line")))
        as_written.refuse(conflicting, "line", "appears twice for one NOTE_CSN_ID", "Export each chunk once.")
        return chunks

    def _joined(self, versions: pd.DataFrame, chunks: pd.DataFrame, bounds: Array, store: TextStore) -> pa.Table:
        """Row `i` of `versions` has chunks `bounds[i]` to `bounds[i + 1]`. It is all NaN if it was not exported."""
        texts = store.read(chunks["position"].to_numpy(), chunks["size"].to_numpy())
        separator = pa.scalar(self.settings.chunk_separator, pa.large_string())
        columns = versions.fillna("").filter(["encounter_id", "note_id", "time", "type", "cancelled"])
        skipped = np.select(
            [versions["time"].isna(), versions["time"] == ""],
            ["Clarity text with no row in NOTE_ENC_INFO", "versions that were never filed"],
            default="",
        )
        return pa.table(
            {
                "text": pc.binary_join(pa.LargeListArray.from_arrays(bounds, texts), separator),
                **{name: pa.array(values, pa.large_string()) for name, values in columns.items()},
                SKIPPED: skipped,
                ROW: chunks[ROW].to_numpy()[bounds[:-1]],
            }
        )
