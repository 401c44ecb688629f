"""Screening and extraction over Spark DataFrames. Each executor runs the same `Screener` as one machine does."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd
import pyarrow as pa

from smartai.bundle import Bundle
from smartai.cohort.tables import our_names
from smartai.concept_extraction.extractor import Extractor
from smartai.config import ReadingSettings, Settings, with_changes
from smartai.errors import InputError
from smartai.schema import NOTE_COLUMNS
from smartai.screening import Screener
from smartai.support.archives import pack, unpacked

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_CHUNK_BYTES = 32 << 20
# Scoring this on the driver shows the columns of the result.
_PROBE = pd.DataFrame({"encounter_id": ["probe"], "text": ["heroin"]})
_MODEL = "model"
# Rows with the same unit must reach one executor together.
_UNIT = "_unit"


class _Shipment(NamedTuple):
    """The settings as JSON, and every file that they or the model need, so that executors need no shared disk."""

    settings: str
    files: bytes


def _shipment(settings: Settings, model: Path | str | None = None, task: str | None = None) -> _Shipment:
    lexicons = {f"lexicons/{number}/{path.name}": path for number, path in enumerate(settings.lexicons)}
    rules = {f"rules/{number}/{path.name}": path for number, path in enumerate(settings.rules)}
    files = lexicons | rules
    changes: dict[str, object] = {"task": task, "lexicons": list(lexicons), "rules": list(rules), "workers": 1}
    if settings.vocab:
        files["vocab"] = settings.vocab
        changes["vocab"] = "vocab"
    if model is not None:
        files[_MODEL] = Bundle(model).folder
    # The driver renames the columns, and a database's URL may hold a password.
    shipped = with_changes(settings, changes).model_dump_json(exclude_unset=True, exclude={"columns", "database"})
    return _Shipment(shipped, pack(files))


class _Worker:
    def __init__(self, shipment: _Shipment) -> None:
        self._folder = unpacked(shipment.files, owner=self)
        self.settings = Settings.model_validate_json(shipment.settings, context={"folder": self._folder})

    @cached_property
    def extractor(self) -> Extractor:
        return Extractor.from_settings(self.settings.extraction)

    @cached_property
    def screener(self) -> Screener:
        if (self._folder / _MODEL).is_dir():
            return Screener.load(self._folder / _MODEL, self.settings)
        return Screener.from_rules(settings=self.settings)


@lru_cache(1)
def _worker(shipment: _Shipment) -> _Worker:
    """An executor builds this once, however many partitions it is given."""
    return _Worker(shipment)


def _with_our_names(table: "DataFrame", reading: ReadingSettings, role: str, needs: list[str]) -> "DataFrame":
    table = table.toDF(*our_names(table.columns, reading))
    for need in needs:
        if need not in table.columns:
            raise InputError(f"The {role} DataFrame: no column '{need}'. Rename yours, or map it in the settings.")
    return table


def _with_text_ids(table: "DataFrame") -> "DataFrame":
    return table.withColumn("encounter_id", table["encounter_id"].cast("string"))


def _with_ids_of(notes: "DataFrame", results: "DataFrame") -> "DataFrame":
    """The results, with their ids in the notes' own types."""
    for name in ("encounter_id", "note_id"):
        if name in results.columns:
            results = results.withColumn(name, results[name].cast(notes.schema[name].dataType))
    return results


