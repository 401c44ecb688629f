"""Settings for reading a site's tables, and for finding concepts in its notes."""

import codecs
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import field_validator

from smartai.config.fields import Location
from smartai.support.data_files import Strict

SourceKind = Literal["table", "clarity", "omop", "mimic3", "mimic4", "fhir", "hl7", "text", "xmi", "xmi-text", "cuis"]


class ReadingSettings(Strict):
    """How a site's tables are read."""

    source: SourceKind | None = None
    """The kind of export that the notes are. Unset, it is detected from the files."""
    database: str | None = None
    """The SQLAlchemy URL against which a `.sql` file of notes or encounters is run. `SMARTAI_DATABASE` overrides it."""
    chunk_separator: str = ""
    """What goes between the chunks into which Clarity cuts a note."""
    columns: dict[str, str] = {}
    """Your names for our columns, such as `text = "NOTE_TEXT"`."""
    encoding: str | None = None
    """The files' encoding. Unset, UTF-8, UTF-16 and Windows-1252 are recognised."""
    timezone: str | None = None
    """The zone of times that have no offset, such as `America/Chicago`. Unset, they are compared as written."""
    date_order: Literal["month-first", "day-first"] | None = None
    """How to read a date such as 03/04/2024. It is needed only if no date in the column shows the order."""
    blank_time: Literal["refuse", "include", "exclude"] = "refuse"
    """What to do with a note whose window is unknown, because its time or the admission's is blank."""
    date_only: Literal["refuse", "start-of-day", "end-of-day"] = "refuse"
    """How to read a date with no time of day. For OMOP and MIMIC-III the default is `end-of-day`."""

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            return name and ZoneInfo(name).key
        except (ZoneInfoNotFoundError, OSError, ValueError):
            raise ValueError("use an IANA name such as America/Chicago") from None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError("use a name such as utf-8 or cp1252") from None


class ExtractionSettings(Strict):
    """What a site adds to the built-in vocabulary and rules."""

    vocab: Location | None = None
    """A vocabulary from `smartai vocab build`. Unset, the built-in lexicon is used."""
    lexicons: list[Location] = []
    """Files of your own terms, which are laid over the built-in ones."""
    rules: list[Location] = []
    """Files of your own cues, sections and task rules, which follow the built-in ones."""


class VocabSettings(Strict):
    """Which rows of a UMLS release `vocab build` keeps."""

    sources: list[str] = []
    """The source vocabularies to keep, such as `SNOMEDCT_US`. Empty keeps them all."""
    semantic_types: list[str] | None = None
    """The semantic types to keep, such as `T047`, or `["all"]`. Unset, the clinical ones are kept."""
    languages: list[str] = ["ENG"]
    """The languages to keep."""
    keep_suppressed: bool = False
    """Also keep the rows that UMLS marks as suppressed or obsolete."""
