"""Fitting scikit-learn and XGBoost models, and turning them into arrays."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from smartai.cohort.labels import patient_keys
from smartai.errors import InputError, extra
from smartai.metrics.ranking import macro_auprc
from smartai.models.classical.estimators import Estimators, Trees, feature_matrix
from smartai.models.tokens.model import TokenModel
from smartai.schema import Array, Floats
from smartai.training.job import Fit, Job
from smartai.training.splits import SELECTION, TRAINING

# A bundle holds no patient's row, so each of the neighbours is a mean of at least this many patients.
PATIENTS_IN_A_PROTOTYPE = 5


def candidates(arch: str, seed: int) -> tuple[Any, list[dict[str, Any]]]:
    """The estimator, and the settings that the selection split chooses among."""
    if arch == "xgboost":
        with extra("xgboost"):
            from xgboost import XGBClassifier
        booster = XGBClassifier(n_estimators=300, learning_rate=0.1, base_score=0.5, max_bin=32, random_state=seed)
        return booster, [{"max_depth": 4, "min_child_weight": 0.3}]
    stump = DecisionTreeClassifier(max_depth=2, min_samples_leaf=2)
    grids: dict[str, tuple[Any, str, list[float]]] = {
        "logreg": (LogisticRegression(solver="liblinear", random_state=seed), "C", [1, 10, 100]),
        "svm": (LinearSVC(random_state=seed, max_iter=10_000), "C", [0.1, 0.3, 1, 3]),
        "naive-bayes": (MultinomialNB(), "alpha", [0.01, 0.1, 1]),
        "tree": (DecisionTreeClassifier(random_state=seed), "min_samples_leaf", [2, 5, 20]),
        "forest": (RandomForestClassifier(300, n_jobs=-1, random_state=seed), "min_samples_leaf", [2]),
        "adaboost": (AdaBoostClassifier(stump, learning_rate=0.5, random_state=seed), "n_estimators", [150]),
    }
    estimator, name, values = grids[arch]
    return estimator, [{name: value} for value in values]


def _joined(trees: list[tuple[Array, ...]]) -> dict[str, Array]:
    """Each tree gives its arrays in the order of `Trees`."""
    sizes = [len(tree[0]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    feature, threshold, *children, value = map(np.concatenate, zip(*trees, strict=True))
    left, right, absent = (np.where(child < 0, -1, child + np.repeat(roots, sizes)) for child in children)
    return Trees(
        feature.astype(int), threshold.astype(float), left, right, absent, value.astype(float), roots
    )._asdict()


def _sklearn_tree(estimator: Any, value: Floats) -> tuple[Array, ...]:
    tree = estimator.tree_
    return tree.feature, tree.threshold, tree.children_left, tree.children_right, tree.children_left, value


def _xgboost_tree(tree: dict[str, Any]) -> tuple[Array, ...]:
    """XGBoost goes left under its condition, and keeps a leaf's value in the same array."""
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    condition = np.array(tree["split_conditions"], np.float32)
    absent, threshold = np.where(tree["default_left"], left, right), np.nextafter(condition, np.float32(-np.inf))
    return np.array(tree["split_indices"]), threshold, left, right, absent, condition


def exported(arch: str, fitted: Any) -> dict[str, Array]:
    if arch == "naive-bayes":
        return {"weights": np.diff(fitted.feature_log_prob_, axis=0)[0], "bias": np.diff(fitted.class_log_prior_)}
    if arch in ("logreg", "svm"):
        return {"weights": fitted.coef_[0].astype(float), "bias": fitted.intercept_.astype(float)}
    if arch == "xgboost":
        model = json.loads(fitted.get_booster().save_raw("json"))["learner"]["gradient_booster"]["model"]
        return _joined([_xgboost_tree(tree) for tree in model["trees"]])
    trees = getattr(fitted, "estimators_", [fitted])
    shares = [tree.tree_.value[:, 0, 1] for tree in trees]
    if arch == "adaboost":
        votes = 2 * fitted.estimator_weights_ / fitted.estimator_weights_.sum()
        values = [np.where(share > 0.5, vote, -vote) for share, vote in zip(shares, votes, strict=False)]
    else:
        values = [share / len(trees) for share in shares]
    return _joined([_sklearn_tree(tree, value) for tree, value in zip(trees, values, strict=True)])


