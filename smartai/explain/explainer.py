"""LIME over a model's tokens, for one encounter or a sample. It explains the score before calibration."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from smartai.cohort.cohort import Cohort
from smartai.cohort.labels import read_weights
from smartai.cohort.sheet import Sheet
from smartai.errors import InputError
from smartai.explain.surrogate import LocalModel, draw_masks, fit_surrogates
from smartai.schema import Array, Floats
from smartai.screening import Screener, calibration_groups, decide, units_of
from smartai.support.progress import progress

TOP = 25
_RERUNS = 3
# To find the flagged, this many encounters are scored for each that is explained.
_SCORED_FOR_EACH = 25


class Decided(NamedTuple):
    """A label's score and flag as `screen` gives them."""

    label: str
    score: float
    threshold: float
    flagged: bool


@dataclass(frozen=True)
class EncounterExplanation:
    """`scores` are uncalibrated. `spans` has where each feature occurs in `notes`. With none, `models` is empty."""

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
        """Each label's features. `low` and `high` span the weight over other seeds, with 0 where not chosen."""
        rows = []
        for i, label in enumerate(self.labels if self.models else ()):
            runs = [dict(zip(run[i].features, run[i].weights, strict=True)) for run in (self.models, *self.reruns)]
            for feature, weight in runs[0].items():
                spread = [run.get(feature, 0.0) for run in runs]
                rows.append((label, self.tokens[feature], self.names[feature], weight, min(spread), max(spread)))
        return pd.DataFrame(rows, columns=["label", "token", "name", "weight", "low", "high"])

    def stability(self, label: str) -> float:
        """The mean share of the chosen features that another seed chooses too."""
        i = self.labels.index(label)
        return float(np.mean([np.isin(self.models[i].features, run[i].features).mean() for run in self.reruns]))

    def as_lime(self) -> Any:
        """The `lime` package's `Explanation`, for `as_list`, `as_pyplot_figure` and `as_html`."""
        from lime.explanation import DomainMapper, Explanation

        mapper = DomainMapper()
        mapper.map_exp_ids = lambda weights, **_: [(self.names[feature], weight) for feature, weight in weights]
        explanation = Explanation(mapper, class_names=self.labels, random_state=0)
        models = dict(enumerate(self.models))
        explanation.predict_proba, explanation.top_labels = self.scores, list(models)
        explanation.local_exp = {
            i: list(zip(m.features.tolist(), m.weights.tolist(), strict=True)) for i, m in models.items()
        }
        explanation.intercept = {i: model.intercept for i, model in models.items()}
        explanation.score = {i: model.r_squared for i, model in models.items()}
        explanation.local_pred = {i: model.intercept + model.weights.sum() for i, model in models.items()}
        return explanation


@dataclass(frozen=True)
class SampleExplanation:
    """`features` has every feature's mean weight in the cohort. `fit` has each label's median R² and stability."""

    encounters: int
    features: pd.DataFrame
    fit: pd.DataFrame

    def top(self) -> pd.DataFrame:
        return self.features[self.features["weight"] > 0].groupby("label", sort=False).head(TOP)


