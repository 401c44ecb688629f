import base64
import re
from pathlib import Path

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

TEXTS = {
    "a": (
        "Fever, cough, chest pain. Drinks 12 beers daily. Alcohol withdrawal, tremor, nausea, rash, fever, "
        "edema, sepsis, pneumonia, COPD."
    ),
    "b": "Uses heroin daily.",
    "empty": "Hello.",
}
NOTES = pd.DataFrame(TEXTS.items(), columns=["encounter_id", "text"])


@pytest.fixture(scope="module")
def screener(trained):
    return Screener.load(trained / "runs/cnn")


@pytest.mark.parametrize("count", [4, 10])
def test_weights_agree_with_the_lime_package_on_its_samples(screener, count):
    ids = screener.model.prepare(next(screener.read(NOTES[:1]).batches())).sequences.ids
    feature, distinct = pd.factorize(ids)
    seen = []

    def classify(texts):
        seen.extend([int(word) for word in text.split()] for text in texts)
        return screener.model.scores(
            Sequences(np.array([i for row in seen for i in row], np.int32), bounds_of([len(row) for row in seen]))
        )

    theirs = LimeTextExplainer(random_state=0).explain_instance(
        " ".join(map(str, ids)), classify, (0, 1, 2), None, count, 1000
    )
    masks = np.array([np.isin(distinct, row) for row in seen])
    for label, ours in enumerate(fit_surrogates(masks, screener.masked_scores(ids, feature, masks), count)):
        features, weights = zip(*theirs.local_exp[label], strict=True)
        assert ours.features.tolist() == list(features)
        np.testing.assert_allclose([*ours.weights, ours.intercept], [*weights, theirs.intercept[label]], atol=1e-7)
    assert ours.r_squared == pytest.approx(theirs.score)


def test_masks_are_drawn_as_the_package_draws_them():
    masks = draw_masks(10, 20_000, 0)
    assert masks[0].all()
    np.testing.assert_allclose(np.bincount(masks[1:].sum(axis=1)) / 20_000, 0.1, atol=0.01)
    np.testing.assert_allclose(masks.mean(axis=0), 0.45, atol=0.015)


def test_explanations_repeat_and_agree_with_screening(screener):
    explainer, cohort = Explainer(screener), screener.read(NOTES)
    first, _, again, empty = (explainer.encounter(cohort, name) for name in ("a", "b", "a", "empty"))
    pd.testing.assert_frame_equal(first.weights(), again.weights())
    np.testing.assert_allclose(first.scores, screener.screen(NOTES).filter(regex="_score$").iloc[0], atol=1e-6)
    assert first.as_lime().as_list(0)[0][0] in ("Drinking", "Beer", "Alcohol withdrawal")
    assert first.stability("alcohol") > 0.7
    assert empty.weights().empty


def test_the_command_for_one_encounter_and_a_sample(smartai, project):
    NOTES.assign(text=NOTES.text + " <img src=x>").to_csv("mine.csv", index=False)
    smartai("explain", "--notes", "mine.csv", "--encounter", "a", "--out", "one")
    page = Path("one/encounter-a.html").read_text()
    assert "<mark" in page
    assert "<img src=x>" not in page
    assert (
        "nothing to explain" in smartai("explain", "--notes", "mine.csv", "--encounter", "empty", "--out", "none").out
    )
    smartai("explain", "--n", 40, "--samples", 500, "--out", "many")
    top = pd.read_csv("many/sample.csv").groupby("label")
    assert set(top.size()) == {25}
    assert top.get_group("alcohol").name[:5].str.contains("Drinking|Beer|Alcohol|spirits|CIWA").sum() >= 2


def test_an_encounters_page_explains_its_flag_with_one_weight_for_each_word(smartai, project):
    smartai("calibrate", "--threshold", "fixed=0.05")
    both = pd.DataFrame({"encounter_id": ["a"], "text": ["Drinks 12 beers daily. Alcohol withdrawal. Denies heroin."]})
    both.to_csv("mine.csv", index=False)
    scores = Screener.load("runs/cnn").screen(both).iloc[0]
    assert (scores.alcohol_flag, scores.opioid_flag) == (1, 0)
    shown = smartai("explain", "--notes", "mine.csv", "--encounter", "a", "--out", "one").out
    assert re.search(rf"Alcohol +Yes +{scores.alcohol_score:.3f} +0.050", shown)
    section = html.parse("one/encounter-a.html").xpath("//section[h2='Alcohol: flagged']")[0]
    chart = base64.b64decode(section.xpath(".//img/@src")[0].partition(",")[2]).decode()
    weights = pd.read_csv("one/encounter-a.csv").query("label == 'alcohol'").set_index("name").weight
    marks = section.xpath(".//mark")
    assert marks
    for mark in marks:
        name, _, weight = mark.get("title").rpartition(" ")
        assert weight == f"{weights[name]:+.3f}"
        assert f">{weight}<" in chart
        assert (SUBSTANCE_COLOUR in mark.get("style")) == (weights[name] > 0)
    assert chart.count(f"fill: {COLOURS[1]}") == (weights > 0).sum()


def test_each_encounter_has_its_own_page(smartai, project):
    ids = ["a/1", "a_1", "../a"]
    pd.DataFrame({"encounter_id": ids, "text": "Drinks vodka."}).to_csv("mine.csv", index=False)
    for name in ids:
        smartai("explain", "--notes", "mine.csv", "--encounter", name, "--samples", 100)
    assert len(list(Path("runs/cnn/explanation").glob("*.html"))) == 3


def test_a_models_evidence_points_at_the_words(smartai, project):
    smartai("calibrate", "--threshold", "fixed=0.05", "--no-replay")
    evidence = Screener.load("runs/cnn").evidence(NOTES).query("label == 'alcohol'")
    assert all(TEXTS[row.encounter_id][row.start : row.end] == row.text for row in evidence.itertuples())
    assert evidence.sort_values("weight").text.iloc[-1] in ("Drinks", "beers", "Alcohol withdrawal")
