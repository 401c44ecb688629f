"""FHIR R4 resources, singly or as a bulk export."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pydantic import JsonValue

from smartai.cohort.formats import json_lines
from smartai.cohort.sheet import Sheet
from smartai.cohort.sources.encounter_table import joined_encounters
from smartai.cohort.sources.records import NOT_TEXT, NOTE_FIELDS, Record, attachment_text, flag, record_tables
from smartai.cohort.tables import SKIPPED
from smartai.config import ReadingSettings
from smartai.errors import InputError
from smartai.support.data_files import JsonObject


def values(node: JsonValue, path: str) -> list[JsonValue]:
    """Everything at a dotted path, through any lists on the way.

    >>> values({"code": {"coding": [{"code": "F10"}, {"code": "F11"}, {}]}}, "code.coding.code")
    ['F10', 'F11']
    """
    found = [node]
    for key in path.split("."):
        children: list[JsonValue] = []
        for parent in found:
            child = parent.get(key) if isinstance(parent, dict) else None
            if isinstance(child, list):
                children += child
            elif child is not None:
                children.append(child)
        found = children
    return found


def text_at(node: JsonValue, *paths: str) -> str:
    """The first text that is not empty at any of the paths, or a blank."""
    for path in paths:
        for value in values(node, path):
            if isinstance(value, str) and value:
                return value
    return ""


def _referenced_id(node: JsonValue, path: str) -> str:
    """`Encounter/7`, a full URL, `urn:uuid:7` or `Encounter?identifier=system|7`, as `7`."""
    reference = text_at(node, f"{path}.reference")
    unversioned = reference.partition("/_history")[0].removeprefix("urn:uuid:")
    target = unversioned.rpartition("/")[2].rpartition("|")[2]
    return target or text_at(node, f"{path}.identifier.value")


def _document_text(resource: JsonObject, place: str) -> str | None:
    """The text of the first attachment that has any, with plain text tried first."""
    attachments = values(resource, "content.attachment")
    attachments.sort(key=lambda attachment: "plain" not in text_at(attachment, "contentType"))
    for attachment in attachments:
        text = attachment_text(text_at(attachment, "data"), text_at(attachment, "contentType") or "text", place)
        if text is not None:
            return text
    return None


def _replaced_id(resource: JsonObject) -> str:
    for relation in values(resource, "relatesTo"):
        if text_at(relation, "code") == "replaces":
            return _referenced_id(relation, "target")
    return ""


def document_record(resource: JsonObject, place: str) -> Record:
    """A `superseded` document counts until the one that names it in `relatesTo` is filed."""
    text = _document_text(resource, place)
    cancelled = "entered-in-error" in (resource.get("status"), resource.get("docStatus"))
    return {
        "encounter_id": _referenced_id(resource, "context.encounter"),
        "note_id": text_at(resource, "id", "masterIdentifier.value", "identifier.value"),
        "time": text_at(resource, "date", "content.attachment.creation"),
        "type": text_at(resource, "type.text", "type.coding.display"),
        "text": text or "",
        "replaces": _replaced_id(resource),
        "cancelled": flag(cancelled),
        SKIPPED: NOT_TEXT if text is None and not cancelled else "",
    }


def encounter_record(resource: JsonObject, place: str) -> Record:
    return {
        "encounter_id": text_at(resource, "id"),
        "patient_id": _referenced_id(resource, "subject"),
        "admit_time": text_at(resource, "period.start"),
    }


def _us_core(resource: JsonObject, name: str) -> str:
    """The race or ethnicity in US Core's extension: its OMB categories, or else its text."""
    parts = []
    for extension in values(resource, "extension"):
        if text_at(extension, "url").endswith(f"us-core-{name}"):
            parts += values(extension, "extension")
    categories = []
    texts = []
    for part in parts:
        url = text_at(part, "url")
        if url == "ombCategory":
            categories.append(text_at(part, "valueCoding.display", "valueCoding.code"))
        elif url == "text":
            texts.append(text_at(part, "valueString"))
    first_text = texts[0] if texts else ""
    return ", ".join(categories) or first_text


def _patient_record(resource: JsonObject, place: str) -> Record:
    return {
        "patient_id": text_at(resource, "id"),
        "sex": text_at(resource, "gender"),
        "birth_date": text_at(resource, "birthDate"),
        "race": _us_core(resource, "race"),
        "ethnicity": _us_core(resource, "ethnicity"),
    }


def _condition_record(resource: JsonObject, place: str) -> Record:
    codings = values(resource, "code.coding")
    codes = [text_at(coding, "code") for coding in codings if "icd" in text_at(coding, "system").lower()]
    doubted = text_at(resource, "verificationStatus.coding.code") in ("refuted", "entered-in-error")
    return {"encounter_id": _referenced_id(resource, "encounter"), "code": "" if doubted else ";".join(codes)}


def holds(path: Path, resource_type: str) -> bool:
    """Servers name the files `Patient.000.ndjson`, `1.Patient.ndjson` or `Patient-1.ndjson`."""
    return "ndjson" in path.name.lower() and resource_type.lower() in path.name.lower()


# Makes a record of a resource. The second argument says where the resource is, for errors.
_Converter = Callable[[JsonObject, str], Record]


@dataclass(frozen=True)
class FhirExport:
    files: list[Path]
    settings: ReadingSettings

    def notes(self) -> Iterator[pa.Table]:
        return record_tables(self._records("DocumentReference", document_record), NOTE_FIELDS)

    def encounters(self) -> Sheet | None:
        visits = self._sheet("Encounter", encounter_record)
        if visits is None:
            return None
        conditions = self._records("Condition", _condition_record)
        diagnoses = pd.DataFrame([condition for condition in conditions if condition["code"]])
        return joined_encounters(visits, self._sheet("Patient", _patient_record), diagnoses, self.settings)

    def _files_of(self, resource_type: str) -> list[Path]:
        return [path for path in self.files if holds(path, resource_type)]

    def _records(self, resource_type: str, convert: _Converter) -> Iterator[Record]:
        for path in self._files_of(resource_type):
            for number, resource in json_lines(path, self.settings.encoding):
                place = f"{path}, line {number}"
                if "resourceType" not in resource:
                    raise InputError(f"{place}: not a FHIR resource. Check the export.")
                if resource["resourceType"] == resource_type:
                    yield convert(resource, place)

    def _sheet(self, resource_type: str, convert: _Converter) -> Sheet | None:
        """None if the export has no such resource."""
        fields = list(convert({}, ""))  # even an empty resource gives every field
        tables = list(record_tables(self._records(resource_type, convert), fields))
        if not tables:
            return None
        return Sheet.of(str(self._files_of(resource_type)[0]), tables)
