"""Epic Clarity's note tables: chunks of versions of notes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smartai.cohort.sheet import Sheet
from smartai.cohort.sources.mapped import MappedExport
from smartai.cohort.tables import ROW, SKIPPED
from smartai.cohort.text_store import TextStore, bounds_of
from smartai.cohort.times import read_times
from smartai.errors import InputError

_DELETED_STATUS = ("4", "deleted")
_VERSIONS_AT_ONCE = 512


class ClarityExport(MappedExport):
    def _versions(self) -> Any:
        """One row for each version, with its filed time marked as UTC."""
        versions, headers = self.sheet("versions"), self.sheet("headers")
        if "time" not in versions:
            raise InputError(f"{versions.name}: no column NOTE_FILE_TIME_DTTM, which tells versions apart. Export it.")
        versions.require_unique("version")
        headers.require_unique("note_id")
        filed = read_times(versions, "time", self.settings.model_copy(update={"timezone": "UTC"})).instant
        frame = versions.frame.assign(time=np.where(np.isnat(filed), "", np.datetime_as_string(filed, "s", "UTC")))
        # A deleted version withdraws its whole note, though it may have no text of its own.
        withdrawn = frame["note_id"][versions.text("status").str.lower().isin(_DELETED_STATUS)]
        frame = frame.merge(
            headers.frame.drop(columns=ROW).assign(deleted=headers.text("deleted")), how="left", on="note_id"
        )
        frame = frame.fillna("")
        deleted = (frame["deleted"] != "") | frame["note_id"].isin(withdrawn)
        return frame.assign(cancelled=np.where(deleted, "1", "")).set_index("version")

    def notes(self) -> Iterator[Any]:
        if not self.settings.timezone:
            raise InputError(
                f"{self.files[0].parent}: Clarity files notes in UTC and admissions in local time. "
                'Set timezone, such as "America/Chicago".'
            )
        versions, store = self._versions(), TextStore()
        parts = [
            pa.table({**dict(zip(t.column_names[1:], t.columns[1:], strict=True)), **store.append(t["text"])})
            for t in self.batches("notes")
        ]
        sheet = Sheet.of(str(self.paths("notes")[0]), parts)
        lines = sheet.number("line")
        sheet.refuse(np.isnan(lines), "line", "does not place the chunk", "Export LINE for every row.")
        chunks = (
            sheet.frame.assign(line=lines)
            .sort_values(["version", "line"])
            .drop_duplicates(["version", "line", "checksum"])
        )
        Sheet(sheet.name, chunks.assign(line=sheet.text("line"))).refuse(
            chunks.duplicated(["version", "line"]),
            "line",
            "appears twice for one NOTE_CSN_ID",
            "Export each chunk once.",
        )
        counts = chunks.groupby("version", sort=False).size()
        bounds = bounds_of(counts.to_numpy())
        separator = pa.scalar(self.settings.chunk_separator, pa.large_string())
        for first in range(0, len(counts), _VERSIONS_AT_ONCE):
            edges = bounds[first : first + _VERSIONS_AT_ONCE + 1]
            some = chunks.iloc[edges[0] : edges[-1]]
            texts = store.read(some["position"].to_numpy(), some["size"].to_numpy())
            about = versions.reindex(counts.index[first : first + _VERSIONS_AT_ONCE])
            reasons = ["Clarity text with no row in NOTE_ENC_INFO", "versions that were never filed"]
            columns = about.fillna("").filter(["encounter_id", "note_id", "time", "type", "cancelled"])
            yield pa.table(
                {
                    "text": pc.binary_join(pa.LargeListArray.from_arrays(edges - edges[0], texts), separator),
                    **{name: pa.array(values, pa.large_string()) for name, values in columns.items()},
                    SKIPPED: np.select([about["time"].isna(), about["time"] == ""], reasons, ""),
                    ROW: some[ROW].to_numpy()[edges[:-1] - edges[0]],
                }
            )
