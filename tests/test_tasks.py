import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.extraction_accuracy import CASES, read_cases
from benchmarks.task_accuracy import as_tables, mean_f1
from smartai import Screener, Settings
from tests.conftest import ROOT

GOALS = {"drugs": 0.92, "stigma": 0.93, "oud": 0.90, "risk": 0.88}
# The F1 measured on each file that was never read in tuning. Raise a figure when the rules improve.
HOLDOUTS = {
    "drugs_holdout": 0.951,
    "drugs_holdout2": 0.930,
    "stigma_holdout": 0.933,
    "stigma_holdout2": 0.965,
    "stigma_holdout3": 0.923,
    "oud_holdout": 0.907,
    "oud_holdout2": 0.861,
    "oud_holdout3": 0.891,
    "risk_holdout": 0.887,
    "risk_holdout2": 0.897,
    "risk_holdout3": 0.885,
}


def flagged(task, text, settings=None, **columns):
    screener = Screener.from_rules(task, settings)
    row = screener.screen(pd.DataFrame({"text": [text], **columns})).iloc[0]
    return {label for label in screener.labels if row[f"{label}_flag"]}


def task_of(case_file):
    return case_file.partition("_")[0]


def case_files(kind):
    return [path.stem for task in GOALS for path in sorted(CASES.glob(f"{task}_{kind}*.jsonl"))]


@cache
def f1_of_rules_and_keywords(case_file):
    task = task_of(case_file)
    return mean_f1(task, *as_tables(task, read_cases(CASES / f"{case_file}.jsonl")))


def marked_if_missed(holdout):
    measured, goal = HOLDOUTS[holdout], GOALS[task_of(holdout)]
    if measured >= goal:
        return holdout
    reason = f"F1 is {measured:.3f}, and the goal is {goal:.2f}"
    return pytest.param(holdout, marks=pytest.mark.xfail(strict=True, raises=AssertionError, reason=reason))


@pytest.mark.parametrize("holdout", [marked_if_missed(holdout) for holdout in HOLDOUTS])
def test_a_holdout_meets_its_goal(holdout):
    rules, _ = f1_of_rules_and_keywords(holdout)
    assert rules >= GOALS[task_of(holdout)]


@pytest.mark.parametrize("holdout", case_files("holdout"))
def test_a_holdout_beats_keywords_and_keeps_its_measured_f1(holdout):
    rules, keywords = f1_of_rules_and_keywords(holdout)
    assert rules > keywords
    assert round(rules, 3) >= HOLDOUTS[holdout]


@pytest.mark.parametrize("case_file", case_files("dev"))
def test_no_regression_on_development_cases(case_file):
    """The rules were tuned on these, so this says nothing of their accuracy."""
    rules, _ = f1_of_rules_and_keywords(case_file)
    assert rules >= 0.96


def test_alcohol_in_the_check_rows_of_injuries(shared):
    check_rows = pd.read_csv(shared / "data/neiss.csv")[3::4]
    rules, keywords = mean_f1("misuse", check_rows, check_rows[["alcohol"]])
    assert rules >= 0.93
    assert rules > keywords


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("PMH: alcohol use disorder, HTN.", "alcohol"),
        ("PMH: alcohol use disorder in remission.", ""),
        ("Drinks 3 beers a day.", "alcohol"),
        ("Drinks 2 beers a day.", ""),
        ("Has a 12 oz beer daily.", ""),
        ("Drinks 8 glasses of water a day and wine socially.", ""),
        ("Had been drinking, then fell down the stairs.", "alcohol"),
        ("Fell down the stairs.\nSocial History: drinks wine with dinner.", ""),
        ("BAL 212.", "alcohol"),
        ("BAL <10.", ""),
        ("On Suboxone.", "opioid"),
        ("Fentanyl 50 mcg IV given. UDS positive for fentanyl.", ""),
        ("UDS positive for fentanyl and cocaine.", "opioid non_opioid"),
        ("Oxycodone 5 mg q6h prn. Ativan 1 mg IV given. Allergies: morphine", ""),
        ("Buys Xanax on the street.", "non_opioid"),
        ("Father died of a heroin overdose. Do not drink alcohol with this medicine.", ""),
    ],
)
def test_misuse(text, labels):
    assert flagged("misuse", text) == set(labels.split())


