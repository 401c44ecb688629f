"""Age, sex, race and ethnicity, in the groups of the SMART-AI paper, however a site spells them."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from smartai.cohort.sheet import BLANKS, Sheet
from smartai.schema import Array, Floats

UNKNOWN = "Unknown"
HISPANIC = "Hispanic"
BLACK = "Non-Hispanic Black"
WHITE = "Non-Hispanic White"
OTHER = "Other"
_NOT_HISPANIC = "Not Hispanic"


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


_NOT_GIVEN = _any_of(
    r"\bunk|declin|refus|unable|unavail|undetermined|unspecified|prefer|choose not|missing|no matching|no information",
    r"not (spec|stated|rep|rec|avail|given|ask|answ|obtain|disclos|listed|know|collect|document|provid|sure)",
    r"don'?t know",
    r"^(u|none|ni|asku|nask)$",  # HL7's codes
)

_HISPANIC_WORD = r"(hisp\w*|latin(o/a|a/o|[oaxe@])(/[xe])?s?|spanish)"
# "Not Hispanic, Latino, or Spanish" has one negation for all three, so they are matched as one term.
_HISPANIC_TERM = re.compile(rf"{_HISPANIC_WORD}(([ ,/&]|or|nor|and)*{_HISPANIC_WORD})*")
# The origins of the CDC's ethnicity code set.
_HISPANIC_ORIGIN = _any_of(
    r"mexican|chican|la raza|puerto ?ric|cuban|dominican",
    r"(latin|central|south) american|canal zone|criollo",
    r"costa ric|guatemal|hondur|nicaragu|panam|salvador",
    r"argentin|bolivi|chilean|col[ou]mbian|ecuador|paraguay|peruvian|uruguay|venezuel",
    r"spaniard|andalusian|asturian|castill?ian|catalonian|b[ae]learic|gallego|valencian|canarian",
)
_DENIAL_BEFORE = re.compile(r"(not|non|\bno|neither|except|excluding)( of| an?)? ?$")
_DENIAL_AFTER = re.compile(r"( origin| ethnicity| descent)?[ :=?,(]+(no|n|false|0) *($|[,;)])")
_DOUBT_BEFORE = re.compile(r"\b(whether|if)\b[\w ]*$|\b(unknown|declined|refused) $")
# What follows these is the answer to a question, as in "Hispanic: unknown". After a comma it is only a detail.
_QUESTION_AFTER = re.compile(r" ?[:=?]| (origin|ethnicity|status)\b(?!,)")

# The exceptions are the names of tribes.
_BLACK = re.compile(r"black(?!f[eo])|african.american|^(b|aa|nhb)$")
_WHITE = re.compile(r"white(?! mountain| earth)|caucasian|^(w|nhw)$")
_ANOTHER_RACE = _any_of(
    r"(?<!cauc)asian|(?<!west )indian|native|pacific",
    r"multi|mixed|more than|two or more|biracial",
)
_DENIED_RACE = re.compile(
    r"\b(non|not|neither) ?(white|caucasian|black)(( or | nor |/)(white|black|african american))*"
)
# The origins of the CDC's race code set. They count only as the whole answer.
_BLACK_ORIGIN = _any_of(
    "african|botswanan|ethiopian|liberian|namibian|nigerian|zairean",
    "bahamian|barbadian|dominica islander|haitian|jamaican|tobagoan|trinidadian|west indian",
)
_WHITE_ORIGIN = re.compile("european|armenian|english|french|german|irish|italian|polish|scottish")

_CDC_CODE = re.compile(r"\b([12]\d{3})-\d\b")
# The CDC numbers the detailed codes of a category straight after its own.
_CDC_CATEGORIES = {
    range(1002, 2028): "american indian",
    range(2028, 2054): "asian",
    range(2054, 2076): "black",
    range(2076, 2106): "pacific islander",
    range(2106, 2118): "white",
    range(2135, 2186): "hispanic",
    range(2186, 2187): "not hispanic",
}
_OMOP_CONCEPTS = {
    "8515": "asian",
    "8516": "black",
    "8527": "white",
    "8557": "pacific islander",
    "8657": "american indian",
    "38003563": "hispanic",
    "38003564": "not hispanic",
}
_ZERO_OR_ONE = ("0", "0.0", "1", "1.0")


class RaceEthnicity(NamedTuple):
    groups: Array
    by_race_alone: Array
    """Marks the rows whose ethnicity is unknown, so that race alone decided."""


def _by_spelling(text: pd.Series, group_of: Callable[[str], str]) -> Array:
    """Each cell's group. It is worked out once for each spelling, in lower case and without marks around it."""
    codes, spellings = pd.factorize(text)
    groups = [group_of(normalize("NFKC", spelling).lower().strip(".,;:*'\" ")) for spelling in spellings]
    return np.asarray(np.array(groups, object)[codes])


def _not_given(text: str) -> bool:
    return text in BLANKS or bool(_NOT_GIVEN.search(text))


def ages(encounters: Sheet) -> Floats:
    # De-identified exports write the oldest as `90+` or `>89`.
    return encounters.number("age", 0, 400, ignore=r"^[>≥]=? *| *\+$| *(y|yo|yrs?|years?)( old)?$")


