"""The encounters that a method got wrong, each with its strongest evidence."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from smartai.cohort.cohort import Cohort
from smartai.schema import Floats
from smartai.screening import Screener


def error_listing(screener: Screener, cohort: Cohort, scores: pd.DataFrame, truth: Floats) -> pd.DataFrame:
    flags = scores[[f"{label}_flag" for label in screener.labels]].to_numpy(float, na_value=np.nan)
    rows, columns = np.nonzero(flags + truth == 1)
    errors = pd.DataFrame(
        {
            "encounter_id": cohort.ids.iloc[rows].reset_index(drop=True),
            "label": pd.array(screener.labels, "str")[columns],
            "error": np.where(flags[rows, columns] == 1, "false positive", "false negative"),
            "score": scores[[f"{label}_score" for label in screener.labels]].to_numpy()[rows, columns],
        }
    )
    tables: list[Any] = []
    screener.score(cohort.take(np.unique(rows) if len(rows) else np.arange(1)), tables.append, unflagged_too=True)
    evidence = pa.concat_tables(tables).to_pandas().sort_values("weight", ascending=False, kind="stable")
    strongest = evidence.drop_duplicates(["encounter_id", "label"])[
        ["encounter_id", "label", "note_id", "text", "reason"]
    ]
    return errors.merge(strongest, how="left").sort_values(["label", "error", "score"], ascending=[True, False, False])
