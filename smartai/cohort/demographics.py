"""Age, sex, race and ethnicity, in the groups of the SMART-AI paper, however a site spells them."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from unicodedata import normalize

import numpy as np
import pandas as pd

from smartai.cohort.sheet import BLANKS, Sheet
from smartai.schema import Array, Floats

UNKNOWN = "Unknown"
_NOT_GIVEN = re.compile(
    r"unk|declin|refus|unable|unavail|prefer|choose not|^u$|^none$|missing|no matching"
    r"|not (spec|stated|rep|rec|avail|given|ask|answ|obtain|disclos|listed|known)"
)
_HISPANIC = re.compile(r"hisp|latin[oaxe]|spanish|mexican|puerto ric|cuban|chican|dominican|2135-2")
_NOT_HISPANIC = re.compile(r"\b(not|non|no)(\b|hisp)|^(n|0|false)$|2186-5")
_BLACK = re.compile(r"black|african.american|^b$|^aa$|2054-5")
_WHITE = re.compile(r"white|caucasian|^w$|2106-3")
_ANOTHER_RACE = re.compile(r"asian(?<!caucasian)|indian|native|pacific|multi|more than|two or more|biracial")


def _by_spelling(text: pd.Series, group: Callable[[str], str]) -> Array:
    codes, spellings = pd.factorize(text)
    plain = (normalize("NFKC", spelling).lower().strip(".,;:*'\" ") for spelling in spellings)
    return np.asarray(np.array(list(map(group, plain)), object)[codes])


def _not_given(text: str) -> bool:
    return text in BLANKS or bool(_NOT_GIVEN.search(text))


def ages(encounters: Sheet) -> Floats:
    # De-identified exports write the oldest as `90+` or `>89`.
    return encounters.number("age", 0, 400, ignore=r"^[>≥]=? *| *\+$| *(y|yo|yrs?|years?)( old)?$")


def age_band_names(edges: Sequence[int]) -> list[str]:
    starts = [0, *sorted(edges)]
    return [f"{a}-{b - 1}" for a, b in pairwise(starts)] + [f"{starts[-1]}+"]


def age_groups(encounters: Sheet, edges: Sequence[int]) -> Array:
    years = ages(encounters)
    names = np.array(age_band_names(edges), object)
    return np.where(np.isnan(years), UNKNOWN, names[np.searchsorted(sorted(edges), years, "right")])


def sex_groups(encounters: Sheet) -> Array:
    def group(text: str) -> str:
        if text in ("f", "female", "woman", "w"):
            return "Female"
        if text in ("m", "male", "man"):
            return "Male"
        return UNKNOWN if _not_given(text) else "Other"

    text = encounters.text("sex")
    encounters.refuse(text.str.fullmatch(r"[\d.]+"), "sex", "is a code", "Write Female, Male or Other.")
    return _by_spelling(text, group)


def _race(text: str) -> str:
    if _HISPANIC.search(text) and not _NOT_HISPANIC.search(text):
        return "Hispanic"
    black, white = bool(_BLACK.search(text)), bool(_WHITE.search(text))
    if black != white and not _ANOTHER_RACE.search(text):
        return "Non-Hispanic Black" if black else "Non-Hispanic White"
    return UNKNOWN if _not_given(text) else "Other"


def _ethnicity(text: str) -> str:
    if _not_given(text):
        return UNKNOWN
    hispanic = _HISPANIC.search(text) or text in ("y", "yes", "1", "true", "h")
    return "Hispanic" if hispanic and not _NOT_HISPANIC.search(text) else "Other"


def race_ethnicity_groups(encounters: Sheet) -> tuple[Array, Array]:
    """The groups, and the rows where race alone decided."""
    if "race_ethnicity" in encounters and "race" not in encounters:
        return _by_spelling(encounters.text("race_ethnicity"), _race), np.zeros(len(encounters), bool)
    text = encounters.text("race")
    encounters.refuse(text.str.fullmatch(r"[\d.]+"), "race", "is a code", "Write the race as a word.")
    race, ethnicity = _by_spelling(text, _race), _by_spelling(encounters.text("ethnicity"), _ethnicity)
    return np.where(ethnicity == "Hispanic", "Hispanic", race), (ethnicity == UNKNOWN) & (race != UNKNOWN)
