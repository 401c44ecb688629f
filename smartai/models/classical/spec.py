"""The scikit-learn and XGBoost baselines. Each fits one estimator for each label, and keeps it as plain arrays."""

from dataclasses import dataclass

from smartai.config import Range
from smartai.models.base import SavedModel
from smartai.models.classical import learners
from smartai.models.classical.estimators import (
    Estimators,
    LabelScorer,
    boosted_scores,
    forest_scores,
    linear_scores,
    neighbour_scores,
)
from smartai.models.classical.fitting import fit_estimators
from smartai.models.spec import Fit, FitOptions, MethodSpec, Parameter
from smartai.models.tokens.model import StoredTokenModel, TokenModel
from smartai.models.training_data import TrainingData


@dataclass(frozen=True, kw_only=True)
class ClassicalSpec(MethodSpec):
    """`learn` fits one label's arrays, and `score` scores with them."""

    learn: learners.LabelLearner
    score: LabelScorer

    def fit(self, data: TrainingData, options: FitOptions) -> Fit:
        grid = {name: self.candidates(name, options.train) for name in self.parameters}
        return fit_estimators(self.learn, self.score, grid, data, options.train.seed)

    def load(self, saved: SavedModel) -> TokenModel:
        stored = StoredTokenModel.read(saved)
        return stored.with_predictor(Estimators.restore(self.score, stored))


_PENALTY = "The inverse of the L2 penalty"
_LEAF_SIZE = "The fewest encounters in a leaf"

SPECS = [
    ClassicalSpec(
        name="sklearn-logreg",
        summary="scikit-learn's logistic regression, the papers' TF-IDF baseline",
        learn=learners.logistic_regression,
        score=linear_scores,
        parameters={"C": Parameter(_PENALTY, (1, 10, 100))},
        search_space={"C": Range(low=0.1, high=1000.0, log=True)},
    ),
    ClassicalSpec(
        name="svm",
        summary="A linear support vector machine",
        learn=learners.linear_svm,
        score=linear_scores,
        parameters={"C": Parameter(_PENALTY, (0.1, 0.3, 1, 3))},
        search_space={"C": Range(low=0.01, high=10.0, log=True)},
    ),
    ClassicalSpec(
        name="knn",
        summary="Nearest neighbours, among means of five or more similar patients",
        learn=learners.nearest_prototypes,
        score=neighbour_scores,
        parameters={"neighbours": Parameter("How many of those means vote", (15,))},
        search_space={"neighbours": Range(low=3, high=60, log=True)},
    ),
    ClassicalSpec(
        name="forest",
        summary="A random forest",
        learn=learners.random_forest,
        score=forest_scores,
        parameters={"min_samples_leaf": Parameter(_LEAF_SIZE, (2,))},
        search_space={"min_samples_leaf": Range(low=2, high=20, log=True)},
    ),
    ClassicalSpec(
        name="tree",
        summary="One decision tree",
        learn=learners.decision_tree,
        score=forest_scores,
        parameters={"min_samples_leaf": Parameter(_LEAF_SIZE, (2, 5, 20))},
        search_space={"min_samples_leaf": Range(low=2, high=50, log=True)},
    ),
    ClassicalSpec(
        name="naive-bayes",
        summary="Multinomial naive Bayes",
        learn=learners.naive_bayes,
        score=linear_scores,
        parameters={"alpha": Parameter("What is added to each token's count", (0.01, 0.1, 1))},
        search_space={"alpha": Range(low=0.001, high=3.0, log=True)},
    ),
    ClassicalSpec(
        name="adaboost",
        summary="AdaBoost over trees of depth 2",
        learn=learners.adaboost,
        score=boosted_scores,
        parameters={"n_estimators": Parameter("How many trees there are", (150,))},
        search_space={"n_estimators": Range(low=25, high=400, log=True)},
    ),
    ClassicalSpec(
        name="xgboost",
        summary="Gradient-boosted trees. It needs the extra `xgboost`",
        learn=learners.xgboost,
        score=boosted_scores,
        parameters={
            "max_depth": Parameter("The depth of each tree", (4,)),
            "min_child_weight": Parameter("The least sum of second derivatives in a leaf", (0.3,)),
        },
        search_space={"max_depth": Range(low=2, high=8), "min_child_weight": Range(low=0.1, high=10.0, log=True)},
    ),
]
