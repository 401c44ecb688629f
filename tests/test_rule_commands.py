"""The commands that run on a task's rules, with no trained model."""

import subprocess
import sys
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

from tests.conftest import invoke


def run_in(folder, *arguments):
    with chdir(folder):
        assert invoke(*arguments) == 0


@pytest.fixture(scope="module")
def screened(trained, tmp_path_factory):
    """A folder with the rules' scores and evidence for the synthetic project."""
    folder = tmp_path_factory.mktemp("screened")
    outputs = ["--out", folder / "scores.parquet", "--evidence", folder / "evidence.jsonl"]
    run_in(trained, "screen", "notes.csv", *outputs)
    return folder


@pytest.fixture(scope="module")
def scores(screened):
    return pd.read_parquet(screened / "scores.parquet")


@pytest.fixture(scope="module")
def evidence(screened):
    return pd.read_json(screened / "evidence.jsonl", lines=True)


def test_screening_with_no_model_says_that_rules_are_used(smartai, project):
    pd.read_csv("notes.csv", nrows=20).to_csv("notes.csv", index=False)
    assert "rules are used" in smartai("screen", "notes.csv", "--out", "scores.csv").err


def test_evidence_indexes_its_note(evidence, trained):
    texts = pd.read_csv(trained / "notes.csv").set_index("note_id").text
    assert all(texts[row.note_id][row.start : row.end] == row.text for row in evidence.itertuples())


def test_a_score_is_the_sum_of_the_rules_in_its_evidence(scores, evidence):
    rules = evidence[evidence.label == "opioid"].drop_duplicates(["encounter_id", "rule"])
    points = rules.groupby("encounter_id").weight.sum()
    np.testing.assert_allclose(scores.opioid_score, points.reindex(scores.encounter_id, fill_value=0))


def test_scores_are_marked_as_those_of_rules(scores):
    assert set(scores.score_type) == {"rule"}


def test_points_are_not_evaluated_as_probabilities(smartai, project, screened):
    smartai("evaluate", "--scores", screened / "scores.parquet", "--out", "out")
    assert "brier" not in set(pd.read_csv("out/metrics.csv").metric)


@pytest.fixture
def stigmatising_note(tmp_path):
    text = 'Wound is clean. Says "I am an addict."\nHe is an addict; urine was dirty. Met heroin users.\n'
    (tmp_path / "note.txt").write_text(text)


def test_lint_prints_places(smartai, stigmatising_note):
    lines = smartai("lint", "note.txt").out.splitlines()
    assert lines[0].startswith('note.txt:2:10: "addict": ')
    assert lines[1].startswith('note.txt:2:28: "dirty": ')


def test_lint_prints_a_rewrite(smartai, stigmatising_note):
    lines = smartai("lint", "note.txt").out.splitlines()
    assert lines[-1] == "+He is a person with a substance use disorder; urine was positive. Met people who use heroin."


def test_lint_by_keywords_also_flags_harmless_uses(smartai, stigmatising_note):
    assert smartai("lint", "note.txt", "--keywords", "--strict", status=1).out.count("note.txt:1:") == 2


@pytest.fixture(scope="module")
def surveillance(tmp_path_factory):
    folder = tmp_path_factory.mktemp("surveillance")
    rows = [
        ("2024-01-05", "Heroin and cocaine use"),
        ("2024-01-20", "Uses cocaine"),
        ("2024-02-01", "Well"),
        ("", "Uses cocaine"),
    ]
    pd.DataFrame(rows, columns=["admit_time", "text"]).to_csv(folder / "notes.csv", index=False)
    run_in(folder, "screen", "notes.csv", "--task", "drugs", "--out", "scores.csv", "--surveillance", "watch")
    return folder / "watch"


def test_surveillance_counts_by_month(surveillance):
    monthly = pd.read_csv(surveillance / "by_month.csv")[["month", "encounters", "cocaine"]]
    assert monthly.to_numpy().tolist() == [["2024-01", 2, 2], ["2024-02", 1, 0], ["unknown", 1, 1]]


def test_surveillance_counts_drugs_used_together(surveillance):
    assert pd.read_csv(surveillance / "co_occurrence.csv", index_col=0).loc["heroin", "cocaine"] == 1


def test_the_surveillance_page_has_a_figure(surveillance):
    assert "<img" in (surveillance / "surveillance.html").read_text()


@pytest.mark.parametrize("command", ["--help", "screen notes.csv --task oud --out s.csv", "lint notes.csv"])
def test_rules_never_import_torch(tmp_path, command):
    (tmp_path / "notes.csv").write_text("text\nUses heroin\n")
    line = [sys.executable, "-X", "importtime", "-m", "smartai", *command.split()]
    imports = subprocess.run(line, cwd=tmp_path, check=True, capture_output=True, text=True).stderr
    assert "typer" in imports
    assert "torch" not in imports
