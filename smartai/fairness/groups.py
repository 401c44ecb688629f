"""Which subgroup each encounter is in."""

from collections.abc import Sequence

import numpy as np

from smartai.cohort.demographics import (
    BLACK,
    HISPANIC,
    OTHER,
    UNKNOWN,
    WHITE,
    age_band_names,
    age_groups,
    race_ethnicity_groups,
    sex_groups,
)
from smartai.cohort.sheet import BLANKS, Sheet
from smartai.cohort.tables import column_key
from smartai.errors import InputError, quoted, suggestion
from smartai.schema import Array

STANDARD = ("age", "sex", "race_ethnicity")
MAX_GROUPS = 60
# Joins the parts of a crossed group's name, as in "Female & Hispanic".
_AND = " & "
_LISTED_FIRST = ("Female", "Male", BLACK, WHITE, HISPANIC)
_LISTED_LAST = (OTHER, UNKNOWN)


def group_of(encounters: Sheet, by: str, age_bands: Sequence[int]) -> Array:
    """Each encounter's group. `by` is a standard grouping, any other column, or several joined by `+`."""
    first, _, rest = by.partition("+")
    if rest:
        return np.asarray(group_of(encounters, first, age_bands) + _AND + group_of(encounters, rest, age_bands))
    name = column_key(by)
    if name == "age":
        return age_groups(encounters, age_bands)
    if name == "sex":
        return sex_groups(encounters)
    if name == "race_ethnicity":
        groups, _ = race_ethnicity_groups(encounters)
        return groups
    return _column_groups(encounters, by)


def _column_groups(encounters: Sheet, by: str) -> Array:
    """The column's own values. Those that differ only in case are one group."""
    name = column_key(by)
    if name not in encounters:
        own_columns = [column for column in encounters.frame.columns if not column.startswith("_")]
        known = {*STANDARD, *own_columns}
        raise InputError(f"{encounters.name}: no column {quoted(by)} to group by. {suggestion(name, known)}")
    text = encounters.text(name)
    lower = text.str.lower()
    one_spelling = text.groupby(lower).transform("min")
    groups = np.asarray(one_spelling.mask(lower.isin(BLANKS), UNKNOWN), object)
    count = len(set(groups))
    if count > MAX_GROUPS:
        raise InputError(f"{encounters.name}: '{by}' has {count:,} values, over {MAX_GROUPS}. Merge them into bands.")
    return groups


def in_order(groups: Array, age_bands: Sequence[int]) -> list[str]:
    """The groups that occur, as a table would list them: the usual ones, the rest by name, and then the vague ones."""
    listed_first = [*age_band_names(age_bands), *_LISTED_FIRST]

    def place(part: str) -> tuple[int, str]:
        if part in listed_first:
            return listed_first.index(part), part
        if part in _LISTED_LAST:
            return len(listed_first) + 1 + _LISTED_LAST.index(part), part
        return len(listed_first), part

    return sorted(set(groups), key=lambda group: [place(part) for part in group.split(_AND)])
