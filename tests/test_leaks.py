"""No figure comes from a row that fitted the model or its calibration."""

import shutil
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

from tests.conftest import invoke
from tests.tables import overall

WORDS = [f"w{a}{b}" for a in "abcdefgh" for b in "abcdefgh"]
ROWS = 400
VALIDATION_ROWS = 80
NETWORK = ("--arch", "dan", "--epochs", 1)


def noise(seed, id_prefix=None):
    """Random words with random labels, on which an honest AUROC is near 0.5. Without a prefix, there are no ids."""
    random = np.random.default_rng(seed)
    texts = [" ".join(random.choice(WORDS, random.integers(6, 20))) for _ in range(ROWS)]
    rows = pd.DataFrame({"text": texts, "x": random.integers(2, size=ROWS)})
    if id_prefix is not None:
        rows["encounter_id"] = [f"{id_prefix}{number}" for number in range(ROWS)]
    return rows


def train(command, rows, out, *options):
    rows.to_csv(f"{out}.csv", index=False)
    command("train", "--notes", f"{out}.csv", "--labels", "x", "--features", "words", "--out", out, *options)


def evaluate(smartai, rows, run):
    """Evaluate a run on these rows, and return the messages."""
    rows.to_csv("again.csv", index=False)
    return smartai("evaluate", "--model", run, "--notes", "again.csv", "--out", "out").err


def encounters_reported():
    return overall("out")["x", "encounters"]


def respaced(rows):
    return rows.assign(text=rows.text.str.replace(" ", " \r\n").str.upper() + " ")


def reworded(rows):
    return rows.assign(text="Signed by a nurse. " + rows.text.str.replace("wa", "***"))


def with_one_text(rows):
    return rows.assign(text="The same for all")


def with_new_ids(rows):
    return rows.assign(encounter_id="new" + rows.encounter_id)


def shuffled(rows):
    return rows.sample(frac=1, random_state=0)


def succeed(*arguments):
    assert invoke(*arguments) == 0


@pytest.fixture(scope="module")
def shared_runs(tmp_path_factory):
    """Runs that several tests use. `first` has been deleted, so only its descendants remember its rows."""
    folder = tmp_path_factory.mktemp("leaks")
    with chdir(folder):
        train(succeed, noise(0, "a"), "with-ids", "--arch", "svm")
        train(succeed, noise(0), "without-ids", "--arch", "svm")
        train(succeed, noise(0, "a"), "first", *NETWORK)
        shutil.copytree("first/bundle", "bundle-alone")
        train(succeed, noise(1, "b"), "second", *NETWORK, "--init", "first")
        shutil.rmtree("first")
        train(succeed, noise(2, "c"), "third", *NETWORK, "--init", "second")
    return folder


