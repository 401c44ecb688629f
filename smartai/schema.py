"""The tables' columns, and array types shared by every layer."""

from typing import Any  # noqa: TID251

import numpy as np
from numpy.typing import NDArray

# NumPy's stubs lose the type of the elements in most operations, so only arrays of floats name theirs.
Array = NDArray[Any]
Floats = NDArray[np.float64]

NOTE_COLUMNS = ("text", "note_id", "time", "type", "replaces", "cancelled")

# Joins a note's id to that of an addendum that has none of its own.
ADDENDUM = "+addendum-"

ASSERTIONS = ("negated", "historical", "uncertain", "hypothetical", "other_person")
MEDICATION_CONTEXTS = ("allergy", "given", "prescribed")
METRIC_COLUMNS = ("label", "group_by", "group", "metric", "value", "low", "high", "numerator", "denominator")

SYNTHETIC_NOTICE = "Trained on synthetic data: it shows that the software works and must not guide care."
