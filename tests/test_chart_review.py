"""Figures from a weighted review sheet."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit

from smartai import Settings
from smartai.calibration.calibrators import fit_calibrator
from smartai.calibration.decision import Sample, cross_fit, fit_decision
from smartai.calibration.statistics import calibration_statistics
from smartai.config import ThresholdPolicy
from smartai.metrics.design import Design, Strata
from smartai.metrics.estimate import Estimate, from_replicates
from smartai.metrics.ranking import resampled_areas
from smartai.metrics.rates import confusion, confusions
from smartai.metrics.resampling import Bootstrap
from smartai.reports.number_format import written
from smartai.validation.evaluation import evaluate
from smartai.validation.replay import replay_metrics, with_moments
from smartai.validation.score_files import of_scores
from tests.test_validation import metrics


def hospital(size, seed):
    """3% are cases, and a fifth of those are not in the notes."""
    random = np.random.default_rng(seed)
    truth = random.random(size) < 0.03
    logits = np.where(truth & (random.random(size) > 0.2), 2.5, -4) + random.normal(0, 1.5, size)
    columns = {"x": truth * 1.0, "x_score": expit(logits), "sex": random.choice(["F", "M"], size)}
    return pd.DataFrame(columns).assign(x_flag=lambda rows: (rows.x_score >= 0.5) * 1).reset_index(names="encounter_id")


def review(cohort, charts, seed):
    """Half flagged and half not."""
    sheet = cohort.groupby("x_flag").sample(charts // 2, random_state=seed)
    return sheet.assign(stratum=sheet.x_flag, weight=sheet.x_flag.map(cohort.x_flag.value_counts()) / (charts // 2))


def design_of(sheet, replicates=500):
    flagged = sheet.x_flag.to_numpy()
    strata = Strata(flagged, sheet.weight.to_numpy(), True, flagged == 1)
    return Design(Bootstrap(np.arange(len(sheet)), replicates), strata)


def figures(rows, design):
    truth, flags, female = rows.x.to_numpy(), rows.x_flag.to_numpy() * 1.0, (rows.sex == "F").to_numpy()
    matrix, (women, men) = confusion(truth, flags, design), confusions(truth, flags, design, [female, ~female])
    auroc, auprc = map(from_replicates, resampled_areas(truth, rows.x_score.to_numpy(), design).T)
    rates = {name: matrix.rate(name) for name in ("sensitivity", "ppv", "prevalence")}
    return rates | {"f1": matrix.f1(), "auroc": auroc, "auprc": auprc, "gap": women.difference(men, "fnr")[0]}


def evaluated(smartai, cohort, sheet):
    cohort.drop(columns=["x", "sex"]).to_csv("scores.csv", index=False)
    sheet.drop(columns=["x_score", "x_flag"]).to_csv("sheet.csv", index=False)
    outcome = smartai("evaluate", "--scores", "scores.csv", "--encounters", "sheet.csv", "--out", "out")
    return metrics("out").loc["x", "all", "all"], outcome


@pytest.mark.parametrize("charts", [20, 200])
def test_intervals_hold_the_truth(charts):
    cohort = hospital(30_000, 0)
    truths = figures(cohort, Design(Bootstrap(np.arange(len(cohort)), 2)))
    sheets = [review(cohort, charts, seed) for seed in range(150)]
    reviews = [figures(sheet, design_of(sheet)) for sheet in sheets]
    for name, truth in truths.items():
        intervals = [found[name] for found in reviews if not np.isnan(found[name].value)]
        assert np.mean([interval.low <= truth.value <= interval.high for interval in intervals]) >= 0.92, name


@pytest.mark.parametrize(("events", "trials"), [(0, 70), (1, 10), (12, 40), (30, 30)])
def test_equal_weights_give_the_mid_p_interval(events, trials):
    def share_where(tail):
        def excess(p):
            return stats.binom.cdf(events - 1, trials, p) + stats.binom.pmf(events, trials, p) / 2 - tail

        return optimize.brentq(excess, 0, 1) if excess(0) * excess(1) < 0 else events / trials

    strata = Strata(np.zeros(trials, int), np.full(trials, 50.0), False, np.ones(trials, bool))
    design = Design(Bootstrap(np.arange(trials), 40_000), strata)
    found = confusion(np.ones(trials), (np.arange(trials) < events) * 1.0, design).rate("sensitivity")
    assert found[1:3] == pytest.approx((share_where(0.975), share_where(0.025)), abs=0.006)


def test_a_heavy_stratum_with_no_case_widens_sensitivity_and_not_ppv(smartai):
    cohort = hospital(14_000, 1)
    sheet = review(cohort, 200, 0)
    sheet["x"] *= sheet.x_flag
    found, _ = evaluated(smartai, cohort, sheet)
    assert found.value["sensitivity"] == 1
    assert found.low["sensitivity"] < 0.5
    assert found.low["auroc"] < 0.8
    assert (found.high - found.low)["ppv"] < 0.16


def test_flags_that_did_not_make_the_strata_may_hide_in_a_heavy_one(smartai):
    cohort = hospital(14_000, 1)
    sheet = review(cohort, 200, 0)
    unsampled = cohort.index.difference(sheet.index)
    cohort.loc[unsampled[:200], "x_flag"] = 1
    found, _ = evaluated(smartai, cohort, sheet)
    assert found.low["alerts_per_1000"] < 1000 * cohort.x_flag.mean() < found.high["alerts_per_1000"]
    assert found.low["ppv"] < cohort.x[cohort.x_flag == 1].mean()


def test_blank_answers_reweight_their_stratum_and_are_counted(smartai):
    cohort = hospital(14_000, 2)
    sheet = review(cohort, 20, 0)
    sheet.loc[sheet.index[sheet.x_flag == 0][:6], "x"] = np.nan
    found, outcome = evaluated(smartai, cohort, sheet)
    assert found.value["alerts_per_1000"] == pytest.approx(1000 * cohort.x_flag.mean())
    assert "x: 6 of 20 answers are blank" in outcome.err
    assert "x: 6 of 20 answers are blank" in Path("out/evaluation.html").read_text()


def test_a_large_stratum_with_no_answer_is_refused(refused):
    sheet = review(hospital(14_000, 2), 20, 0)
    sheet.assign(x=sheet.x.where(sheet.x_flag == 1)).to_csv("sheet.csv", index=False)
    assert "every answer is blank for the charts of stratum '0'" in refused(
        "evaluate", "--scores", "sheet.csv", "--out", "out"
    )


def test_a_small_stratum_with_no_answer_widens_the_intervals(smartai):
    cohort = hospital(14_000, 2)
    sheet = review(cohort, 1000 // 2, 0)
    blank = sheet.index[sheet.x_flag == 0][:20]
    sheet.loc[blank, ["x", "stratum"]] = np.nan, 2
    found, outcome = evaluated(smartai, cohort, sheet)
    assert "a small stratum has no answer" in outcome.err
    assert found.high["prevalence"] > found.value["prevalence"] + sheet.weight[blank].sum() / 14_000


@pytest.mark.parametrize("weights", [{}, {"weight": [3, 3, 3, 40, 40, 40], "stratum": list("aaabbb")}])
def test_a_small_perfect_sample_claims_no_certainty(smartai, weights):
    rows = pd.DataFrame({"x": [1, 1, 1, 0, 0, 0], "x_score": [0.9, 0.8, 0.7, 0.2, 0.1, 0.05], **weights})
    rows.reset_index(names="encounter_id").to_csv("few.csv", index=False)
    shown = smartai("evaluate", "--scores", "few.csv", "--threshold", 0.5, "--out", "out").out
    shown += smartai("kappa", "few.csv", "few.csv", "--labels", "x").out + Path("out/evaluation.html").read_text()
    assert not re.search(r"(?<![\d.])(\d[\d.]*) to \1(?![\d.])", shown)
    found = metrics("out").loc["x", "all", "all"]
    assert (found.low[["auroc", "auprc", "f1", "sensitivity", "ppv"]] < 0.8).all()


def test_an_interval_whose_ends_round_alike_gets_more_digits():
    assert written(Estimate(0.9993, 0.9961, 1.0)) == "0.999 (0.996 to 1.000)"


@pytest.mark.parametrize("method", ["isotonic", "logistic"])
def test_calibration_on_a_sheet_is_right_in_the_large(method):
    cohort, in_the_large = hospital(14_000, 3), []
    for seed in range(9):
        sheet = review(cohort, 200, seed)
        scores, truth, weights = (sheet[name].to_numpy() for name in ("x_score", "x", "weight"))
        fitted = fit_calibrator(method, scores, truth, weights)(scores)
        assert np.average(fitted, weights=weights) == pytest.approx(np.average(truth, weights=weights))
        sample = Sample(scores, scores, truth, weights, np.arange(200), np.zeros(200))
        crossed = cross_fit(sample, lambda part: fit_decision(part, method, ThresholdPolicy()))
        held_out, _, _ = crossed.outcome(scores, sample.groups)
        in_the_large.append(
            calibration_statistics(truth, held_out, design_of(sheet, 20))["calibration_in_the_large"].value
        )
    assert abs(np.median(in_the_large)) < 0.25


@pytest.mark.parametrize("blank", ["", "NaN"])
def test_blank_scores_are_counted_first(smartai, blank):
    rows = pd.DataFrame({"x": [1] * 60 + [0] * 40, "x_score": [blank] * 22 + ["0.9"] * 38 + ["0.1"] * 40})
    rows.to_csv("scores.csv", index=False)
    first, second, *_ = smartai(
        "evaluate", "--scores", "scores.csv", "--threshold", 0.5, "--out", "out"
    ).err.splitlines()
    assert first.startswith("22 of 100 encounters have no score")
    assert second.startswith("x: 22 of the 60 cases are among them")
    assert f"<aside><p>{first}</p><p>{second}</p>" in Path("out/evaluation.html").read_text()


def test_a_tiny_sheet_has_no_calibration_slope():
    sheet = review(hospital(14_000, 3), 20, 0)
    truth = np.roll(sheet.x.to_numpy(), 2)  # so that the scores do not separate the classes
    found = calibration_statistics(truth, sheet.x_score.to_numpy(), design_of(sheet, 20))
    assert np.isnan(found["calibration_slope"].value)
    assert np.isfinite(found["calibration_in_the_large"].value)


def test_a_sheet_that_lost_its_weights_or_some_rows(smartai, refused):
    cohort = hospital(14_000, 1)
    sheet = review(cohort, 200, 0)
    assert not evaluated(smartai, cohort, sheet)[1].err.count("left out")
    assert "If rows were deleted from the sheet" in evaluated(smartai, cohort, sheet[50:])[1].err
    sheet.drop(columns="weight").assign(stratum=sheet.stratum.map({0: "A", 1: "B"})).to_csv("bare.csv", index=False)
    assert "strata and no weights" in refused("evaluate", "--scores", "bare.csv", "--out", "other")


def test_one_case_chooses_no_threshold(smartai):
    pd.DataFrame({"x": [1] + [0] * 99, "x_score": np.linspace(0.9, 0.1, 100)}).to_csv("scores.csv", index=False)
    assert "too few cases to choose a threshold" in smartai("evaluate", "--scores", "scores.csv", "--out", "out").err
    assert metrics("out").loc["x", "all", "all"].value[["npv", "alerts_per_1000"]].isna().all()


def test_live_alerts_may_hide_in_an_unflagged_stratum(tmp_path):
    sheet = review(hospital(14_000, 1), 200, 0).assign(_key=range(200))
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    scored = replace(of_scores(tmp_path / "sheet.csv", Settings(), 0.5), cutoffs=np.full((200, 1), 0.5))
    moments = pd.DataFrame({"_key": scored.encounters.frame._key, "hours": 1.0, "_raw_x": scored.raw[:, 0]})
    live = replay_metrics(with_moments(scored, moments))["x", "all", "all", "replay_ppv"]
    batch = evaluate(scored)["x", "all", "all", "ppv"]
    assert live.value == batch.value
    assert live.low < batch.low - 0.2


def test_a_file_with_no_scores_is_named(refused):
    Path("scores.csv").write_text("encounter_id,x_score\n1,\n2,\n")
    Path("labels.csv").write_text("encounter_id,x\n1,1\n2,0\n")
    message = refused("evaluate", "--scores", "scores.csv", "--encounters", "labels.csv", "--out", "out")
    assert "scores.csv: every x_score" in message


def test_null_is_not_one_patient(smartai):
    for name in ("", "NULL"):
        hospital(500, 0).assign(patient_id=name).to_csv("scores.csv", index=False)
        smartai("evaluate", "--scores", "scores.csv", "--out", f"out{name}")
    pd.testing.assert_frame_equal(metrics("out"), metrics("outNULL"))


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
        found = metrics("out").loc["alcohol", "all", "all"]
        assert found.low["sensitivity"] <= sensitivity <= found.high["sensitivity"]
        assert (found.high - found.low)["ppv"] < 0.25
