from pathlib import Path

import pandas as pd
import pytest

from smartai.cohort.labels import read_labels
from tests.reading import cohort_of


@pytest.fixture(scope="module")
def cohort(trained):
    return cohort_of(trained / "notes.csv", trained / "encounters.csv")


def test_the_seed_decides_the_notes(smartai):
    def notes(folder, seed):
        smartai("synth", "--encounters", 30, "--seed", seed, "--out", folder)
        return Path(folder, "notes.csv").read_bytes()

    first = notes("first", seed=1)
    assert notes("same", seed=1) == first
    assert notes("other", seed=2) != first


def test_misuse_is_more_common_in_the_last_year(cohort):
    misuse = pd.Series(read_labels(cohort.encounters, ["alcohol", "opioid", "non_opioid"]).max(axis=1))
    in_last_year = cohort.encounters.text("admit_time") >= "2020"
    assert misuse[~in_last_year].mean() == pytest.approx(0.035, abs=0.012)
    assert misuse[in_last_year].mean() == pytest.approx(0.06, abs=0.018)


def test_some_notes_come_after_the_window(cohort):
    assert cohort.late_notes > 0


def test_the_cohort_is_marked_as_synthetic(cohort):
    assert cohort.synthetic
