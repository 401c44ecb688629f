"""Fitting one label with each library's estimator. Each imports its library when it runs, since scoring needs none."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from smartai.errors import InputError, extra
from smartai.models.classical import export
from smartai.models.classical.prototypes import prototypes
from smartai.schema import Array, Floats


@dataclass(frozen=True)
class LabelExamples:
    """The training rows that have this label, as 0 or 1."""

    matrix: sparse.csr_matrix
    truth: Array
    patients: Array
    seed: int


class Learnt(NamedTuple):
    """`token_weights` says how much each token matters, if the estimator can tell."""

    arrays: dict[str, Array]
    token_weights: Floats | None


Parameters = Mapping[str, int | float]
LabelLearner = Callable[[LabelExamples, Parameters], Learnt]


def _linear(weights: Array, bias: Array) -> Learnt:
    return Learnt({"weights": weights.astype(float), "bias": bias.astype(float)}, weights.astype(float))


def logistic_regression(examples: LabelExamples, parameters: Parameters) -> Learnt:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(solver="liblinear", random_state=examples.seed, **parameters)
    model.fit(examples.matrix, examples.truth)
    return _linear(model.coef_[0], model.intercept_)


def linear_svm(examples: LabelExamples, parameters: Parameters) -> Learnt:
    from sklearn.svm import LinearSVC

    model = LinearSVC(max_iter=10_000, random_state=examples.seed, **parameters)
    model.fit(examples.matrix, examples.truth)
    return _linear(model.coef_[0], model.intercept_)


def naive_bayes(examples: LabelExamples, parameters: Parameters) -> Learnt:
    """With two classes, its log odds are linear in the counts."""
    from sklearn.naive_bayes import MultinomialNB

    model = MultinomialNB(**parameters).fit(examples.matrix, examples.truth)
    in_non_cases, in_cases = model.feature_log_prob_
    return _linear(in_cases - in_non_cases, np.diff(model.class_log_prior_))


def nearest_prototypes(examples: LabelExamples, parameters: Parameters) -> Learnt:
    neighbours = parameters["neighbours"]
    if not isinstance(neighbours, int) or neighbours < 1:
        raise InputError("train.parameters: neighbours must be a whole number, 1 or more.")
    arrays = prototypes(examples.matrix, examples.truth, examples.patients, examples.seed)
    return Learnt(arrays | {"neighbours": np.array([neighbours])}, token_weights=None)


def decision_tree(examples: LabelExamples, parameters: Parameters) -> Learnt:
    from sklearn.tree import DecisionTreeClassifier

    model = DecisionTreeClassifier(random_state=examples.seed, **parameters).fit(examples.matrix, examples.truth)
    return Learnt(export.averaged_trees([model]), model.feature_importances_)


def random_forest(examples: LabelExamples, parameters: Parameters) -> Learnt:
    from sklearn.ensemble import RandomForestClassifier

    model = RandomForestClassifier(n_estimators=300, n_jobs=-1, random_state=examples.seed, **parameters)
    model.fit(examples.matrix, examples.truth)
    return Learnt(export.averaged_trees(model.estimators_), model.feature_importances_)


def adaboost(examples: LabelExamples, parameters: Parameters) -> Learnt:
    from sklearn.ensemble import AdaBoostClassifier
    from sklearn.tree import DecisionTreeClassifier

    small_tree = DecisionTreeClassifier(max_depth=2, min_samples_leaf=2)
    model = AdaBoostClassifier(small_tree, learning_rate=0.5, random_state=examples.seed, **parameters)
    model.fit(examples.matrix, examples.truth)
    return Learnt(export.voting_trees(model.estimators_, model.estimator_weights_), model.feature_importances_)


def xgboost(examples: LabelExamples, parameters: Parameters) -> Learnt:
    with extra("xgboost"):
        from xgboost import XGBClassifier

    model = XGBClassifier(
        n_estimators=300, learning_rate=0.1, base_score=0.5, max_bin=32, random_state=examples.seed, **parameters
    )
    model.fit(examples.matrix, examples.truth)
    return Learnt(export.xgboost_trees(model.get_booster().save_raw("json")), model.feature_importances_)
