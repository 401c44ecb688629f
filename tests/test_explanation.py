"""LIME: its agreement with the `lime` package, its results, and the `explain` command."""

import base64
import re
import shutil
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from lime.lime_text import LimeTextExplainer
from lxml import html

from smartai import Screener
from smartai.cohort.text_store import bounds_of
from smartai.concept_extraction.highlight import SUBSTANCE_COLOUR
from smartai.explain import Explainer
from smartai.explain.surrogate import draw_masks, fit_surrogates
from smartai.models.tokens.sequences import Sequences
from smartai.reports.figures import COLOURS
from tests.conftest import invoke

TEXTS = {
    "a": (
        "Fever, cough, chest pain. Drinks 12 beers daily. Alcohol withdrawal, tremor, nausea, rash, fever, "
        "edema, sepsis, pneumonia, COPD."
    ),
    "b": "Uses heroin daily.",
    "empty": "Hello.",
}
NOTES = pd.DataFrame(TEXTS.items(), columns=["encounter_id", "text"])
ORANGE = COLOURS[1]


@pytest.fixture(scope="module")
def screener(trained):
    return Screener.load(trained / "runs/cnn")


@pytest.mark.parametrize("count", [4, 10])
def test_weights_agree_with_the_lime_package_on_its_samples(screener, count):
    batch = next(screener.read(NOTES[:1]).batches())
    ids = screener.model.prepare(batch).sequences.ids
    samples = []

    def classify(texts):
        for text in texts:
            samples.append([int(word) for word in text.split()])
        all_ids = np.concatenate([np.array(sample, np.int32) for sample in samples])
        return screener.model.scores(Sequences(all_ids, bounds_of([len(sample) for sample in samples])))

    theirs = LimeTextExplainer(random_state=0).explain_instance(
        " ".join(map(str, ids)), classify, labels=(0, 1, 2), num_features=count, num_samples=1000
    )
    feature, distinct = pd.factorize(ids)
    masks = np.array([np.isin(distinct, sample) for sample in samples])
    models = fit_surrogates(masks, screener.masked_scores(ids, feature, masks), count)
    for label, ours in enumerate(models):
        features, weights = zip(*theirs.local_exp[label], strict=True)
        assert ours.features.tolist() == list(features)
        np.testing.assert_allclose([*ours.weights, ours.intercept], [*weights, theirs.intercept[label]], atol=1e-7)
    assert models[-1].r_squared == pytest.approx(theirs.score)  # the package keeps only the last label's


def test_masks_are_drawn_as_the_package_draws_them():
    masks = draw_masks(features=10, samples=20_000, seed=0)
    assert masks[0].all()
    kept = masks[1:].sum(axis=1)
    np.testing.assert_allclose(np.bincount(kept) / 20_000, 0.1, atol=0.01)
    np.testing.assert_allclose(masks.mean(axis=0), 0.45, atol=0.015)


# The Python API.


@pytest.fixture(scope="module")
def explanation(screener):
    return Explainer(screener).encounter(screener.read(NOTES), "a")


def test_an_explanation_does_not_depend_on_those_made_before_it(screener, explanation):
    explainer = Explainer(screener)
    cohort = screener.read(NOTES)
    explainer.encounter(cohort, "b")
    pd.testing.assert_frame_equal(explainer.encounter(cohort, "a").weights(), explanation.weights())


def test_the_scores_explained_are_those_of_screening(screener, explanation):
    screened = screener.screen(NOTES).filter(regex="_score$").iloc[0]
    np.testing.assert_allclose(explanation.scores, screened, atol=1e-6)


def test_the_lime_packages_object_names_the_strongest_concept(explanation):
    name, _weight = explanation.as_lime().as_list(label=0)[0]
    assert name in ("Drinking", "Beer", "Alcohol withdrawal")


def test_other_seeds_choose_mostly_the_same_concepts(explanation):
    assert explanation.stability("alcohol") > 0.7


def test_an_encounter_with_no_concept_has_no_weights(screener):
    assert Explainer(screener).encounter(screener.read(NOTES), "empty").weights().empty


# The command.


def test_a_page_marks_the_note_and_escapes_its_markup(smartai, project):
    NOTES.assign(text=NOTES.text + " <img src=x>").to_csv("mine.csv", index=False)
    smartai("explain", "--notes", "mine.csv", "--encounter", "a", "--out", "one")
    page = Path("one/encounter-a.html").read_text()
    assert "<mark" in page
    assert "<img src=x>" not in page