def _similar_groups(points: Floats, rows: Array) -> Iterator[Array]:
    if len(rows) < 2 * PATIENTS_IN_A_PROTOTYPE:
        yield rows
        return
    for half in np.array_split(rows[np.argsort(points[rows, points[rows].var(0).argmax()], kind="stable")], 2):
        yield from _similar_groups(points, half)


def _group_sums(matrix: Any, group: Array) -> Any:
    return normalize(sparse.csr_matrix((np.ones(len(group), np.float32), (group, np.arange(len(group))))) @ matrix)


def prototypes(matrix: Any, truth: Floats, patients: Array, seed: int) -> dict[str, Array]:
    parts = []
    for value in (0, 1):
        rows = _group_sums(matrix[truth == value], pd.factorize(patients[truth == value])[0])
        if rows.shape[0] < PATIENTS_IN_A_PROTOTYPE:
            raise InputError(f"knn needs {PATIENTS_IN_A_PROTOTYPE} training patients with each label, and without it.")
        with np.errstate(invalid="ignore", divide="ignore"):
            points = TruncatedSVD(min(32, *rows.shape), random_state=seed).fit_transform(rows)
        group = np.zeros(len(points), int)
        for number, members in enumerate(_similar_groups(points, np.arange(len(points)))):
            group[members] = number
        parts.append(_group_sums(rows, group))
    both = sparse.vstack(parts, "csr")
    cases = np.repeat([0.0, 1.0], [part.shape[0] for part in parts])
    return {"data": both.data, "indices": both.indices, "indptr": both.indptr, "cases": cases}


def fit_estimators(job: Job) -> Fit:
    train, data, width = job.settings.train, job.data, len(job.data.tokens)
    rows, selection = job.rows(TRAINING), job.rows(SELECTION)
    sequences, held_out, idf = data.sequences.take(rows), data.sequences.take(selection), None
    if train.features != "rules":
        idf = 1 + np.log((1 + len(rows)) / (1 + feature_matrix(sequences, None, width).getnnz(axis=0)))
    matrix, patients = feature_matrix(sequences, idf, width), patient_keys(job.cohort.encounters)[rows]
    matrix.sort_indices()
    fitted, plan, weights = [], dict[str, Any](), dict[str, Any]()
    for i, label in enumerate(job.labels):
        known = ~np.isnan(job.truth[rows, i])
        truth = job.truth[rows[known], i].astype(int)
        if train.arch == "knn":
            fitted.append(prototypes(matrix[known], truth, patients[known], train.seed))
            continue
        estimator, grid = candidates(train.arch, train.seed)
        tried = []
        for choice in grid:
            model = clone(estimator).set_params(**choice).fit(matrix[known], truth)
            arrays = exported(train.arch, model)
            scores = Estimators(train.arch, width, idf, [arrays]).scores(held_out)
            tried.append(
                (macro_auprc(job.truth[selection][:, [i]], scores, job.weights[selection]), choice, model, arrays)
            )
        _, choice, model, arrays = max(tried, key=lambda attempt: attempt[0])
        fitted.append(arrays)
        plan |= {f"{label} {name}": value for name, value in choice.items()}
        weights[label] = getattr(model, "feature_importances_", arrays.get("weights"))
    scorer = Estimators(train.arch, width, idf, fitted)
    model = TokenModel(job.labels, job.featurizer, data.tokens, train.max_tokens, scorer)
    return Fit(model, data.facts | {"plan": plan}, weights)