def age_band_names(edges: Sequence[int]) -> list[str]:
    starts = [0, *sorted(edges)]
    return [f"{start}-{end - 1}" for start, end in pairwise(starts)] + [f"{starts[-1]}+"]


def age_groups(encounters: Sheet, edges: Sequence[int]) -> Array:
    years = ages(encounters)
    names = np.array(age_band_names(edges), object)
    return np.where(np.isnan(years), UNKNOWN, names[np.searchsorted(sorted(edges), years, "right")])


def _sex(text: str) -> str:
    if text in ("f", "female", "woman", "w"):
        return "Female"
    if text in ("m", "male", "man"):
        return "Male"
    return UNKNOWN if _not_given(text) else OTHER


def sex_groups(encounters: Sheet) -> Array:
    text = encounters.text("sex")
    encounters.refuse(text.str.fullmatch(r"[\d.]+"), "sex", "is a code", "Write Female, Male or Other.")
    return _by_spelling(text, _sex)


def _cdc_category(code: re.Match[str]) -> str:
    for numbers, category in _CDC_CATEGORIES.items():
        if int(code[1]) in numbers:
            return category
    return "other"


def _in_words(text: str) -> str:
    """The text with codes spelt out, and spaces for dashes and underscores."""
    text = _CDC_CODE.sub(_cdc_category, _OMOP_CONCEPTS.get(text, text))
    return re.sub(r"[\s_‐‑–—-]+", " ", text).strip()


def _hispanic_answer(words: str) -> str | None:
    """What the words say of Hispanic origin; None if they do not name it."""
    term = _HISPANIC_TERM.search(words) or _HISPANIC_ORIGIN.search(words)
    if term is None:
        return None
    before = words[: term.start()]
    after = words[term.end() :]
    if _DOUBT_BEFORE.search(before):
        return UNKNOWN
    if _DENIAL_BEFORE.search(before) or _DENIAL_AFTER.match(after):
        return _NOT_HISPANIC
    if question := _QUESTION_AFTER.match(after):
        answer = re.split("[,;]", after[question.end() :])[0]
        if _NOT_GIVEN.search(answer.strip()):
            return UNKNOWN
    return HISPANIC


def _named_race(words: str) -> str | None:
    """The group of the race that the words name; None if they name none."""
    affirmed = _DENIED_RACE.sub("", words)
    black = bool(_BLACK.search(affirmed) or _BLACK_ORIGIN.fullmatch(words))
    white = bool(_WHITE.search(affirmed) or _WHITE_ORIGIN.fullmatch(words))
    if _ANOTHER_RACE.search(affirmed) or (black and white):
        return OTHER
    if black:
        return BLACK
    if white:
        return WHITE
    denies_a_race = affirmed != words
    return OTHER if denies_a_race else None


def _race(text: str) -> str:
    words = _in_words(text)
    answer = _hispanic_answer(words)
    if answer == HISPANIC or words == "h":
        return HISPANIC
    if race := _named_race(words):
        return race
    only_ethnicity = answer is not None and not re.search(r"other|race", words)
    return UNKNOWN if only_ethnicity or _not_given(words) else OTHER


def _ethnicity(text: str) -> str:
    words = _in_words(text)
    if answer := _hispanic_answer(words):
        return answer
    if words in ("y", "yes", "true", "1", "1.0", "h"):
        return HISPANIC
    return UNKNOWN if _not_given(words) else _NOT_HISPANIC


def _race_in_ethnicity(text: str) -> str:
    return _named_race(_in_words(text)) or UNKNOWN


def _without_codes(encounters: Sheet, column: str, known: Sequence[str], remedy: str) -> pd.Series:
    """The column. Bare numbers are refused, since 2 is Puerto Rican in one code set and not Hispanic in another."""
    text = encounters.text(column)
    encounters.refuse(text.str.fullmatch(r"\d[\d.]*") & ~text.isin(known), column, "is a code", remedy)
    return text


def race_ethnicity_groups(encounters: Sheet) -> RaceEthnicity:
    """Hispanic ethnicity comes before any race."""
    if "race_ethnicity" in encounters and "race" not in encounters:
        both = _without_codes(encounters, "race_ethnicity", [*_OMOP_CONCEPTS], "Write the group in words.")
        return RaceEthnicity(groups=_by_spelling(both, _race), by_race_alone=np.zeros(len(encounters), bool))

    race_text = _without_codes(encounters, "race", [*_OMOP_CONCEPTS], "Write the race as a word.")
    ethnicity_text = _without_codes(
        encounters, "ethnicity", [*_OMOP_CONCEPTS, *_ZERO_OR_ONE], "Write Hispanic or Not Hispanic."
    )
    ethnicity = _by_spelling(ethnicity_text, _ethnicity)
    race = _by_spelling(race_text, _race)
    if "race" not in encounters:
        # MIMIC-III and others keep race in a column named `ethnicity`.
        race = _by_spelling(ethnicity_text, _race_in_ethnicity)
    return RaceEthnicity(
        groups=np.where(ethnicity == HISPANIC, HISPANIC, race),
        by_race_alone=(ethnicity == UNKNOWN) & (race != UNKNOWN),
    )
