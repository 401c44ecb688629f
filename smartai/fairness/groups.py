"""Which subgroup each encounter is in."""

from collections.abc import Sequence

import numpy as np

from smartai.cohort.demographics import UNKNOWN, age_band_names, age_groups, race_ethnicity_groups, sex_groups
from smartai.cohort.sheet import BLANKS, Sheet
from smartai.cohort.tables import column_key
from smartai.errors import InputError, suggestion
from smartai.schema import Array

STANDARD = ("age", "sex", "race_ethnicity")
MAX_GROUPS = 60
_USUAL_ORDER = ("Female", "Male", "Non-Hispanic Black", "Non-Hispanic White", "Hispanic")


def group_of(encounters: Sheet, by: str, age_bands: Sequence[int]) -> Array:
    """`by` is a standard grouping, any other column, or several joined by `+`."""
    first, _, rest = by.partition("+")
    if rest:
        return np.asarray(group_of(encounters, first, age_bands) + " & " + group_of(encounters, rest, age_bands))
    name = column_key(by)
    if name == "age":
        return age_groups(encounters, age_bands)
    if name == "sex":
        return sex_groups(encounters)
    if name == "race_ethnicity":
        return race_ethnicity_groups(encounters)[0]
    if name not in encounters:
        known = {*STANDARD, *(column for column in encounters.frame.columns if column[0] != "_")}
        raise InputError(f"{encounters.name}: no column '{by}' to group by. {suggestion(name, known)}")
    text = encounters.text(name)
    lower = text.str.lower()
    spelling = text.groupby(lower).transform("min")
    groups = np.asarray(spelling.where(~lower.isin(BLANKS), UNKNOWN), object)
    if (count := len(set(groups))) > MAX_GROUPS:
        raise InputError(f"{encounters.name}: '{by}' has {count:,} values, over {MAX_GROUPS}. Merge them into bands.")
    return groups


def in_order(groups: Array, age_bands: Sequence[int]) -> list[str]:
    """The groups that occur, as a table would list them."""
    usual = [*age_band_names(age_bands), *_USUAL_ORDER]

    def place(part: str) -> tuple[int, str]:
        return usual.index(part) if part in usual else len(usual) + (part == "Other") + 2 * (part == UNKNOWN), part

    return sorted(set(groups), key=lambda group: [place(part) for part in group.split(" & ")])
