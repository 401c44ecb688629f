"""Screening and extraction over Spark DataFrames. Each executor runs the same `Screener` as one machine does."""

import io
import tempfile
import zipfile
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from smartai.bundle import Bundle
from smartai.cohort.tables import our_names
from smartai.concept_extraction.extractor import Extractor
from smartai.config import Settings
from smartai.errors import InputError
from smartai.schema import NOTE_COLUMNS
from smartai.screening import Screener

_CHUNK_BYTES = 32 << 20
_PROBE = pd.DataFrame({"encounter_id": ["probe"], "text": ["heroin"]})


def _packed(settings: Settings, model: Path | str | None) -> tuple[str, bytes]:
    """The settings and every file that they or the model need, so that executors need no shared disk."""
    files = {"vocab": settings.vocab, "model": model and Bundle(model).folder}
    own = {
        kind: {f"{kind}/{i}/{p.name}": p for i, p in enumerate(getattr(settings, kind))}
        for kind in ("lexicons", "rules")
    }
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, path in (files | own["lexicons"] | own["rules"]).items():
            if isinstance(path, Path):
                for file in (path, *path.rglob("*")):
                    archive.write(file, Path(name, file.relative_to(path)))
    update: dict[str, Any] = {"vocab": settings.vocab and Path("vocab"), "columns": {}, "database": None, "workers": 1}
    moved = settings.model_copy(update=update | {kind: list(map(Path, names)) for kind, names in own.items()})
    return moved.model_dump_json(exclude_unset=True), data.getvalue()


@lru_cache(1)
def _unpacked(packed: tuple[str, bytes], what: str) -> tuple[Any, Any]:
    """An executor builds this once. The folder is returned so that it lives as long."""
    folder = tempfile.TemporaryDirectory()
    with zipfile.ZipFile(io.BytesIO(packed[1])) as archive:
        archive.extractall(folder.name)
    settings = Settings.model_validate_json(packed[0], context={"folder": Path(folder.name)})
    if what == "extractor":
        return Extractor.from_settings(settings), folder
    model = Path(folder.name, "model")
    return Screener.load(model, settings) if model.is_dir() else Screener.from_rules(what, settings), folder


def _named(table: Any, settings: Settings, role: str, *needs: str) -> Any:
    table = table.toDF(*our_names(table.columns, settings))
    for need in set(needs) - set(table.columns):
        raise InputError(f"The {role} DataFrame: no column '{need}'. Rename yours, or map it in the settings.")
    return table.withColumn("encounter_id", table["encounter_id"].cast("string"))


def _mapped(rows: Any, work: Any, example: pd.DataFrame) -> Any:
    from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

    spark_schema = from_arrow_schema(pa.Schema.from_pandas(example, preserve_index=False))
    schema = to_arrow_schema(spark_schema)

    def convert(batches: Iterator[Any]) -> Iterator[Any]:
        for frame in work(batches):
            yield from pa.Table.from_pandas(frame, preserve_index=False).cast(schema).to_batches()

    return rows.mapInArrow(convert, spark_schema)


def _whole_units(batches: Iterator[Any]) -> Iterator[pd.DataFrame]:
    """Chunks of rows sorted by `_unit`, none of which cuts a unit in two."""
    held: list[Any] = []
    size = 0
    for batch in batches:
        held.append(pa.Table.from_batches([batch]))
        size += batch.nbytes
        units = batch["_unit"].to_pandas()
        if size > _CHUNK_BYTES and (cut := int((units != units.iloc[-1]).sum())):
            yield pa.concat_tables([*held[:-1], held[-1][:cut]]).to_pandas()
            held, size = [held[-1][cut:]], 0
    if held:
        yield pa.concat_tables(held).to_pandas()


def screen(
    notes: Any,
    encounters: Any = None,
    *,
    model: Path | str | None = None,
    task: str | None = None,
    settings: Settings | None = None,
) -> Any:
    """The scores table as a Spark DataFrame, from a run or bundle on the driver or else from the task's rules."""
    from pyspark.sql import functions as sql

    settings = settings or Settings()
    packed, name = _packed(settings, model), task or settings.task
    local = _unpacked(packed, name)[0]
    rows = _named(notes, settings, "notes", "encounter_id", "text").withColumn(
        "_order", sql.monotonically_increasing_id()
    )
    about = None
    if encounters is not None:
        encounters = _named(encounters, settings, "encounters", "encounter_id").withColumn(
            "_row_id", sql.monotonically_increasing_id()
        )
        about = [name for name in encounters.columns if name not in NOTE_COLUMNS]
        rows = encounters.select(about).join(rows.drop(*set(about) - {"encounter_id"}), "encounter_id", "left")
    unit = sql.concat(sql.lit("e"), "encounter_id")
    if local.task.unit == "patient" and "patient_id" in rows.columns:
        patient = sql.nullif(sql.trim(rows["patient_id"].cast("string")), sql.lit(""))
        unit = sql.coalesce(sql.concat(sql.lit("p"), patient), unit)
    rows = rows.withColumn("_unit", unit).repartition("_unit").sortWithinPartitions("_unit", "_order")
    shipped = notes.sparkSession.sparkContext.broadcast(packed)

    def work(batches: Iterator[Any]) -> Iterator[pd.DataFrame]:
        screener = _unpacked(shipped.value, name)[0]
        for chunk in _whole_units(batches):
            yield screener.screen(chunk, chunk[about].drop_duplicates("_row_id") if about else None)

    groups = dict.fromkeys((local.calibration.by or "").split("+"), "")
    return _mapped(rows, work, local.screen(_PROBE.assign(**groups)))


def extract(notes: Any, *, settings: Settings | None = None) -> Any:
    """The mentions table as a Spark DataFrame. The notes need both ids."""
    settings = settings or Settings()
    packed = _packed(settings, None)
    rows = _named(notes, settings, "notes", "encounter_id", "note_id", "text")
    if together := "cancelled" in rows.columns:
        rows = rows.withColumn("_unit", rows["encounter_id"]).repartition("_unit").sortWithinPartitions("_unit")
    shipped, one = notes.sparkSession.sparkContext.broadcast(packed), Settings(workers=1)

    def work(batches: Iterator[Any]) -> Iterator[pd.DataFrame]:
        extractor = _unpacked(shipped.value, "extractor")[0]
        chunks = _whole_units(batches) if together else (batch.to_pandas() for batch in batches)
        return (extractor.extract(chunk, one) for chunk in chunks)

    return _mapped(rows, work, _unpacked(packed, "extractor")[0].extract(_PROBE))
