"""LIME over a model's tokens, for one encounter or a sample. It explains the score before calibration."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from smartai.cohort.cohort import Cohort
from smartai.cohort.labels import read_weights
from smartai.cohort.sheet import Sheet
from smartai.errors import InputError
from smartai.explain.results import TOP, Decided, EncounterExplanation, SampleExplanation
from smartai.explain.surrogate import LocalModel, draw_masks, fit_surrogates
from smartai.models.tokens.features import NoteTokens
from smartai.schema import Array, Floats
from smartai.screening import Screener, calibration_groups, decide, units_of
from smartai.support.progress import progress

_RERUNS = 3
# To find the flagged, this many encounters are scored for each that is explained.
_SCORED_FOR_EACH = 25
# With more features than this, few masks repeat.
_MOST_FEATURES_TO_DEDUPLICATE = 31


class Surrogates(NamedTuple):
    """An encounter's distinct token ids, which are its features, and each label's surrogate."""

    token_ids: Array
    models: list[LocalModel]


class _SampleTotals(NamedTuple):
    """What the surrogates of a sample add up to."""

    # By half of the sample, label and token: the sum of the token's weights, each times its encounter's weight.
    weight_sums: Floats
    # By token: how many encounters hold it.
    encounters: Array
    # By encounter and label. It is NaN where there is no fit.
    r_squared: Floats


def _spans(tokens: NoteTokens, positions: Array, ids: Array) -> pd.DataFrame:
    """Locate the tokens at `positions`, whose ids are `ids`, in their notes."""
    reading = tokens.read()
    note = reading.note_of(tokens.first[positions])
    located = reading.located(tokens.first[positions], tokens.last[positions], note)
    feature, _ = pd.factorize(ids)
    return pd.DataFrame({"feature": feature, "note": note, "start": located["start"], "end": located["end"]})


def _weighted_median(values: Floats, weights: Floats) -> float:
    known = ~np.isnan(values)
    if not known.any():
        return np.nan
    return float(np.quantile(values[known], 0.5, weights=weights[known], method="inverted_cdf"))


def _share_of_top_in_common(first: Floats, second: Floats) -> float:
    """Given two sets of weights for the same features, return the share of the heaviest that they agree on."""
    first_top = np.argsort(-first, kind="stable")[:TOP]
    second_top = np.argsort(-second, kind="stable")[:TOP]
    return float(np.isin(first_top, second_top).mean())


class Explainer:
    """`samples` is the number of masks under which each encounter is scored."""

    def __init__(self, screener: Screener, samples: int = 5000, seed: int = 0) -> None:
        self.screener = screener
        self.samples = samples
        self.seed = seed

    def local_models(self, ids: Array, count: int, seed: int) -> Surrogates:
        """Fit a surrogate of `count` features for each label, to an encounter whose tokens are `ids`."""
        feature, distinct = pd.factorize(ids)
        if not len(ids):
            return Surrogates(token_ids=distinct, models=[])
        masks = draw_masks(len(distinct), self.samples, seed)
        scores = self._masked_scores(ids, feature, masks)
        return Surrogates(token_ids=distinct, models=fit_surrogates(masks, scores, count))

    def _masked_scores(self, ids: Array, feature: Array, masks: Array) -> Floats:
        """A short encounter has few distinct masks, and each need be scored only once.

        They are told apart as binary numbers, lowest bit first: the mask [True, True, False] is 1 + 2 = 3.
        """
        features = masks.shape[1]
        if features > _MOST_FEATURES_TO_DEDUPLICATE:
            return self.screener.masked_scores(ids, feature, masks)
        as_numbers = masks @ (1 << np.arange(features))
        _, first_of_each, copies = np.unique(as_numbers, return_index=True, return_inverse=True)
        return self.screener.masked_scores(ids, feature, masks[first_of_each])[copies]

    def encounter(self, cohort: Cohort, encounter_id: str, count: int = 10) -> EncounterExplanation:
        """Explain one encounter's scores with `count` features for each label."""
        rows = np.flatnonzero(cohort.ids == encounter_id)
        if not len(rows):
            raise InputError(f"{cohort.encounters.name}: has no encounter '{encounter_id}'. Check the id.")
        units, unit_of_row = units_of(cohort, self.screener.task)
        unit = units.take(unit_of_row[rows])
        model = self.screener.model

        batch = next(unit.batches())
        found = model.featurizer.tokens(batch)
        all_ids = model.codes(found.names)[found.sequences.ids][: model.max_tokens]
        known_positions = np.flatnonzero(all_ids >= 0)
        ids = all_ids[known_positions]

        surrogates = self.local_models(ids, count, self.seed)
        other_seeds = range(self.seed + 1, self.seed + 1 + _RERUNS)
        tokens = [model.tokens[token_id] for token_id in surrogates.token_ids]
        scores = self.screener.raw_scores(unit)[0]
        return EncounterExplanation(
            encounter_id=encounter_id,
            labels=self.screener.labels,
            tokens=tokens,
            names=model.featurizer.display_names(tokens),
            scores=scores,
            models=surrogates.models,
            reruns=[self.local_models(ids, count, seed).models for seed in other_seeds],
            notes=pd.DataFrame({"note_id": batch.notes["note_id"].to_numpy(), "text": batch.texts.to_pylist()}),
            spans=_spans(found, known_positions, ids),
            decisions=self._decisions(cohort.encounters.take(rows), scores),
        )

    def _decisions(self, encounter: Sheet, raw: Floats) -> list[Decided]:
        calibration = self.screener.calibration
        group = calibration_groups(calibration, encounter)[0]
        scores, flags = decide(calibration, raw[np.newaxis], encounter)
        return [
            Decided(
                label=label,
                score=float(scores[0, column]),
                threshold=decision.groups.get(group, decision).threshold,
                flagged=bool(flags[0, column] == 1),
            )
            for column, (label, decision) in enumerate(calibration.decisions.items())
        ]

    def sample(self, cohort: Cohort, size: int) -> SampleExplanation:
        """Explain `size` encounters, and average their weights over the cohort that they stand for."""
        units, _ = units_of(cohort, self.screener.task)
        rows, weights = self._stratified_sample(units, size)
        totals = self._sum_surrogates(units.take(rows), weights)
        seen = np.flatnonzero(totals.encounters)
        if not len(seen):
            raise InputError(f"{units.encounters.name}: no sampled encounter has a concept that the model knows.")

        model = self.screener.model
        tokens = [model.tokens[token_id] for token_id in seen]
        names = model.featurizer.display_names(tokens)
        tables = []
        fits = []
        for column, label in enumerate(self.screener.labels):
            first_half, second_half = totals.weight_sums[:, column, seen]
            table = pd.DataFrame(
                {
                    "label": label,
                    "token": tokens,
                    "name": names,
                    "encounters": totals.encounters[seen],
                    "weight": (first_half + second_half) / weights.sum(),
                }
            )
            tables.append(table.sort_values("weight", ascending=False, kind="stable"))
            fits.append(
                {
                    "label": label,
                    "median_r_squared": _weighted_median(totals.r_squared[:, column], weights),
                    "stability": _share_of_top_in_common(first_half, second_half),
                }
            )
        return SampleExplanation(
            encounters=len(rows), features=pd.concat(tables, ignore_index=True), fit=pd.DataFrame(fits)
        )

    def _any_flag(self, cohort: Cohort, rows: Array) -> Floats:
        """Score `rows`, and return 1 for each that has a flag and 0 for each that has none. Other rows get NaN."""
        any_flag = np.full(len(cohort.encounters), np.nan)
        if len(rows):
            chosen = cohort.take(rows)
            _, flags = decide(self.screener.calibration, self.screener.raw_scores(chosen), chosen.encounters)
            any_flag[rows] = flags.max(axis=1)
        return any_flag

    def _stratified_sample(self, cohort: Cohort, size: int) -> tuple[Array, Floats]:
        """Return rows and their weights. Up to half are flagged encounters, which are rare; the weights undo that.

        To draw 10 from 20 flagged encounters and 230 others, it takes 5 of each, with weights of 4 and 46.
        """
        # Sorting by id first makes the sample independent of the order of the rows.
        by_id = cohort.ids.argsort().to_numpy()
        shuffled = np.random.default_rng(self.seed).permutation(by_id)
        with_notes = shuffled[cohort.note_counts[shuffled] > 0]
        candidates = with_notes[: _SCORED_FOR_EACH * size]
        any_flag = self._any_flag(cohort, np.sort(candidates))
        flagged = candidates[any_flag[candidates] == 1]
        unflagged = candidates[any_flag[candidates] == 0]

        # Where one kind is too few to fill its half, the other makes up the number.
        flagged_taken = min(len(flagged), max(size // 2, size - len(unflagged)))
        unflagged_taken = min(len(unflagged), size - flagged_taken)
        weights = np.zeros(len(any_flag))
        weights[flagged[:flagged_taken]] = len(flagged) / max(flagged_taken, 1)
        weights[unflagged[:unflagged_taken]] = len(unflagged) / max(unflagged_taken, 1)
        rows = np.flatnonzero(weights)
        return rows, weights[rows] * read_weights(cohort.encounters)[rows]

    def _token_ids(self, cohort: Cohort) -> Iterator[Array]:
        """Yield the ids of each encounter's tokens."""
        for batch in cohort.batches():
            sequences = self.screener.model.prepare(batch).sequences
            yield from np.split(sequences.ids, sequences.bounds[1:-1])

    def _sum_surrogates(self, sample: Cohort, weights: Floats) -> _SampleTotals:
        """Alternate encounters are summed apart, so that the two halves can show how stable the result is."""
        label_count = len(self.screener.labels)
        token_count = len(self.screener.model.tokens)
        totals = _SampleTotals(
            weight_sums=np.zeros((2, label_count, token_count)),
            encounters=np.zeros(token_count, int),
            r_squared=np.full((len(weights), label_count), np.nan),
        )
        with progress("Explaining", len(weights)) as advance:
            for row, ids in enumerate(self._token_ids(sample)):
                token_ids, models = self.local_models(ids, TOP, self.seed)
                totals.encounters[token_ids] += 1
                half = row % 2
                for column, model in enumerate(models):
                    totals.weight_sums[half, column, token_ids[model.features]] += weights[row] * model.weights
                    totals.r_squared[row, column] = model.r_squared
                advance(1)
        return totals