def _mapped(
    rows: "DataFrame", work: Callable[[Iterator[pa.RecordBatch]], Iterable[pd.DataFrame]], example: pd.DataFrame
) -> "DataFrame":
    from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

    spark_schema = from_arrow_schema(pa.Schema.from_pandas(example, preserve_index=False))
    arrow_schema = to_arrow_schema(spark_schema)

    def convert(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for frame in work(batches):
            yield from pa.Table.from_pandas(frame, preserve_index=False).cast(arrow_schema).to_batches()

    return rows.mapInArrow(convert, spark_schema)


def _whole_units(batches: Iterator[pa.RecordBatch]) -> Iterator[pd.DataFrame]:
    """Chunks of rows that are sorted by their unit, none of which cuts a unit in two."""
    held: list[pa.Table] = []
    size = 0
    for batch in batches:
        rows = pa.Table.from_batches([batch])
        size += batch.nbytes
        units = batch[_UNIT].to_pandas()
        # The last unit may go on in the next batch.
        complete = int((units != units.iloc[-1]).sum())
        if size > _CHUNK_BYTES and complete:
            yield pa.concat_tables([*held, rows[:complete]]).to_pandas()
            held = [rows[complete:]]
            size = 0
        else:
            held.append(rows)
    if held:
        yield pa.concat_tables(held).to_pandas()


def screen(
    notes: "DataFrame",
    encounters: "DataFrame | None" = None,
    *,
    model: Path | str | None = None,
    task: str | None = None,
    settings: Settings | None = None,
) -> "DataFrame":
    """The scores table as a Spark DataFrame, from a run or bundle on the driver or else from the task's rules."""
    from pyspark.sql import functions as sql

    settings = settings or Settings()
    shipment = _shipment(settings, model, task)
    on_driver = _worker(shipment).screener
    notes = _with_our_names(notes, settings.reading, "notes", ["encounter_id", "text"])
    rows = _with_text_ids(notes).withColumn("_order", sql.monotonically_increasing_id())
    id_source = notes
    encounter_columns = []
    if encounters is not None:
        id_source = _with_our_names(encounters, settings.reading, "encounters", ["encounter_id"])
        # The join repeats each encounter for each of its notes, and this tells those copies from real duplicates.
        encounters = _with_text_ids(id_source).withColumn("_row_id", sql.monotonically_increasing_id())
        encounter_columns = [name for name in encounters.columns if name not in NOTE_COLUMNS]
        notes_alone = rows.drop(*set(encounter_columns) - {"encounter_id"})
        rows = encounters.select(encounter_columns).join(notes_alone, "encounter_id", "left")
    unit = sql.concat(sql.lit("e"), "encounter_id")
    if on_driver.task.unit == "patient" and "patient_id" in rows.columns:
        patient = sql.nullif(sql.trim(rows["patient_id"].cast("string")), sql.lit(""))
        unit = sql.coalesce(sql.concat(sql.lit("p"), patient), unit)
    rows = rows.withColumn(_UNIT, unit).repartition(_UNIT).sortWithinPartitions(_UNIT, "_order")
    shipped = notes.sparkSession.sparkContext.broadcast(shipment)

    def work(batches: Iterator[pa.RecordBatch]) -> Iterator[pd.DataFrame]:
        screener = _worker(shipped.value).screener
        for chunk in _whole_units(batches):
            their_encounters = chunk[encounter_columns].drop_duplicates("_row_id") if encounter_columns else None
            yield screener.screen(chunk, their_encounters)

    calibrated_by = on_driver.calibration.by.split("+") if on_driver.calibration.by else []
    example = on_driver.screen(_PROBE.assign(**dict.fromkeys(calibrated_by, "")))
    return _with_ids_of(id_source, _mapped(rows, work, example))


def extract(notes: "DataFrame", *, settings: Settings | None = None) -> "DataFrame":
    """The mentions table as a Spark DataFrame. The notes need both ids."""
    settings = settings or Settings()
    shipment = _shipment(settings)
    notes = _with_our_names(notes, settings.reading, "notes", ["encounter_id", "note_id", "text"])
    rows = _with_text_ids(notes).withColumn("note_id", notes["note_id"].cast("string"))
    # A cancellation must meet the note that it cancels.
    needs_whole_encounters = "cancelled" in rows.columns
    if needs_whole_encounters:
        rows = rows.withColumn(_UNIT, rows["encounter_id"]).repartition(_UNIT).sortWithinPartitions(_UNIT)
    shipped = notes.sparkSession.sparkContext.broadcast(shipment)

    def work(batches: Iterator[pa.RecordBatch]) -> Iterator[pd.DataFrame]:
        extractor = _worker(shipped.value).extractor
        chunks = _whole_units(batches) if needs_whole_encounters else (batch.to_pandas() for batch in batches)
        return (extractor.extract(chunk, Settings(workers=1)) for chunk in chunks)

    return _with_ids_of(notes, _mapped(rows, work, _worker(shipment).extractor.extract(_PROBE)))
