"""Finding encounters in another table by the hashes of their text. A row that is not found is `NO_ROW`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from smartai.schema import Array

NO_ROW = -1
_NO_TEXT = 0
# Where a larger share of encounters than this have another's text, a text alone identifies no one.
_MOST_REPEATED = 0.05
# Unless more than this share of one table's unrepeated texts is in the other, which makes it a copy.
_COPIED = 0.5
# Standard errors by which matching texts may outnumber what recurring texts predict, and still be chance.
_CHANCE_ERRORS = 4


def rows_by_text(known_texts: Array, new_texts: Array, fitted: Array) -> Array:
    """For each new text, the known row that has it. `fitted` marks the known rows that fitted something.

    Among whole charts, no two patients share a text, so one match is enough:

    >>> rows_by_text(np.array([11, 22, 33]), np.array([33, 44]), fitted=np.ones(3, bool)).tolist()
    [2, -1]

    Among short narratives a few do, and matches count only if there are more than that explains. Among lines such as
    "Heroin toxicity" many do, and they count only if the new table is plainly a copy:

    >>> rows_by_text(np.array([11, 11, 22, 33]), np.array([33, 44]), fitted=np.ones(4, bool)).tolist()
    [-1, -1]
    """
    texts = pd.Series(known_texts)[known_texts != _NO_TEXT]
    repeated = texts.duplicated(keep=False)
    identifying = texts[~repeated]
    if repeated.mean() > _MOST_REPEATED:
        if not _is_copy(new_texts, unrepeated=identifying, repeated=texts[repeated]):
            return np.full(len(new_texts), NO_ROW)
        # Of rows with the same text, one that was fitted stands for all.
        fitted_first = np.argsort(~fitted[texts.index], kind="stable")
        identifying = texts.iloc[fitted_first].drop_duplicates()
    elif repeated.any() and _match_by_chance(new_texts, identifying, share_repeated=repeated.mean()):
        return np.full(len(new_texts), NO_ROW)
    row_of_text = pd.Series(identifying.index, index=identifying.to_numpy())
    return np.asarray(row_of_text.reindex(new_texts, fill_value=NO_ROW))


def _is_copy(new_texts: Array, unrepeated: pd.Series, repeated: pd.Series) -> bool:
    new_candidates = (~np.isin(new_texts, repeated)).sum()
    could_match = min(len(unrepeated), new_candidates)
    return bool(unrepeated.isin(new_texts).sum() > _COPIED * could_match)


def _match_by_chance(new_texts: Array, unrepeated: pd.Series, share_repeated: float) -> bool:
    """Whether no more texts match than if new ones recurred as often as known ones do, which is a Poisson count."""
    expected = share_repeated * len(new_texts)
    matches = np.isin(new_texts, unrepeated).sum()
    return bool(matches <= expected + _CHANCE_ERRORS * np.sqrt(expected + 1))


def rows_by_notes(known_notes: Sequence[Array], new_notes: Sequence[Array]) -> Array:
    """For each new encounter, the known row with the same notes. An encounter is given as the hashes of its notes.

    Another window gives an encounter more notes or fewer. It is the same if half of one side's are in the other, and
    one side has several:

    >>> rows_by_notes(known_notes=[[1], [2, 3]], new_notes=[[3, 4, 5], [1], [6]]).tolist()
    [1, -1, -1]
    """
    known = _own_notes(known_notes).rename(columns={"row": "known_row"})
    new = _own_notes(new_notes).rename(columns={"row": "new_row"})
    pairs = new.merge(known, on="note").value_counts(["new_row", "known_row"]).reset_index(name="shared_notes")
    new_counts = np.bincount(new["new_row"])[pairs["new_row"]]
    known_counts = np.bincount(known["known_row"])[pairs["known_row"]]
    half_shared = 2 * pairs["shared_notes"] >= np.minimum(new_counts, known_counts)
    has_several = np.maximum(new_counts, known_counts) > 1
    same = pairs[half_shared & has_several]
    rows = np.full(len(new_notes), NO_ROW)
    rows[same["new_row"]] = same["known_row"]
    return rows


def _own_notes(notes_by_row: Sequence[Array]) -> pd.DataFrame:
    """Each `note` that only one encounter has, with that encounter's `row`."""
    rows = np.repeat(np.arange(len(notes_by_row)), [len(notes) for notes in notes_by_row])
    notes = pd.DataFrame({"row": rows, "note": np.concatenate(notes_by_row)})
    return notes.drop_duplicates().drop_duplicates("note", keep=False)
