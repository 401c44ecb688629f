from typing import NamedTuple

import pandas as pd
import pytest

from smartai import Screener, Settings
from tests.conftest import ROOT


def flagged(task, text, settings=None, **columns):
    screener = Screener.from_rules(task, settings)
    row = screener.screen(pd.DataFrame({"text": [text], **columns})).iloc[0]
    return {label for label in screener.labels if row[f"{label}_flag"]}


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


class Outcome(NamedTuple):
    verdict: str
    rules: set[str]


def oud(*notes):
    """The outcome for one patient, who has an encounter for each pair of a date and a text."""
    rows = pd.DataFrame(notes, columns=["time", "text"]).assign(patient_id="p", encounter_id=range(len(notes)))
    scores = Screener.from_rules("oud").screen(rows)
    assert len(scores.drop(columns="encounter_id").drop_duplicates()) == 1
    return Outcome(verdict=scores.oud_verdict[0], rules=set(scores.oud_rules[0].split("; ")))


TESTED = ("2020-01-01", "Utox positive for fentanyl.")
TREATED = ("2020-03-01", "OUD, on Suboxone.")
USED = ("2015-01-01", "Injects heroin daily.")
SOBER = ("2020-01-01", "Former heroin use, sober 4 years.")


@pytest.mark.parametrize(("note", "rule"), [(TESTED, "1"), (TREATED, "5b")])
def test_each_note_of_the_papers_worked_case_is_unclear_alone(note, rule):
    assert oud(note) == Outcome(verdict="unclear", rules={rule})


def test_the_papers_worked_case_adds_up_across_a_patients_notes():
    outcome = oud(TESTED, TREATED)
    assert outcome.verdict == "positive"
    assert {"1", "5b"} <= outcome.rules


def test_a_year_of_sobriety_outweighs_earlier_use():
    assert oud(USED, SOBER).verdict == "negative"


def test_a_relapse_outweighs_sobriety():
    assert oud(USED, SOBER, ("2020-06-01", "Relapsed last week.")).verdict == "positive"


def test_months_of_sobriety_are_not_enough():
    assert oud(("2020-01-01", "Former heroin use, sober 4 months.")).verdict == "positive"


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
    assert rule in oud(("2020-01-01", text)).rules


def test_three_illnesses_must_be_different():
    assert oud(("2020-01-01", "HCV. Hep C. Hepatitis C and cellulitis.")).rules == {""}


@pytest.fixture
def site():
    return Settings(rules=[ROOT / "concept_extraction/site-misuse-rules.toml"])


def test_a_site_extends_a_task(site):
    assert flagged("misuse", "Started the phenobarb pathway.") == set()
    assert flagged("misuse", "Started the phenobarb pathway.", site) == {"alcohol"}


def test_a_sites_rules_leave_other_tasks_alone(site):
    assert flagged("drugs", "phenobarb pathway", site) == set()