def test_the_command_says_when_there_is_nothing_to_explain(smartai, project):
    NOTES.to_csv("mine.csv", index=False)
    shown = smartai("explain", "--notes", "mine.csv", "--encounter", "empty", "--out", "none").out
    assert "nothing to explain" in shown


def test_a_sample_lists_each_labels_top_concepts(smartai, project):
    smartai("explain", "--n", 40, "--samples", 500, "--out", "many")
    by_label = pd.read_csv("many/sample.csv").groupby("label")
    assert set(by_label.size()) == {25}
    top_five = by_label.get_group("alcohol")["name"][:5]
    assert top_five.str.contains("Drinking|Beer|Alcohol|spirits|CIWA").sum() >= 2


def test_each_encounter_has_its_own_page(smartai, project):
    ids = ["a/1", "a_1", "../a"]
    pd.DataFrame({"encounter_id": ids, "text": "Drinks vodka."}).to_csv("mine.csv", index=False)
    for name in ids:
        smartai("explain", "--notes", "mine.csv", "--encounter", name, "--samples", 100)
    assert len(list(Path("runs/cnn/explanation").glob("*.html"))) == 3


# A model with a threshold of 0.05, and an encounter that it flags for alcohol alone.


@pytest.fixture(scope="module")
def calibrated(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibrated")
    shutil.copytree(trained, folder, dirs_exist_ok=True)
    with chdir(folder):
        assert invoke("calibrate", "--threshold", "fixed=0.05", "--no-replay") == 0
    return folder


class Explained(NamedTuple):
    screened: pd.Series
    printed: str
    weights: pd.Series
    chart: str
    marks: list


@pytest.fixture(scope="module")
def alcohol_flag(calibrated):
    notes = pd.DataFrame({"encounter_id": ["a"], "text": ["Drinks 12 beers daily. Alcohol withdrawal. Denies heroin."]})
    notes.to_csv(calibrated / "mine.csv", index=False)
    with chdir(calibrated), redirect_stdout(StringIO()) as printed:
        assert invoke("explain", "--notes", "mine.csv", "--encounter", "a", "--out", "one") == 0
    (section,) = html.parse(calibrated / "one/encounter-a.html").xpath("//section[h2='Alcohol: flagged']")
    (image_source,) = section.xpath(".//img/@src")
    weights = pd.read_csv(calibrated / "one/encounter-a.csv").query("label == 'alcohol'")
    return Explained(
        screened=Screener.load(calibrated / "runs/cnn").screen(notes).iloc[0],
        printed=printed.getvalue(),
        weights=weights.set_index("name").weight,
        chart=base64.b64decode(image_source.split(",")[1]).decode(),
        marks=section.xpath(".//mark"),
    )


def test_the_command_prints_the_flag_that_screening_gives(alcohol_flag):
    screened = alcohol_flag.screened
    assert screened.alcohol_flag == 1
    assert screened.opioid_flag == 0
    assert re.search(rf"Alcohol +Yes +{screened.alcohol_score:.3f} +0.050", alcohol_flag.printed)


def test_a_word_has_the_same_weight_in_the_note_the_chart_and_the_table(alcohol_flag):
    assert alcohol_flag.marks
    for mark in alcohol_flag.marks:
        name, weight = mark.get("title").rsplit(" ", 1)
        assert weight == f"{alcohol_flag.weights[name]:+.3f}"
        assert f">{weight}<" in alcohol_flag.chart


def test_what_raises_the_score_is_orange_in_the_note_and_the_chart(alcohol_flag):
    raises_score = alcohol_flag.weights > 0
    for mark in alcohol_flag.marks:
        name, _weight = mark.get("title").rsplit(" ", 1)
        assert (SUBSTANCE_COLOUR in mark.get("style")) == raises_score[name]
    assert alcohol_flag.chart.count(f"fill: {ORANGE}") == raises_score.sum()


def test_a_models_evidence_points_at_the_words(calibrated):
    evidence = Screener.load(calibrated / "runs/cnn").evidence(NOTES).query("label == 'alcohol'")
    for row in evidence.itertuples():
        assert TEXTS[row.encounter_id][row.start : row.end] == row.text
    strongest = evidence.sort_values("weight").iloc[-1]
    assert strongest.text in ("Drinks", "beers", "Alcohol withdrawal")
