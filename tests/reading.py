"""Sample notes, and short ways to read them, for the tests of the readers."""

import base64

import pandas as pd

from smartai.cohort.loading import read_cohort
from smartai.cohort.sheet import Sheet
from smartai.config import ReadingSettings

RTF = r"{\rtf1\ansi{\fonttbl{\f0 Arial;}}\f0 Uses \b her\b0 oin\par Caf\'e9}"
HTML = "<html><style>p {}</style><p>Denies\n alcohol</p><p>Uses <b>her</b>oin &amp; caf&eacute;</p></html>"


def in_base64(text):
    return base64.b64encode(text.encode()).decode()


def encounter_sheet(**columns):
    frame = pd.DataFrame(columns)
    return Sheet.read(frame.assign(encounter_id=frame.index), "encounter_id", ReadingSettings(), "encounters")


def cohort_of(notes, encounters=None, hours=24, **settings):
    return read_cohort(notes, encounters, ReadingSettings(**settings), hours)


def ids_and_texts(notes, encounters=None, hours=24, **settings):
    """The encounter id and the text of each note that counts."""
    cohort = cohort_of(notes, encounters, hours, **settings)
    found = [text for batch in cohort.batches() for text in batch.texts.to_pylist()]
    return list(zip(cohort.notes.encounter_id, found, strict=True))


def texts(notes, encounters=None, hours=24, **settings):
    return [text for _, text in ids_and_texts(notes, encounters, hours, **settings)]
