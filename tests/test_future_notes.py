"""No row sees a note from its future."""

from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

from smartai import Screener
from smartai.bundle import Bundle
from tests.conftest import invoke

WORDS = ["waa", "wab", "wac", "wad", "wae"]


def visits(later_word):
    """Each patient comes in 2020, 2021 and 2022. Only the last visit says who is a case, with `later_word`."""
    rows = []
    for patient in range(200):
        is_case = patient % 2
        for year in (2020, 2021, 2022):
            text = f"{WORDS[(patient + year) % 5]} {WORDS[patient % 3]}"
            if year == 2022 and is_case:
                text += f" {later_word}"
            time = f"{year}-03-01 10:00"
            rows.append((f"{patient}-{year}", patient, time, time, text, is_case))
    return pd.DataFrame(rows, columns=["encounter_id", "patient_id", "admit_time", "time", "text", "oud"])


def trained_until_2021(folder, later_word):
    with chdir(folder):
        visits(later_word).to_csv("visits.csv", index=False)
        options = ["--task", "oud", "--arch", "svm", "--features", "words", "--validate-from", "2021-01-01"]
        assert invoke("train", "--notes", "visits.csv", *options, "--out", "run") == 0
    return folder / "run"


@pytest.fixture(scope="module")
def zebra_run(tmp_path_factory):
    return trained_until_2021(tmp_path_factory.mktemp("zebra"), later_word="zebra")


def test_notes_after_a_split_by_date_change_no_weight(zebra_run, tmp_path):
    yak_run = trained_until_2021(tmp_path, later_word="yak yak")
    assert Bundle(zebra_run).manifest.weights_digest == Bundle(yak_run).manifest.weights_digest


def test_notes_after_a_split_by_date_add_no_word_to_the_vocabulary(zebra_run):
    assert "word:zebra" not in Bundle(zebra_run).model().tokens


def test_a_validation_row_scores_as_it_would_have_on_its_own_day(zebra_run):
    stored = pd.read_parquet(zebra_run / "predictions.parquet").set_index("encounter_id")._raw_oud
    notes_by_then = visits("zebra").query("time < '2022'")
    then = Screener.load(zebra_run).screen(notes_by_then).set_index("encounter_id").oud_score
    np.testing.assert_allclose(stored.filter(like="-2021"), then.filter(like="-2021"), atol=1e-6)


def test_an_earlier_stay_lends_only_the_notes_filed_by_then():
    screener = Screener.from_rules("oud")
    notes = pd.DataFrame(
        [
            ("a", "p", "2024-01-01", "2024-01-02", "early"),
            ("a", "p", "2024-01-01", "2024-03-01", "late addendum"),
            ("b", "p", "2024-02-01", "2024-02-02", "own"),
        ],
        columns=["encounter_id", "patient_id", "admit_time", "time", "text"],
    )
    batch = next(screener.read(notes).with_history(screener.reading).batches())
    assert batch.texts.to_pylist() == ["early", "late addendum", "early", "own"]
    assert batch.bounds.tolist() == [0, 2, 4]
