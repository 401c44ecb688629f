"""The estimators work in scikit-learn's own tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline

from smartai import InputError
from smartai.sklearn import ConceptVectorizer, ScreeningClassifier
from tests.tables import labelled_notes

NOTES = labelled_notes(200)
TEXTS = NOTES.text
LABELS = NOTES.alcohol
NEW = ["Drinks vodka daily. Chest pain.", "Denies alcohol. Chest pain."]


@pytest.fixture(scope="module")
def fitted():
    return ScreeningClassifier(arch="cnn", epochs=5).fit(TEXTS, LABELS)


def test_a_network_learns(fitted):
    assert fitted.predict(NEW).tolist() == [1, 0]


def test_probabilities_have_a_column_for_each_class_and_agree_with_predict(fitted):
    probabilities = fitted.predict_proba(TEXTS)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert (fitted.classes_[probabilities.argmax(axis=1)] == fitted.predict(TEXTS)).all()


def test_a_blank_text_gets_the_prevalence(fitted):
    assert fitted.predict_proba(["", None])[:, 1] == pytest.approx(LABELS.mean())


def test_a_fitted_classifier_survives_pickling_twice(fitted):
    restored = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(fitted))))
    np.testing.assert_array_equal(restored.predict_proba(NEW), fitted.predict_proba(NEW))


def test_a_clone_is_not_fitted(fitted):
    with pytest.raises(NotFittedError):
        clone(fitted).predict(NEW)


def test_fitting_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ScreeningClassifier(arch="dan", epochs=1).fit(TEXTS, LABELS)
    assert not list(tmp_path.iterdir())


def test_classes_can_be_words():
    classifier = ScreeningClassifier(arch="svm").fit(list(TEXTS), LABELS.map({1: "misuse", 0: "none"}))
    assert classifier.predict(NEW).tolist() == ["misuse", "none"]


def test_several_labels_are_learnt_at_once_with_some_unknown():
    labels = pd.DataFrame({"alcohol": LABELS.mask(LABELS.index < 20), "pain": TEXTS.str.contains("pain").astype(int)})
    assert ScreeningClassifier(arch="svm").fit(TEXTS, labels).predict(NEW).tolist() == [[1, 1], [0, 1]]


def test_cross_val_predict_takes_several_labels():
    labels = np.column_stack([LABELS, 1 - LABELS])
    scores = cross_val_predict(ScreeningClassifier(arch="svm"), TEXTS, labels, cv=2, method="predict_proba")
    assert ((scores > 0.5) == labels).all()


@pytest.mark.parametrize("count", [2, 3])
def test_several_labels_are_scored_by_their_probabilities(count):
    notes = labelled_notes(300)
    labels = np.column_stack([notes.alcohol] * count)
    scores = cross_val_score(ScreeningClassifier("svm"), notes.text, labels, cv=2, scoring="roc_auc")
    assert (scores > 0.9).all()


def test_cross_val_score():
    assert cross_val_score(ScreeningClassifier(arch="svm"), TEXTS, LABELS, cv=2, scoring="roc_auc").tolist() == [1, 1]


def test_grid_search_tells_a_good_setting_from_a_bad_one():
    grid = {"learning_rate": [1e-9, 0.05]}
    search = GridSearchCV(ScreeningClassifier(arch="logreg", epochs=2), grid, cv=2, scoring="neg_log_loss")
    assert search.fit(TEXTS, LABELS).best_params_ == {"learning_rate": 0.05}


def test_the_classifier_can_be_calibrated():
    calibrated = CalibratedClassifierCV(ScreeningClassifier(arch="svm"), cv=2).fit(TEXTS, LABELS)
    assert calibrated.predict(NEW).tolist() == [1, 0]


@pytest.mark.parametrize(
    "labels", [LABELS[:-1], LABELS * 0, LABELS + (LABELS.index % 2), LABELS.mask(LABELS.index < 1)]
)
def test_labels_that_are_not_two_classes_of_each_text_are_refused(labels):
    with pytest.raises(InputError, match="y must"):
        ScreeningClassifier(arch="svm").fit(TEXTS, labels)


def test_words_are_counted_as_count_vectorizer_counts_them():
    texts = ["pain and more pain", "", "no pain today"]
    ours = ConceptVectorizer(features="words").fit_transform(texts)
    np.testing.assert_array_equal(ours.toarray(), CountVectorizer().fit_transform(texts).toarray())


def test_a_denied_concept_is_another_feature():
    vectorizer = ConceptVectorizer().fit(["Denies heroin.", "Heroin."])
    assert vectorizer.display_names() == ["Heroin", "Heroin (negated)"]


def test_a_feature_that_fit_did_not_see_is_left_out():
    assert ConceptVectorizer().fit(["Heroin."]).transform(["Cocaine.", "", "Heroin."]).toarray().tolist() == [
        [0],
        [0],
        [1],
    ]


def test_texts_with_no_concept_at_all_are_rows_of_zeros():
    assert ConceptVectorizer().fit(["Heroin."]).transform(["Hello."]).toarray().tolist() == [[0]]


def test_min_df_counts_texts_and_not_mentions():
    vectorizer = ConceptVectorizer(min_df=2).fit(["Cocaine, cocaine. Heroin.", "Heroin."])
    assert vectorizer.display_names() == ["Heroin"]


def test_a_parameter_that_is_set_after_a_fit_takes_effect_in_the_next():
    vectorizer = ConceptVectorizer().fit(["Denies heroin.", "Heroin."])
    assert vectorizer.set_params(assertion_in_token=False).fit(["Denies heroin.", "Heroin."]).display_names() == [
        "Heroin"
    ]


def test_the_vectorizer_works_on_a_column_of_a_pickled_pipeline():
    columns = make_column_transformer((ConceptVectorizer(), "text"), ("passthrough", ["patient_id"]))
    pipeline = make_pipeline(columns, LogisticRegression()).fit(NOTES, LABELS)
    assert pickle.loads(pickle.dumps(pipeline)).score(NOTES, LABELS) == 1
