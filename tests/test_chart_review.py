"""Figures from a weighted review sheet."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from smartai import Settings
from smartai.metrics.estimate import Estimate
from smartai.metrics.ranking import resampled_areas
from smartai.metrics.rates import confusion, confusions
from smartai.reports.number_format import written
from smartai.validation.evaluation import area_estimates, evaluate
from smartai.validation.replay import replay_metrics, with_moments
from smartai.validation.score_files import ScoreTables, of_scores
from tests.simulated import hospital, outcomes, review, review_design, unweighted_design, weighted_design
from tests.tables import metrics


def figures(rows, design):
    truth = rows.x.to_numpy()
    flags = rows.x_flag.to_numpy(float)
    female = (rows.sex == "F").to_numpy()
    matrix = confusion(truth, flags, design)
    women, men = confusions(truth, flags, design, [female, ~female])
    return {
        "sensitivity": matrix.rate("sensitivity"),
        "ppv": matrix.rate("ppv"),
        "prevalence": matrix.rate("prevalence"),
        "f1": matrix.f1(),
        "gap": women.difference(men, "fnr").estimate,
        **area_estimates(resampled_areas(truth, rows.x_score.to_numpy(), design)),
    }


def evaluate_sheet(smartai, cohort, sheet):
    """Evaluate the whole cohort's scores against the sheet's answers, and return the messages."""
    cohort.drop(columns=["x", "sex"]).to_csv("scores.csv", index=False)
    sheet.drop(columns=["x_score", "x_flag"]).to_csv("sheet.csv", index=False)
    return smartai("evaluate", "--scores", "scores.csv", "--encounters", "sheet.csv", "--out", "out").err


def written_figures(label="x"):
    return metrics("out").loc[label, "all", "all"]


@pytest.mark.parametrize("charts", [20, 200])
def test_intervals_hold_the_truth(charts):
    cohort = hospital(30_000, seed=0)
    truths = figures(cohort, unweighted_design(len(cohort), replicates=2))
    sheets = [review(cohort, charts, seed) for seed in range(150)]
    reviews = [figures(sheet, review_design(sheet)) for sheet in sheets]
    for name, truth in truths.items():
        estimates = [found[name] for found in reviews if not np.isnan(found[name].value)]
        coverage = np.mean([estimate.low <= truth.value <= estimate.high for estimate in estimates])
        assert coverage >= 0.92, name


def mid_p_limit(events, trials, tail):
    """The share at which fewer events, and half the chance of as many, have the probability `tail`."""

    def excess(share):
        return stats.binom.cdf(events - 1, trials, share) + stats.binom.pmf(events, trials, share) / 2 - tail

    if excess(0) * excess(1) < 0:
        return optimize.brentq(excess, 0, 1)
    return events / trials


@pytest.mark.parametrize(("events", "trials"), [(0, 70), (1, 10), (12, 40), (30, 30)])
def test_equal_weights_give_the_mid_p_interval(events, trials):
    truth, flags = outcomes(tp=events, fp=0, fn=trials - events, tn=0)
    design = weighted_design(np.full(trials, 50.0), replicates=40_000)
    sensitivity = confusion(truth, flags, design).rate("sensitivity")
    assert sensitivity.low == pytest.approx(mid_p_limit(events, trials, tail=0.975), abs=0.006)
    assert sensitivity.high == pytest.approx(mid_p_limit(events, trials, tail=0.025), abs=0.006)


def test_a_heavy_stratum_with_no_case_widens_sensitivity_and_not_ppv(smartai):
    cohort = hospital(14_000, seed=1)
    sheet = review(cohort, charts=200, seed=0)
    sheet.loc[sheet.x_flag == 0, "x"] = 0
    evaluate_sheet(smartai, cohort, sheet)
    found = written_figures()
    assert found.value["sensitivity"] == 1
    assert found.low["sensitivity"] < 0.5
    assert found.low["auroc"] < 0.8
    assert found.high["ppv"] - found.low["ppv"] < 0.16


def test_flags_that_did_not_make_the_strata_may_hide_in_a_heavy_one(smartai):
    cohort = hospital(14_000, seed=1)
    sheet = review(cohort, charts=200, seed=0)
    unsampled = cohort.index.difference(sheet.index)
    cohort.loc[unsampled[:200], "x_flag"] = 1
    evaluate_sheet(smartai, cohort, sheet)
    found = written_figures()
    assert found.low["alerts_per_1000"] < 1000 * cohort.x_flag.mean() < found.high["alerts_per_1000"]
    assert found.low["ppv"] < cohort.x[cohort.x_flag == 1].mean()


def test_live_alerts_may_hide_in_an_unflagged_stratum(tmp_path):
    sheet = review(hospital(14_000, seed=1), charts=200, seed=0).assign(_key=range(200))
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    scored = replace(
        of_scores(ScoreTables(tmp_path / "sheet.csv", None, Settings().reading), Settings().validation, 0.5),
        cutoffs=np.full((200, 1), 0.5),
    )
    moments = pd.DataFrame({"_key": scored.encounters.frame._key, "hours": 1.0, "_raw_x": scored.raw[:, 0]})
    live = replay_metrics(with_moments(scored, moments))["x", "all", "all", "replay_ppv"]
    batch = evaluate(scored)["x", "all", "all", "ppv"]
    assert live.value == batch.value
    assert live.low < batch.low - 0.2


def test_blank_answers_are_counted_and_pass_their_weight_to_their_stratum(smartai):
    cohort = hospital(14_000, seed=2)
    sheet = review(cohort, charts=20, seed=0)
    unflagged = sheet.index[sheet.x_flag == 0]
    sheet.loc[unflagged[:6], "x"] = np.nan
    messages = evaluate_sheet(smartai, cohort, sheet)
    assert written_figures().value["alerts_per_1000"] == pytest.approx(1000 * cohort.x_flag.mean())
    assert "x: 6 of 20 answers are blank" in messages
    assert "x: 6 of 20 answers are blank" in Path("out/evaluation.html").read_text()


def test_a_large_stratum_with_no_answer_is_refused(refused):
    sheet = review(hospital(14_000, seed=2), charts=20, seed=0)
    sheet.loc[sheet.x_flag == 0, "x"] = np.nan
    sheet.to_csv("sheet.csv", index=False)
    message = refused("evaluate", "--scores", "sheet.csv", "--out", "out")
    assert "every answer is blank for the charts of stratum '0'" in message


def test_a_small_stratum_with_no_answer_widens_the_intervals(smartai):
    cohort = hospital(14_000, seed=2)
    sheet = review(cohort, charts=500, seed=0)
    blank = sheet.index[sheet.x_flag == 0][:20]
    sheet.loc[blank, "x"] = np.nan
    sheet.loc[blank, "stratum"] = 2
    assert "a small stratum has no answer" in evaluate_sheet(smartai, cohort, sheet)
    found = written_figures()
    share_unanswered = sheet.weight[blank].sum() / len(cohort)
    assert found.high["prevalence"] > found.value["prevalence"] + share_unanswered


@pytest.mark.parametrize("weights", [{}, {"weight": [3, 3, 3, 40, 40, 40], "stratum": list("aaabbb")}])
def test_a_small_perfect_sample_claims_no_certainty(smartai, weights):
    rows = pd.DataFrame({"x": [1, 1, 1, 0, 0, 0], "x_score": [0.9, 0.8, 0.7, 0.2, 0.1, 0.05], **weights})
    rows.reset_index(names="encounter_id").to_csv("few.csv", index=False)
    evaluation = smartai("evaluate", "--scores", "few.csv", "--threshold", 0.5, "--out", "out").out
    kappa = smartai("kappa", "few.csv", "few.csv", "--labels", "x").out
    page = Path("out/evaluation.html").read_text()
    interval_with_equal_ends = r"(?<![\d.])(\d[\d.]*) to \1(?![\d.])"
    assert not re.search(interval_with_equal_ends, evaluation + kappa + page)
    assert (written_figures().low[["auroc", "auprc", "f1", "sensitivity", "ppv"]] < 0.8).all()


def test_an_interval_whose_ends_round_alike_gets_more_digits():
    assert written(Estimate(0.9993, low=0.9961, high=1.0)) == "0.999 (0.996 to 1.000)"


def test_a_whole_sheet_is_not_said_to_lack_rows(smartai):
    cohort = hospital(14_000, seed=1)
    sheet = review(cohort, charts=200, seed=0)
    assert "left out" not in evaluate_sheet(smartai, cohort, sheet)


def test_a_sheet_that_lost_rows_gets_a_warning(smartai):
    cohort = hospital(14_000, seed=1)
    sheet = review(cohort, charts=200, seed=0)
    assert "If rows were deleted from the sheet" in evaluate_sheet(smartai, cohort, sheet[50:])


def test_a_sheet_that_lost_its_weights_is_refused(refused):
    sheet = review(hospital(14_000, seed=1), charts=200, seed=0)
    sheet["stratum"] = sheet.stratum.map({0: "A", 1: "B"})
    sheet.drop(columns="weight").to_csv("bare.csv", index=False)
    assert "strata and no weights" in refused("evaluate", "--scores", "bare.csv", "--out", "out")


def test_a_review_of_real_narratives_holds_the_true_sensitivity(smartai, shared):
    notes = shared / "data/neiss.csv"
    smartai("screen", notes, "--out", "scores.csv")
    truth = pd.read_csv(notes).set_index("encounter_id").alcohol
    sensitivity = pd.read_csv("scores.csv", index_col=0).alcohol_flag[truth == 1].mean()
    for seed in range(3):
        smartai("sample", notes, "--n", 200, "--seed", seed, "--out", f"{seed}.csv")
        sheet = pd.read_csv(f"{seed}.csv")
        sheet.assign(alcohol=sheet.encounter_id.map(truth)).to_csv("filled.csv", index=False)
        smartai("evaluate", "--scores", "scores.csv", "--encounters", "filled.csv", "--out", "out")
        found = written_figures("alcohol")
        assert found.low["sensitivity"] <= sensitivity <= found.high["sensitivity"]
        assert found.high["ppv"] - found.low["ppv"] < 0.25
