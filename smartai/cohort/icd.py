"""Groups of ICD-10-CM and ICD-9-CM codes: weak labels and auxiliary targets."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smartai.cohort.sheet import Sheet
from smartai.errors import InputError
from smartai.schema import Floats
from smartai.support.data_files import Strict, read_toml, validated


class _CodeLists(Strict):
    """`icd.toml`. For each group, it has patterns for the starts of codes, separated by spaces."""

    labels: dict[str, str]
    auxiliary: dict[str, str]


@cache
def code_groups(kind: Literal["labels", "auxiliary"]) -> dict[str, re.Pattern[str]]:
    """For each group, a pattern that its codes start with, written without dots."""
    path = Path(__file__).with_name("icd.toml")
    lists = validated(_CodeLists, read_toml(path), str(path))
    groups = lists.labels if kind == "labels" else lists.auxiliary
    return {name: re.compile("|".join(prefixes.split())) for name, prefixes in groups.items()}


def coded(encounters: Sheet, groups: Mapping[str, re.Pattern[str]]) -> Floats:
    """For each encounter and group, whether it has such a code; NaN for an encounter with no codes.

    With groups for `F10` and `F11`, the cells `F10.20; I10`, `I10` and a blank give [1, 0], [0, 0] and [NaN, NaN].
    """
    if "icd_codes" not in encounters:
        raise InputError(f"{encounters.name}: no column 'icd_codes'. Add it, with codes separated by ';'.")
    text = encounters.text("icd_codes").str.upper().str.replace(".", "")
    code_lists = pc.split_pattern_regex(pa.chunked_array(pa.array(text)).combine_chunks(), "[^A-Z0-9]+")
    encounter_of_code = np.asarray(code_lists.value_parent_indices())
    # Each distinct code is matched once.
    codes = code_lists.flatten().dictionary_encode()
    distinct_codes = codes.dictionary.to_pylist()
    place_among_distinct = np.asarray(codes.indices)
    result = np.zeros((len(encounters), len(groups)))
    for column, pattern in enumerate(groups.values()):
        in_group = np.array([bool(pattern.match(code)) for code in distinct_codes], bool)
        result[encounter_of_code[in_group[place_among_distinct]], column] = 1
    has_codes = text.str.contains(r"\d").to_numpy()
    result[~has_codes] = np.nan
    return result