@pytest.fixture
def runs(shared_runs, tmp_path):
    """A copy of those runs, in the folder that commands run in."""
    shutil.copytree(shared_runs, tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize(
    ("run", "export"),
    [
        pytest.param("with-ids", respaced(noise(0, "a")), id="white space"),
        pytest.param("with-ids", reworded(noise(0, "a")), id="other words"),
        pytest.param("with-ids", with_one_text(noise(0, "a")), id="only ids and labels"),
        pytest.param("with-ids", with_new_ids(respaced(noise(0, "a"))), id="other ids"),
        pytest.param("without-ids", shuffled(respaced(noise(0))), id="no ids, shuffled"),
    ],
)
def test_the_training_file_exported_again_is_not_unseen(smartai, runs, run, export):
    messages = evaluate(smartai, export, run)
    assert encounters_reported() == VALIDATION_ROWS
    assert "320 encounters that the model was fitted on are left out" in messages


def test_a_deleted_row_does_not_shift_the_others_into_validation(smartai, runs):
    shorter = noise(0).drop(150)
    held_out = pd.read_parquet("without-ids/predictions.parquet")._split.drop(150) == "validation"
    evaluate(smartai, respaced(shorter), "without-ids")
    assert overall("out")["x", "cases"] == shorter.x[held_out].sum()
    assert encounters_reported() == held_out.sum()


def test_changed_rows_without_ids_that_partly_line_up_are_refused(refused, runs):
    shorter = noise(0).drop(150)
    shorter.assign(text="Signed. " + shorter.text).to_csv("signed.csv", index=False)
    assert "partly line up" in refused("evaluate", "--model", "without-ids", "--notes", "signed.csv")


def assert_fitted_rows_are_left_out_under_new_ids(smartai, notes, encounters):
    with_new_ids(notes).to_csv("n.csv", index=False)
    with_new_ids(encounters).to_csv("e.csv", index=False)
    fitted = (pd.read_parquet("runs/cnn/predictions.parquet")._split != "validation").sum()
    messages = smartai("evaluate", "--notes", "n.csv", "--encounters", "e.csv", "--no-replay").err
    assert f"{fitted:,} encounters that the model was fitted on are left out" in messages


def test_an_encounter_with_a_new_id_and_more_notes_is_known_by_its_notes(smartai, project):
    notes = pd.read_csv("notes.csv").drop(columns="time")  # without times, the notes after the window count too
    encounters = pd.read_csv("encounters.csv").drop(columns=["patient_id", "admit_time"])
    assert_fitted_rows_are_left_out_under_new_ids(smartai, notes, encounters)


def test_an_encounter_with_a_new_id_and_other_text_is_known_by_its_patient_and_time(smartai, project):
    notes = pd.read_csv("notes.csv")
    notes["text"] += " Electronically signed."
    assert_fitted_rows_are_left_out_under_new_ids(smartai, notes, pd.read_csv("encounters.csv"))


def test_a_run_that_stored_no_text_prints_knows_its_exact_texts(smartai, runs):
    stored = pd.read_parquet("without-ids/predictions.parquet")
    stored.drop(columns=["_print", "_letters", "_note_prints"]).to_parquet("without-ids/predictions.parquet")
    messages = evaluate(smartai, shuffled(noise(0)), "without-ids")
    assert encounters_reported() == VALIDATION_ROWS
    assert "only by their ids and their exact text" in messages


@pytest.mark.parametrize(("run", "id_prefix"), [("with-ids", "a"), ("without-ids", None)])
def test_another_sites_encounters_may_have_the_same_ids(smartai, runs, run, id_prefix):
    evaluate(smartai, noise(1, id_prefix), run)
    assert encounters_reported() == ROWS


def two_word_lines(seed, id_prefix):
    """A few words are far more common than the rest, so many lines recur."""
    random = np.random.default_rng(seed)
    word_numbers = np.minimum(random.geometric(0.2, (ROWS, 2)), len(WORDS) - 1)
    return noise(seed, id_prefix).assign(text=[f"{WORDS[first]} {WORDS[second]}" for first, second in word_numbers])


def test_short_texts_that_recur_by_themselves_are_not_overlap(smartai):
    train(smartai, two_word_lines(0, "a"), "run", "--arch", "svm")
    evaluate(smartai, two_word_lines(1, "b"), "run")
    assert encounters_reported() == ROWS


def encounters_reported_with_shared_texts(smartai, known_rows):
    """Train where three texts recur, and evaluate on another site's rows, which start with these rows' texts."""
    known = noise(0, "a")
    known.loc[:2, "text"] = known.text[3:6].to_numpy()
    train(smartai, known, "run", "--arch", "svm")
    new = noise(1, "b")
    new.loc[range(len(known_rows)), "text"] = known.text[known_rows].to_numpy()
    evaluate(smartai, new, "run")
    return encounters_reported()


def test_a_few_texts_that_match_by_chance_are_not_overlap(smartai):
    assert encounters_reported_with_shared_texts(smartai, known_rows=range(10, 15)) == ROWS


def test_more_matching_texts_than_chance_explains_are_overlap(smartai):
    assert encounters_reported_with_shared_texts(smartai, known_rows=range(100, 200)) < 340


def test_overlap_is_known_through_every_ancestor(smartai, runs):
    evaluate(smartai, respaced(noise(0, "a")), "third")
    assert encounters_reported() == VALIDATION_ROWS


def test_fine_tuning_validates_only_on_rows_that_no_ancestor_fitted(smartai, runs):
    def validation_ids(path):
        return set(pd.read_parquet(path).query("_split == 'validation'").encounter_id)

    train(smartai, respaced(noise(0, "a")), "fourth", *NETWORK, "--init", "third", "--seed", 5)
    assert validation_ids("fourth/predictions.parquet") == validation_ids("second/ancestor-1.parquet")


def test_a_start_without_its_run_is_said_to_be_unchecked(smartai, runs):
    train(smartai, noise(1, "b"), "run", "--epochs", 1, "--init", "bundle-alone")
    assert "overlap with them is unchecked" in evaluate(smartai, noise(0, "a"), "run")


def test_a_calibrations_rows_are_recognised_in_another_export(smartai, runs):
    noise(1, "b").to_csv("site.csv", index=False)
    smartai("calibrate", "--model", "with-ids", "--notes", "site.csv")
    evaluate(smartai, respaced(noise(1, "b")), "with-ids")
    assert overall("out")["x", "brier"] == pytest.approx(overall("with-ids/calibration")["x", "brier"])


def test_a_calibrations_rows_are_judged_on_todays_notes(smartai, project):
    smartai("calibrate", "--no-replay")
    pd.read_csv("notes.csv").assign(text="Resting comfortably.").to_csv("other.csv", index=False)
    smartai("evaluate", "--notes", "other.csv", "--encounters", "encounters.csv", "--no-replay", "--out", "out")
    assert overall("runs/cnn/calibration")["alcohol", "sensitivity"] > 0.3
    assert overall("out")["alcohol", "sensitivity"] == 0
