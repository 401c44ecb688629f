"""The encounters that a method got wrong, each with its strongest evidence."""

import numpy as np
import pandas as pd
import pyarrow as pa

from smartai.cohort.cohort import Cohort
from smartai.schema import Floats
from smartai.screening import Screener


def _strongest_evidence(screener: Screener, cohort: Cohort) -> pd.DataFrame:
    """Return the heaviest span of each encounter and label, whether it is flagged or not."""
    tables: list[pa.Table] = []
    screener.score(cohort, tables.append, unflagged_too=True)
    evidence = pa.concat_tables(tables).to_pandas()
    heaviest_first = evidence.sort_values("weight", ascending=False, kind="stable")
    strongest = heaviest_first.drop_duplicates(["encounter_id", "label"])
    return strongest[["encounter_id", "label", "note_id", "text", "reason"]]


def error_listing(screener: Screener, cohort: Cohort, scores: pd.DataFrame, truth: Floats) -> pd.DataFrame:
    flags = scores[[f"{label}_flag" for label in screener.labels]].to_numpy(float, na_value=np.nan)
    label_scores = scores[[f"{label}_score" for label in screener.labels]].to_numpy()
    false_positive = (flags == 1) & (truth == 0)
    false_negative = (flags == 0) & (truth == 1)
    rows, columns = np.nonzero(false_positive | false_negative)
    errors = pd.DataFrame(
        {
            "encounter_id": cohort.ids.iloc[rows].reset_index(drop=True),
            "label": pd.array(screener.labels, "str")[columns],
            "error": np.where(false_positive[rows, columns], "false positive", "false negative"),
            "score": label_scores[rows, columns],
        }
    )
    # With no error, one encounter is still scored, so that the listing has its evidence columns.
    to_score = np.unique(rows) if len(rows) else np.array([0])
    listing = errors.merge(_strongest_evidence(screener, cohort.take(to_score)), how="left")
    return listing.sort_values(["label", "error", "score"], ascending=[True, False, False])
