"""Groups of ICD-10-CM and ICD-9-CM codes: weak labels and auxiliary targets."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smartai.cohort.sheet import Sheet
from smartai.errors import InputError
from smartai.schema import Floats
from smartai.support.data_files import read_toml


@cache
def code_groups(kind: str) -> dict[str, re.Pattern[str]]:
    """`labels` or `auxiliary`: for each group, a pattern that its codes start with, written without dots."""
    groups = read_toml(Path(__file__).with_name("icd.toml"))[kind]
    return {name: re.compile("|".join(prefixes.split())) for name, prefixes in groups.items()}


def coded(encounters: Sheet, groups: Mapping[str, re.Pattern[str]]) -> Floats:
    """For each encounter and group, whether it has such a code; NaN for an encounter with no codes."""
    if "icd_codes" not in encounters:
        raise InputError(f"{encounters.name}: no column 'icd_codes'. Add it, with codes separated by ';'.")
    text = encounters.text("icd_codes").str.upper().str.replace(".", "")
    lists = pc.split_pattern_regex(pa.chunked_array(pa.array(text)).combine_chunks(), "[^A-Z0-9]+")
    codes, owner = lists.flatten().dictionary_encode(), np.asarray(lists.value_parent_indices())
    distinct, code = codes.dictionary.to_pylist(), np.asarray(codes.indices)
    result = np.zeros((len(encounters), len(groups)))
    for column, pattern in enumerate(groups.values()):
        belongs = np.array([bool(pattern.match(c)) for c in distinct], bool)
        result[owner[belongs[code]], column] = 1
    result[~text.str.contains(r"\d").to_numpy()] = np.nan
    return result