def test_the_limits_are_lower_for_women():
    assert flagged("misuse", "Drinks 2 beers a day.", sex=["F"]) == {"alcohol"}


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("Active IVDU. Hepatitis C.", "injection any"),
        ("Opioid overdose.", "any"),
        ("Injects fentanyl cut with tranq.", "fentanyl xylazine injection any"),
        ("Fentanyl 50 mcg IV given. Smokes crack.", "cocaine any"),
    ],
)
def test_drugs(text, labels):
    assert flagged("drugs", text) == set(labels.split())


def oud(*notes):
    rows = pd.DataFrame(notes, columns=["time", "text"]).assign(patient_id="p", encounter_id=range(len(notes)))
    scores = Screener.from_rules("oud").screen(rows)
    assert len(scores.drop(columns="encounter_id").drop_duplicates()) == 1
    return scores.oud_verdict[0], set(scores.oud_rules[0].split("; "))


def test_the_papers_worked_case_adds_up_across_a_patients_notes():
    test, treated = ("2020-01-01", "Utox positive for fentanyl."), ("2020-03-01", "OUD, on Suboxone.")
    assert oud(test) == ("unclear", {"1"})
    assert oud(treated) == ("unclear", {"5b"})
    verdict, rules = oud(test, treated)
    assert verdict == "positive"
    assert {"1", "5b"} <= rules


def test_a_year_of_sobriety_and_relapse():
    used, sober = ("2015-01-01", "Injects heroin daily."), ("2020-01-01", "Former heroin use, sober 4 years.")
    assert oud(used, sober)[0] == "negative"
    assert oud(used, sober, ("2020-06-01", "Relapsed last week."))[0] == "positive"
    assert oud(("2020-01-01", "Former heroin use, sober 4 months."))[0] == "positive"


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        ("2", "HCV, cellulitis and endocarditis."),
        ("3a", "Uses heroin."),
        ("3b", "On methadone for heroin use."),
        ("4a", "Buys oxycodone from a dealer."),
        ("4b", "Possible opioid misuse."),
        ("5a", "Opioid use disorder."),
        ("6a", "IVDU, left rehab twice."),
        ("6b", "IVDU, on Suboxone."),
        ("7a", "Polysubstance use (heroin, cocaine)."),
        ("7b", "Polysubstance use."),
        ("8a", "Snorts his oxycodone."),
        ("8b", "On oxycodone. Powder residue found in his room."),
        ("9", "Attends a methadone clinic."),
        ("10", "EMS gave Narcan."),
        ("11a", "Demands Dilaudid."),
        ("11b", "Drug-seeking behavior."),
    ],
)
def test_every_oud_rule_can_fire(rule, text):
    assert rule in oud(("2020-01-01", text))[1]


def test_three_illnesses_must_be_different():
    assert oud(("2020-01-01", "HCV. Hep C. Hepatitis C and cellulitis."))[1] == {""}


def test_every_flag_has_evidence_that_indexes_its_note(smartai, project):
    assert (
        "rules are used"
        in smartai("screen", "notes.csv", "--out", "scores.parquet", "--evidence", "evidence.jsonl").err
    )
    scores, evidence = pd.read_parquet("scores.parquet"), pd.read_json("evidence.jsonl", lines=True)
    texts = pd.read_csv("notes.csv").set_index("note_id").text
    assert all(texts[row.note_id][row.start : row.end] == row.text for row in evidence.itertuples())
    points = (
        evidence.drop_duplicates(["encounter_id", "label", "rule"])
        .query("label == 'opioid'")
        .groupby("encounter_id")
        .weight.sum()
    )
    np.testing.assert_allclose(scores.opioid_score, points.reindex(scores.encounter_id, fill_value=0))
    assert set(scores.score_type) == {"rule"}
    smartai("evaluate", "--scores", "scores.parquet", "--out", "out")
    assert "brier" not in set(pd.read_csv("out/metrics.csv").metric)


