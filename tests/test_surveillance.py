"""What surveillance counts, and how it is drawn. The sentences are model-written and model-labelled."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from smartai import Screener
from smartai.reports.surveillance import write_surveillance
from smartai.tasks import task_named

POISONINGS = [
    ("Acute Oxycodone Intoxication", "rx_opioid"),
    ("Methadone toxicity", "rx_opioid"),
    ("Buprenorphine poisoning.", "rx_opioid"),
    ("Admitted after a Percocet OD.", "rx_opioid"),
    ("Xanax overdose.", "benzodiazepine"),
    ("Benzodiazepine intoxication.", "benzodiazepine"),
    ("Fentanyl poisoning.", "fentanyl"),
    ("Oxycodone and alcohol intoxication", "rx_opioid"),
    ("Oxycodone/alprazolam toxicity", "rx_opioid benzodiazepine"),
    ("Hydrocodone, Metaxalone, Diazepam, and Sertraline Toxicities", "rx_opioid benzodiazepine"),
    ("Acute tramadol, clonazepam intoxication", "rx_opioid benzodiazepine"),
    ("Methadone, doxepin, diazepam toxicities", "rx_opioid benzodiazepine"),
    ("Intoxication due to 7-amino clonazepam and morphine", "rx_opioid benzodiazepine"),
    ("Combined effects of ethanol and lorazepam", "benzodiazepine"),
    ("Toxic effects of morphine", "rx_opioid"),
    ("Multidrug toxicity including doxepin, buprenorphine and temazepam", "rx_opioid benzodiazepine"),
    ("Acute intoxication: quetiapine, fentanyl and methadone", "fentanyl rx_opioid"),
    ("Mixed drug intoxication (citalopram, oxymorphone)", "rx_opioid"),
    (
        "Acute intoxication due to the combined effects of gabapentin, 10-hydroxycarbazepine, hydroxyzine, "
        "despropionyl fentanyl (4-ANPP), trazodone, topiramate, olanzapine, xylazine, alprazolam, and methadone",
        "fentanyl xylazine benzodiazepine rx_opioid",
    ),
    ("Poisoning by methadone, accidental, initial encounter.", "rx_opioid"),
    ("Overdosed on her prescribed Klonopin.", "benzodiazepine"),
    ("Intentional overdose of 30 tablets of oxycodone.", "rx_opioid"),
    ("Overdosed after taking oxycodone and Xanax.", "rx_opioid benzodiazepine"),
    ("Narcan given for oxycodone overdose.", "rx_opioid"),
    ("Received naloxone in the field for fentanyl overdose.", "fentanyl"),
    ("Methadone overdose, at risk of aspiration.", "rx_opioid"),
    ("Oxycodone overdose, lorazepam given for a seizure.", "rx_opioid"),
    ("Heroin intoxication while using prescribed alprazolam", "heroin"),
    ("Cocaine toxicity, diazepam and sertraline use", "cocaine"),
    ("Acute opiate and ethanol toxicity", ""),
    ("Zolpidem overdose.", ""),
]
NOT_MISUSE = [
    "Alcohol intoxication, lorazepam 2 mg IV given.",
    "Alcohol intoxication treated with diazepam.",
    "Acute intoxication, Ativan given.",
    "Overdose of acetaminophen, morphine given for pain.",
    "Overdose of morphine given in the PACU.",
    "Morphine toxicity after receiving 20 mg overnight.",
    "Iatrogenic fentanyl overdose.",
    "Iatrogenic midazolam and fentanyl toxicity.",
    "Hydromorphone overdose from a PCA pump error.",
    "Morphine toxicity despite taking it as prescribed.",
    "No evidence of oxycodone toxicity.",
    "Denies overdose on Xanax.",
    "Methadone toxicity was ruled out.",
    "Her brother died of methadone and alprazolam toxicity.",
    "Home medications: oxycodone, alprazolam, lisinopril.",
    "Acetaminophen overdose. Home medications: oxycodone and clonazepam.",
    "Admitted with lithium toxicity; home meds include clonazepam and tramadol.",
    "Digoxin toxicity, on oxycodone as prescribed.",
    "Digoxin toxicity on oxycodone.",
    "Digoxin toxicity: oxycodone held.",
    "Digoxin toxicity, fentanyl for comfort.",
    "On oxycodone, digoxin toxicity suspected.",
    "Anxiety on Xanax and lithium toxicity.",
    "Carbon monoxide poisoning, sedated with midazolam and fentanyl.",
    "Discussed the risk of overdose with oxycodone and alprazolam.",
    "At high risk for fentanyl overdose.",
    "Naloxone prescribed for opioid overdose risk.",
    "Oxycodone overdose education provided.",
    "Monitor for signs of methadone toxicity.",
    "Warned about the combined effects of oxycodone and lorazepam.",
    "Mixing these can cause benzodiazepine toxicity.",
    "Oxycodone overdose can be fatal.",
    "Digoxin toxicity due to dehydration, oxycodone unchanged.",
    "Accidental overdose, methadone restarted.",
    "She could overdose on Xanax if she drinks.",
    "Iatrogenic overdose on morphine.",
    "Diazepam OD for spasms.",
    "Diazepam 5 mg OD.",
]
AMPHETAMINES = [
    ("Amphetamine toxicity", "any"),
    ("Combined effects of amphetamine and bupropion", "any"),
    ("Adderall overdose.", "any"),
    ("Snorts Adderall.", "any"),
    ("Buys addys from a classmate.", "any"),
    ("Amphetamine use disorder.", "any"),
    ("History of amphetamine abuse.", "any"),
    ("Uses amphetamines on weekends.", "any"),
    ("UDS positive for amphetamines.", "any"),
    ("UDS positive for amphetamines, c/w Adderall.", ""),
    ("Takes Vyvanse 30 mg daily.", ""),
    ("Methamphetamine use disorder.", "methamphetamine any"),
    ("Amphetamine and methamphetamine toxicity", "methamphetamine any"),
    ("UDS positive for amphetamines, admits to smoking meth.", "methamphetamine any"),
]


@pytest.fixture(scope="module")
def flagged():
    screener = Screener.from_rules("drugs")

    def labels_of(text):
        row = screener.screen(pd.DataFrame({"text": [text]})).iloc[0]
        return {label for label in screener.labels if row[f"{label}_flag"]}

    return labels_of


@pytest.mark.parametrize(("text", "labels"), POISONINGS)
def test_a_cause_of_poisoning_is_flagged(flagged, text, labels):
    assert flagged(text) == {*labels.split(), "any"}


@pytest.mark.parametrize("text", NOT_MISUSE)
def test_a_medicine_beside_a_word_for_poisoning_is_not(flagged, text):
    assert flagged(text) == set()


@pytest.mark.parametrize(("text", "labels"), AMPHETAMINES)
def test_amphetamine_is_not_methamphetamine(flagged, text, labels):
    assert flagged(text) == set(labels.split())


@pytest.mark.parametrize(
    ("label", "names", "least_share"),
    [
        ("rx_opioid", "oxycodone|hydrocodone|morphine|methadone|buprenorphine|tramadol", 0.95),
        ("benzodiazepine", "benzodiaz|zepam|zolam", 0.90),
        ("fentanyl", "fentanyl", 0.99),
    ],
)
def test_the_check_rows_of_deaths_are_counted(shared, label, names, least_share):
    deaths = pd.read_csv(shared / "data/overdose_deaths.csv")[1::2]
    naming = deaths.loc[deaths.text.str.contains(names, case=False), ["text"]]
    assert Screener.from_rules("drugs").screen(naming)[f"{label}_flag"].mean() >= least_share


def surveillance_page(folder, months, **options):
    """The page for one flagged encounter in each of `months`."""
    labels = list(task_named("drugs").labels)
    scores = pd.DataFrame({"status": "scored", **{f"{label}_flag": [1] * len(months) for label in labels}})
    return write_surveillance(folder, scores, labels, np.array(months, "M8[M]"), **options).read_text()


@pytest.fixture
def panels(monkeypatch):
    """The panels of every figure that the test saves."""
    saved, savefig = [], Figure.savefig

    def keep_panels(figure, *arguments, **options):
        saved.extend(figure.axes)
        savefig(figure, *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", keep_panels)
    return saved


@pytest.mark.parametrize(
    ("months", "dates"),
    [
        (["2024-03"], ["2024-03"]),
        (["2024-01", "2024-12"], ["2024-01", "2024-04", "2024-07", "2024-10"]),
        (["2013-01", "2022-12"], ["2014-01", "2016-01", "2018-01", "2020-01", "2022-01"]),
    ],
)
def test_every_panel_has_dates(tmp_path, panels, months, dates):
    surveillance_page(tmp_path, months)
    assert [[label.get_text() for label in panel.get_xticklabels()] for panel in panels] == [dates] * 10


def test_a_month_with_no_encounters_is_a_gap(tmp_path, panels):
    surveillance_page(tmp_path, ["2020-01", "2020-02", "2020-04", "2024-01"])
    (line,) = panels[0].lines
    np.testing.assert_array_equal(line.get_ydata()[:5], [1000, 1000, np.nan, 1000, np.nan])
    assert np.flatnonzero(line.get_markevery()).tolist() == [3, 48]


def test_the_page_names_the_model(tmp_path):
    assert "Scored by the rules." in surveillance_page(tmp_path, ["NaT"], model="Scored by the rules.")