class Explainer:
    def __init__(self, screener: Screener, samples: int = 5000, seed: int = 0) -> None:
        self.screener, self.samples, self.seed = screener, samples, seed

    def local_models(self, ids: Array, count: int, seed: int) -> tuple[Array, list[LocalModel]]:
        """An encounter's distinct ids, which are its features, and each label's surrogate."""
        feature, distinct = pd.factorize(ids)
        if not len(ids):
            return distinct, []
        masks = draw_masks(len(distinct), self.samples, seed)
        # A short encounter has few distinct masks, and each need be scored only once.
        unique, copies = masks, np.arange(len(masks))
        if len(distinct) < 32:
            _, first, copies = np.unique(
                masks @ (1 << np.arange(len(distinct))), return_index=True, return_inverse=True
            )
            unique = masks[first]
        return distinct, fit_surrogates(masks, self.screener.masked_scores(ids, feature, unique)[copies], count)

    def encounter(self, cohort: Cohort, encounter_id: str, count: int = 10) -> EncounterExplanation:
        rows = np.flatnonzero(cohort.ids == encounter_id)
        if not len(rows):
            raise InputError(f"{cohort.encounters.name}: has no encounter '{encounter_id}'. Check the id.")
        units, owner = units_of(cohort, self.screener.task)
        unit, model = units.take(owner[rows]), self.screener.model
        batch = next(unit.batches())
        found = model.featurizer.tokens(batch)
        ids = model.codes(found.names)[found.sequences.ids][: model.max_tokens]
        kept = np.flatnonzero(ids >= 0)
        distinct, models = self.local_models(ids[kept], count, self.seed)
        reruns = [self.local_models(ids[kept], count, self.seed + n + 1)[1] for n in range(_RERUNS)]
        reading = found.read()
        note = reading.note_of(found.first[kept])
        located = reading.located(found.first[kept], found.last[kept], note)
        spans = {
            "feature": pd.factorize(ids[kept])[0],
            "note": note,
            "start": located["start"],
            "end": located["end"],
        }
        tokens = [model.tokens[i] for i in distinct]
        notes = pd.DataFrame({"note_id": batch.notes["note_id"].to_numpy(), "text": batch.texts.to_pylist()})
        names, scores = model.featurizer.display_names(tokens), self.screener.raw_scores(unit)[0]
        return EncounterExplanation(
            encounter_id,
            self.screener.labels,
            tokens,
            names,
            scores,
            models,
            reruns,
            notes,
            pd.DataFrame(spans),
            self._decisions(cohort.encounters.take(rows), scores),
        )

    def _decisions(self, encounter: Sheet, raw: Floats) -> list[Decided]:
        calibration, decisions = self.screener.calibration, []
        group = calibration_groups(calibration, encounter)[0]
        scores, flags = decide(calibration, raw[None], encounter)
        for i, (label, decision) in enumerate(calibration.decisions.items()):
            threshold = decision.groups.get(group, decision).threshold
            decisions.append(Decided(label, float(scores[0, i]), threshold, bool(flags[0, i] == 1)))
        return decisions

    def _draw(self, cohort: Cohort, size: int) -> tuple[Array, Floats]:
        """Up to half the sample is of flagged encounters, which are rare; weights undo that."""
        shuffled = np.random.default_rng(self.seed).permutation(cohort.ids.argsort().to_numpy())
        pool = np.sort(shuffled[cohort.note_counts[shuffled] > 0][: _SCORED_FOR_EACH * size])
        flags = np.full(len(shuffled), np.nan)
        if len(pool):
            some = cohort.take(pool)
            flags[pool] = decide(self.screener.calibration, self.screener.raw_scores(some), some.encounters)[1].max(1)
        flagged, others = (shuffled[flags[shuffled] == value] for value in (1, 0))
        taken = min(len(flagged), max(size // 2, size - len(others)))
        weights = np.zeros(len(flags))
        for rows, count in ((flagged, taken), (others, min(len(others), size - taken))):
            weights[rows[:count]] = len(rows) / max(count, 1)
        rows = np.flatnonzero(weights)
        return rows, (weights * read_weights(cohort.encounters))[rows]

    def sample(self, cohort: Cohort, size: int) -> SampleExplanation:
        cohort = units_of(cohort, self.screener.task)[0]
        rows, weights = self._draw(cohort, size)
        model, labels = self.screener.model, self.screener.labels
        sums = np.zeros((2, len(labels), len(model.tokens)))  # for two halves of the sample
        present, fits = np.zeros(len(model.tokens), int), np.full((len(rows), len(labels)), np.nan)
        prepared = (model.prepare(batch).sequences for batch in cohort.take(rows).batches())
        with progress("Explaining", len(rows)) as advance:
            for row, ids in enumerate(ids for part in prepared for ids in np.split(part.ids, part.bounds[1:-1])):
                distinct, models = self.local_models(ids, TOP, self.seed)
                present[distinct] += 1
                for i, local in enumerate(models):
                    sums[row % 2, i, distinct[local.features]] += weights[row] * local.weights
                    fits[row, i] = local.r_squared
                advance(1)
        seen = np.flatnonzero(present)
        if not len(seen):
            raise InputError(f"{cohort.encounters.name}: no sampled encounter has a concept that the model knows.")
        tokens = [model.tokens[i] for i in seen]
        shared = {
            "token": tokens,
            "name": model.featurizer.display_names(tokens),
            "encounters": present[seen],
        }
        tables, summary = [], []
        for i, label in enumerate(labels):
            table = pd.DataFrame({"label": label, **shared, "weight": sums[:, i, seen].sum(axis=0) / weights.sum()})
            tables.append(table.sort_values("weight", ascending=False, kind="stable"))
            halves = [np.argsort(-half[i, seen], kind="stable")[:TOP] for half in sums]
            fitted = ~np.isnan(fits[:, i])
            median = (
                np.quantile(fits[fitted, i], 0.5, weights=weights[fitted], method="inverted_cdf")
                if fitted.any()
                else np.nan
            )
            summary.append((label, float(median), np.isin(halves[0], halves[1]).mean()))
        fit = pd.DataFrame(summary, columns=["label", "median_r_squared", "stability"])
        return SampleExplanation(len(rows), pd.concat(tables, ignore_index=True), fit)
