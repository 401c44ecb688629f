"""Fitted trees as the arrays of `Trees`, so that a bundle needs no pickle and no particular version of a library."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from smartai.models.classical.estimators import Trees
from smartai.schema import Array, Floats

if TYPE_CHECKING:
    from sklearn.tree import DecisionTreeClassifier


class _Tree(NamedTuple):
    """One tree, with the fields of `Trees` and its nodes numbered from 0."""

    feature: Array
    threshold: Array
    left: Array
    right: Array
    absent: Array
    value: Array


def _joined(trees: list[_Tree]) -> dict[str, Array]:
    sizes = [len(tree.feature) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    nodes = _Tree._make(np.concatenate(column) for column in zip(*trees, strict=True))

    def renumbered(child: Array) -> Array:
        return np.where(child < 0, -1, child + np.repeat(roots, sizes))

    return Trees(
        feature=nodes.feature.astype(int),
        threshold=nodes.threshold.astype(float),
        left=renumbered(nodes.left),
        right=renumbered(nodes.right),
        absent=renumbered(nodes.absent),
        value=nodes.value.astype(float),
        roots=roots,
    )._asdict()


def _share_of_cases(estimator: "DecisionTreeClassifier") -> Floats:
    return np.asarray(estimator.tree_.value[:, 0, 1])


def _sklearn_tree(estimator: "DecisionTreeClassifier", value: Floats) -> _Tree:
    """A token that is absent has the value 0, which is under every threshold."""
    tree = estimator.tree_
    left = tree.children_left
    return _Tree(tree.feature, tree.threshold, left=left, right=tree.children_right, absent=left, value=value)


def averaged_trees(estimators: Sequence["DecisionTreeClassifier"]) -> dict[str, Array]:
    """The leaves add up to the mean share of cases."""
    return _joined([_sklearn_tree(tree, _share_of_cases(tree) / len(estimators)) for tree in estimators])


def voting_trees(estimators: Sequence["DecisionTreeClassifier"], weights: Floats) -> dict[str, Array]:
    """The leaves add up to AdaBoost's log odds. It may have stopped early, with fewer trees than weights."""
    votes = 2 * weights / weights.sum()
    trees = [
        _sklearn_tree(tree, np.where(_share_of_cases(tree) > 0.5, vote, -vote))
        for tree, vote in zip(estimators, votes, strict=False)
    ]
    return _joined(trees)


def xgboost_trees(model_json: bytes | bytearray) -> dict[str, Array]:
    trees = []
    for tree in json.loads(model_json)["learner"]["gradient_booster"]["model"]["trees"]:
        left = np.array(tree["left_children"])
        right = np.array(tree["right_children"])
        # XGBoost goes left strictly under its condition, and keeps a leaf's value in the same array.
        condition = np.array(tree["split_conditions"], np.float32)
        trees.append(
            _Tree(
                feature=np.array(tree["split_indices"]),
                threshold=np.nextafter(condition, np.float32(-np.inf)),
                left=left,
                right=right,
                absent=np.where(tree["default_left"], left, right),
                value=condition,
            )
        )
    return _joined(trees)
