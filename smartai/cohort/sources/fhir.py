"""FHIR R4 resources, singly or as a bulk export."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from smartai.cohort.formats import json_lines
from smartai.cohort.sheet import Sheet
from smartai.cohort.sources.encounter_table import joined_encounters
from smartai.cohort.sources.records import NOT_TEXT, NOTE_FIELDS, Record, attachment_text, record_tables
from smartai.cohort.tables import SKIPPED
from smartai.config import ReadingSettings
from smartai.errors import InputError

Resource = dict[str, Any]


def values(node: Any, path: str) -> list[Any]:
    """Everything at a dotted path, through any lists on the way."""
    found = [node]
    for key in path.split("."):
        children = [item[key] for item in found if isinstance(item, dict) and item.get(key) is not None]
        found = [item for child in children for item in (child if isinstance(child, list) else [child])]
    return found


def text_at(node: Any, *paths: str) -> str:
    return next((value for path in paths for value in values(node, path) if isinstance(value, str) and value), "")


def _referenced(node: Any, path: str) -> str:
    """`Encounter/7`, a full URL, or `urn:uuid:7`, as `7`."""
    reference = text_at(node, f"{path}.reference").partition("/_history")[0]
    return reference.removeprefix("urn:uuid:").rpartition("/")[2].rpartition("|")[2] or text_at(
        node, f"{path}.identifier.value"
    )


def document_record(resource: Resource, place: str) -> Record:
    """A `superseded` document counts until the one that names it in `relatesTo` is filed."""
    attachments = sorted(values(resource, "content.attachment"), key=lambda a: "plain" not in text_at(a, "contentType"))
    texts = (attachment_text(text_at(a, "data"), text_at(a, "contentType") or "text", place) for a in attachments)
    text = next((text for text in texts if text is not None), None)
    cancelled = "entered-in-error" in (resource.get("status"), resource.get("docStatus"))
    replaced = [r for r in values(resource, "relatesTo") if text_at(r, "code") == "replaces"]
    return {
        "encounter_id": _referenced(resource, "context.encounter"),
        "note_id": text_at(resource, "id", "masterIdentifier.value", "identifier.value"),
        "time": text_at(resource, "date", "content.attachment.creation"),
        "type": text_at(resource, "type.text", "type.coding.display"),
        "text": text or "",
        "replaces": _referenced(replaced[0], "target") if replaced else "",
        "cancelled": "1" * cancelled,
        SKIPPED: NOT_TEXT if text is None and not cancelled else "",
    }


def encounter_record(resource: Resource, place: str) -> Record:
    return {
        "encounter_id": text_at(resource, "id"),
        "patient_id": _referenced(resource, "subject"),
        "admit_time": text_at(resource, "period.start"),
    }


def _us_core(resource: Resource, name: str) -> str:
    own = [e for e in values(resource, "extension") if text_at(e, "url").endswith(f"us-core-{name}")]
    parts = [part for extension in own for part in values(extension, "extension")]
    categories = [
        text_at(p, "valueCoding.display", "valueCoding.code") for p in parts if text_at(p, "url") == "ombCategory"
    ]
    return ", ".join(categories) or next((text_at(p, "valueString") for p in parts if text_at(p, "url") == "text"), "")


def _patient_record(resource: Resource, place: str) -> Record:
    return {
        "patient_id": text_at(resource, "id"),
        "sex": text_at(resource, "gender"),
        "birth_date": text_at(resource, "birthDate"),
        "race": _us_core(resource, "race"),
        "ethnicity": _us_core(resource, "ethnicity"),
    }


def _condition_record(resource: Resource, place: str) -> Record:
    codes = [text_at(c, "code") for c in values(resource, "code.coding") if "icd" in text_at(c, "system").lower()]
    doubted = text_at(resource, "verificationStatus.coding.code") in ("refuted", "entered-in-error")
    return {"encounter_id": _referenced(resource, "encounter"), "code": "" if doubted else ";".join(codes)}


def holds(path: Path, resource_type: str) -> bool:
    """Servers name the files `Patient.000.ndjson`, `1.Patient.ndjson` or `Patient-1.ndjson`."""
    return "ndjson" in path.name.lower() and resource_type.lower() in path.name.lower()


@dataclass(frozen=True)
class FhirExport:
    files: list[Path]
    settings: ReadingSettings

    def _records(self, resource_type: str, convert: Callable[[Resource, str], Record]) -> Iterator[Record]:
        for path in (path for path in self.files if holds(path, resource_type)):
            for number, resource in json_lines(path, self.settings.encoding):
                if "resourceType" not in resource:
                    raise InputError(f"{path}, line {number}: not a FHIR resource. Check the export.")
                if resource["resourceType"] == resource_type:
                    yield convert(resource, f"{path}, line {number}")

    def _sheet(self, resource_type: str, convert: Callable[[Resource, str], Record]) -> Sheet | None:
        tables = list(record_tables(self._records(resource_type, convert), list(convert({}, ""))))
        return Sheet.of(str(next(p for p in self.files if holds(p, resource_type))), tables) if tables else None

    def notes(self) -> Iterator[Any]:
        return record_tables(self._records("DocumentReference", document_record), NOTE_FIELDS)

    def encounters(self) -> Sheet | None:
        if (visits := self._sheet("Encounter", encounter_record)) is None:
            return None
        coded = pd.DataFrame([record for record in self._records("Condition", _condition_record) if record["code"]])
        return joined_encounters(visits, self._sheet("Patient", _patient_record), coded, self.settings)
