"""The classical models, kept as plain arrays, score as their libraries do."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from smartai.models.classical.estimators import Estimators, feature_matrix
from smartai.models.classical.learners import LabelExamples
from smartai.models.classical.prototypes import PATIENTS_IN_A_PROTOTYPE
from smartai.models.methods import method_named
from smartai.models.tokens.sequences import Sequences

RANDOM = np.random.default_rng(0)
SEQUENCES = Sequences(RANDOM.integers(0, 30, 2400).astype(np.int32), np.arange(0, 2401, 8))
COUNTS = np.array([np.bincount(row, minlength=30) for row in SEQUENCES.ids.reshape(-1, 8)])
TRUTH = (COUNTS[:, :3].sum(1) + RANDOM.normal(0, 0.5, 300) > 1).astype(int)
TFIDF = TfidfTransformer(sublinear_tf=True).fit(COUNTS)
MATRIX = feature_matrix(SEQUENCES, TFIDF.idf_, 30).sorted_indices()
PATIENTS = np.arange(300) // 2


def test_tf_idf_is_scikit_learns():
    assert feature_matrix(SEQUENCES, TFIDF.idf_, 30).toarray() == pytest.approx(
        TFIDF.transform(COUNTS).toarray(), abs=1e-6
    )


def learnt_arrays(arch, **parameters):
    """From the first 200 rows."""
    return method_named(arch).learn(LabelExamples(MATRIX[:200], TRUTH[:200], PATIENTS[:200], seed=0), parameters).arrays


def our_scores(arch, **parameters):
    return Estimators(method_named(arch).score, 30, TFIDF.idf_, [learnt_arrays(arch, **parameters)]).scores(SEQUENCES)[
        :, 0
    ]


LIBRARIES = {
    "sklearn-logreg": LogisticRegression(solver="liblinear", random_state=0),
    "svm": LinearSVC(max_iter=10_000, random_state=0),
    "forest": RandomForestClassifier(300, random_state=0),
    "tree": DecisionTreeClassifier(random_state=0),
    "naive-bayes": MultinomialNB(),
    "adaboost": AdaBoostClassifier(
        DecisionTreeClassifier(max_depth=2, min_samples_leaf=2), learning_rate=0.5, random_state=0
    ),
    "xgboost": XGBClassifier(n_estimators=300, learning_rate=0.1, base_score=0.5, max_bin=32, random_state=0),
}


@pytest.mark.parametrize("arch", LIBRARIES)
def test_arrays_score_as_the_library_does(arch):
    parameters = {name: parameter.candidates[0] for name, parameter in method_named(arch).parameters.items()}
    fitted = LIBRARIES[arch].set_params(**parameters).fit(MATRIX[:200], TRUTH[:200])
    theirs = expit(fitted.decision_function(MATRIX)) if arch == "svm" else fitted.predict_proba(MATRIX)[:, 1]
    assert our_scores(arch, **parameters) == pytest.approx(theirs, abs=1e-5)


def test_knn_keeps_no_patients_row():
    patients_by_class = len(set(zip(TRUTH[:200], PATIENTS[:200], strict=True)))
    assert len(learnt_arrays("knn", neighbours=15)["cases"]) <= patients_by_class / PATIENTS_IN_A_PROTOTYPE


def test_knn_scores_cases_higher():
    scores = our_scores("knn", neighbours=15)
    assert scores[TRUTH == 1].mean() > scores[TRUTH == 0].mean()


def test_with_one_neighbour_knn_gives_that_neighbours_class():
    assert set(our_scores("knn", neighbours=1)) == {0, 1}
