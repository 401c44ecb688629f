"""What LIME found, for one encounter or a sample."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from smartai.explain.surrogate import LocalModel
from smartai.schema import Floats

if TYPE_CHECKING:
    from lime.explanation import Explanation

# How many features of each label a sample's explanation looks at.
TOP = 25


class Decided(NamedTuple):
    """A label's score and flag as `screen` gives them."""

    label: str
    score: float
    threshold: float
    flagged: bool


def _weight_by_feature(model: LocalModel) -> dict[int, float]:
    return dict(zip(model.features.tolist(), model.weights.tolist(), strict=True))


@dataclass(frozen=True)
class EncounterExplanation:
    """A feature is a distinct token of the encounter, and is numbered by its place in `tokens` and `names`.

    `scores` are uncalibrated. `models` has a surrogate for each label, or is empty if there is no feature, and
    `reruns` has the same for other seeds. `spans` has where each feature occurs in `notes`.
    """

    encounter_id: str
    labels: list[str]
    tokens: list[str]
    names: list[str]
    scores: Floats
    models: list[LocalModel]
    reruns: list[list[LocalModel]]
    notes: pd.DataFrame
    spans: pd.DataFrame
    decisions: list[Decided]

    def weights(self) -> pd.DataFrame:
        """List each label's features. `low` and `high` span the weight over other seeds, with 0 where not chosen."""
        rows = []
        for column, model in enumerate(self.models):
            other_seeds = [_weight_by_feature(rerun[column]) for rerun in self.reruns]
            for feature, weight in _weight_by_feature(model).items():
                spread = [weight, *(weights.get(feature, 0.0) for weights in other_seeds)]
                rows.append(
                    {
                        "label": self.labels[column],
                        "token": self.tokens[feature],
                        "name": self.names[feature],
                        "weight": weight,
                        "low": min(spread),
                        "high": max(spread),
                    }
                )
        return pd.DataFrame(rows, columns=["label", "token", "name", "weight", "low", "high"])

    def stability(self, label: str) -> float:
        """Return the mean share of the chosen features that another seed chooses too."""
        column = self.labels.index(label)
        chosen = self.models[column].features
        shares = [np.isin(chosen, rerun[column].features).mean() for rerun in self.reruns]
        return float(np.mean(shares))

    def as_lime(self) -> "Explanation":
        """Return the `lime` package's `Explanation`, for `as_list`, `as_pyplot_figure` and `as_html`."""
        from smartai.explain.lime_view import FeatureNames, LabelledExplanation

        explanation = LabelledExplanation(FeatureNames(self.names), class_names=self.labels, random_state=0)
        models = dict(enumerate(self.models))
        explanation.predict_proba = self.scores
        explanation.top_labels = list(models)
        # An encounter with no feature has no surrogates.
        explanation.local_exp = {column: [] for column in range(len(self.labels))}
        explanation.local_exp |= {column: list(_weight_by_feature(model).items()) for column, model in models.items()}
        explanation.intercept = {column: model.intercept for column, model in models.items()}
        explanation.score = {column: model.r_squared for column, model in models.items()}
        explanation.local_pred = {column: model.intercept + model.weights.sum() for column, model in models.items()}
        return explanation


@dataclass(frozen=True)
class SampleExplanation:
    """`features` has every feature's mean weight in the cohort. `fit` has each label's median R² and stability."""

    encounters: int
    features: pd.DataFrame
    fit: pd.DataFrame

    def top(self) -> pd.DataFrame:
        """Return the features that raise each label's score most."""
        raising = self.features[self.features["weight"] > 0]
        return raising.groupby("label", sort=False).head(TOP)