def test_a_site_extends_a_task():
    settings = Settings(rules=[ROOT / "concept_extraction/site-misuse-rules.toml"])
    assert flagged("misuse", "Started the phenobarb pathway.", settings) == {"alcohol"}
    assert (
        flagged("misuse", "Started the phenobarb pathway.") == flagged("drugs", "phenobarb pathway", settings) == set()
    )


def test_lint_prints_places_and_a_rewrite(smartai):
    Path("note.txt").write_text(
        'Wound is clean. Says "I am an addict."\nHe is an addict; urine was dirty. Met heroin users.\n'
    )
    lines = smartai("lint", "note.txt").out.splitlines()
    assert [line.split(" ")[:2] for line in lines[:2]] == [
        ["note.txt:2:10:", '"addict":'],
        ["note.txt:2:28:", '"dirty":'],
    ]
    assert lines[-1] == "+He is a person with a substance use disorder; urine was positive. Met people who use heroin."
    assert smartai("lint", "note.txt", "--keywords", "--strict", status=1).out.count("note.txt:1:") == 2


def test_surveillance_counts(smartai):
    rows = [
        ("2024-01-05", "Heroin and cocaine use"),
        ("2024-01-20", "Uses cocaine"),
        ("2024-02-01", "Well"),
        ("", "Uses cocaine"),
    ]
    pd.DataFrame(rows, columns=["admit_time", "text"]).to_csv("notes.csv", index=False)
    smartai("screen", "notes.csv", "--task", "drugs", "--out", "scores.csv", "--surveillance", "watch")
    monthly = pd.read_csv("watch/by_month.csv")[["month", "encounters", "cocaine"]]
    assert monthly.to_numpy().tolist() == [["2024-01", 2, 2], ["2024-02", 1, 0], ["unknown", 1, 1]]
    assert pd.read_csv("watch/co_occurrence.csv", index_col=0).loc["heroin", "cocaine"] == 1
    assert "<img" in Path("watch/surveillance.html").read_text()


def test_from_a_review_sheet_to_a_validated_model(smartai, refused, project):
    smartai("sample", "notes.csv", "--n", 900, "--out", "sheet.csv")
    sheet, second = pd.read_csv("sheet.csv"), pd.read_csv("sheet-second.csv")
    assert not any("score" in name or "flag" in name or "icd" in name for name in sheet.columns)
    assert (len(sheet), len(second), sheet.weight.sum()) == (900, 180, pytest.approx(4000))
    assert "reviewer's work" in refused("sample", "notes.csv", "--n", 10, "--out", "sheet.csv")
    truth = pd.read_parquet("runs/cnn/predictions.parquet").set_index("encounter_id")._truth_alcohol
    for name, rows in (("sheet.csv", sheet), ("sheet-second.csv", second)):
        rows.assign(alcohol=rows.encounter_id.map(truth)).to_csv(name, index=False)
    assert "1.00" in smartai("kappa", "sheet.csv", "sheet-second.csv").out
    smartai("screen", "notes.csv", "--out", "rules.csv")
    smartai("evaluate", "--scores", "rules.csv", "--encounters", "sheet.csv", "--out", "out")
    prevalence = pd.read_csv("out/metrics.csv").query("label == 'alcohol' and metric == 'prevalence'").iloc[0]
    assert prevalence.low < truth.mean() < prevalence.high < sheet.encounter_id.map(truth).mean()
    smartai("train", "--arch", "logreg", "--encounters", "sheet.csv", "--labels", "alcohol", "--epochs", 2)
    smartai("calibrate")


@pytest.mark.parametrize("command", ["--help", "screen notes.csv --task oud --out s.csv", "lint notes.csv"])
def test_rules_never_import_torch(tmp_path, command):
    (tmp_path / "notes.csv").write_text("text\nUses heroin\n")
    line = [sys.executable, "-X", "importtime", "-m", "smartai", *command.split()]
    imports = subprocess.run(line, cwd=tmp_path, check=True, capture_output=True, text=True).stderr
    assert "typer" in imports
    assert "torch" not in imports
