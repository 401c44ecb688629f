"""Fitting a classical model to each label, with the settings that do best on the selection split."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from smartai.errors import InputError
from smartai.metrics.ranking import macro_auprc
from smartai.models.classical.estimators import Estimators, LabelScorer, feature_matrix
from smartai.models.classical.learners import LabelExamples, LabelLearner, Learnt, Parameters
from smartai.models.spec import Fit, FitFacts
from smartai.models.tokens.sequences import Sequences
from smartai.models.training_data import TrainingData
from smartai.schema import Floats
from smartai.support.data_files import JsonObject


class _Attempt(NamedTuple):
    auprc: float
    parameters: Parameters
    learnt: Learnt


def _inverse_document_frequency(sequences: Sequences, width: int) -> Floats:
    """Smoothed, as scikit-learn's is."""
    documents = feature_matrix(sequences, None, width).getnnz(axis=0)
    return np.asarray(1 + np.log((1 + len(sequences.lengths)) / (1 + documents)))


def _learnt(learn: LabelLearner, examples: LabelExamples, parameters: Parameters) -> Learnt:
    try:
        return learn(examples, parameters)
    except ValueError as error:
        # The library sees only numbers, so its message can hold no note.
        raise InputError(f"Training with {parameters} failed: {str(error).splitlines()[0]}") from None


def fit_estimators(
    learn: LabelLearner,
    score: LabelScorer,
    grid: Mapping[str, Sequence[int | float]],
    data: TrainingData,
    seed: int,
) -> Fit:
    """Every combination in `grid` is tried for each label, and the first of the best is kept."""
    training = data.tokens.sequences.take(data.training.rows)
    selection = data.tokens.sequences.take(data.selection.rows)
    width = len(data.tokens.names)
    # A rule either fired or did not, so its rarity is no reason to weigh it more.
    idf = None if data.tokenizing.features == "rules" else _inverse_document_frequency(training, width)
    matrix = feature_matrix(training, idf, width)
    matrix.sort_indices()
    combinations = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]

    def best_attempt(column: int) -> _Attempt:
        truth = data.training.truth[:, column]
        known = ~np.isnan(truth)
        examples = LabelExamples(matrix[known], truth[known].astype(int), data.training.patients[known], seed)
        attempts = []
        for parameters in combinations:
            learnt = _learnt(learn, examples, parameters)
            scores = Estimators(score, width, idf, [learnt.arrays]).scores(selection)
            auprc = macro_auprc(data.selection.truth[:, [column]], scores, data.selection.weights)
            attempts.append(_Attempt(auprc, parameters, learnt))
        return max(attempts, key=lambda attempt: attempt.auprc)

    by_label = []
    plan: JsonObject = {}
    token_weights = {}
    for column, label in enumerate(data.labels):
        best = best_attempt(column)
        by_label.append(best.learnt.arrays)
        plan |= {f"{label} {name}": value for name, value in best.parameters.items()}
        if best.learnt.token_weights is not None:
            token_weights[label] = best.learnt.token_weights
    return Fit(data.token_model(Estimators(score, width, idf, by_label)), FitFacts(plan=plan), token_weights)
