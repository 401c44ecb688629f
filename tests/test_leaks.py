"""No figure comes from a row that fitted the model, and no row sees its future."""

import shutil

import numpy as np
import pandas as pd
import pytest

from smartai import Screener
from smartai.bundle import Bundle
from tests.test_validation import overall

WORDS = [f"w{a}{b}" for a in "abcdefgh" for b in "abcdefgh"]


def noise(seed, ids=None, size=400):
    """Random words with random labels, on which an honest AUROC is near 0.5."""
    random = np.random.default_rng(seed)
    texts = [" ".join(random.choice(WORDS, random.integers(6, 20))) for _ in range(size)]
    rows = pd.DataFrame({"text": texts, "x": random.integers(2, size=size)})
    return rows if ids is None else rows.assign(encounter_id=[f"{ids}{n}" for n in range(size)])


def train(smartai, rows, out, *options):
    rows.to_csv(f"{out}.csv", index=False)
    smartai("train", "--notes", f"{out}.csv", "--labels", "x", "--features", "words", "--out", out, *options)


def evaluate(smartai, rows, run):
    rows.to_csv("again.csv", index=False)
    messages = smartai("evaluate", "--model", run, "--notes", "again.csv", "--out", "out").err
    return overall("out")["x", "encounters"], messages


def respaced(rows):
    return rows.assign(text=rows.text.str.replace(" ", " \r\n").str.upper() + " ")


@pytest.mark.parametrize(
    ("ids", "export"),
    [
        ("e", respaced),
        ("e", lambda rows: rows.assign(text="Signed by a nurse. " + rows.text.str.replace("wa", "***"))),
        ("e", lambda rows: rows.assign(text="The same for all")),
        ("e", lambda rows: respaced(rows).assign(encounter_id="new" + rows.encounter_id)),
        (None, lambda rows: respaced(rows).sample(frac=1, random_state=0)),
    ],
    ids=["white space", "other words", "only ids and labels", "other ids", "no ids, shuffled"],
)
def test_the_training_file_exported_again_is_not_unseen(smartai, ids, export):
    train(smartai, noise(0, ids), "run", "--arch", "svm")
    encounters, messages = evaluate(smartai, export(noise(0, ids)), "run")
    assert encounters == 80
    assert "320 encounters that the model was fitted on are left out" in messages


def test_a_deleted_row_does_not_shift_the_others_into_validation(smartai, refused):
    train(smartai, noise(0), "run", "--arch", "svm")
    split = pd.read_parquet("run/predictions.parquet")._split
    shorter = noise(0).drop(150)
    evaluate(smartai, respaced(shorter), "run")
    assert overall("out")["x", "cases"] == shorter.x[split.drop(150) == "validation"].sum()
    assert overall("out")["x", "encounters"] == (split.drop(150) == "validation").sum()
    shorter.assign(text="Signed. " + shorter.text).to_csv("signed.csv", index=False)
    assert "partly line up" in refused("evaluate", "--model", "run", "--notes", "signed.csv")


@pytest.mark.parametrize("kept", ["notes", "patient and time"])
def test_new_ids_and_more_text_do_not_hide_an_encounter(smartai, project, kept):
    notes, encounters = pd.read_csv("notes.csv"), pd.read_csv("encounters.csv")
    if kept == "notes":  # without times, the notes after the window count too
        notes, encounters = notes.drop(columns="time"), encounters.drop(columns=["patient_id", "admit_time"])
    else:
        notes["text"] += " Electronically signed."
    for name, table in (("n.csv", notes), ("e.csv", encounters)):
        table.assign(encounter_id="new" + table.encounter_id).to_csv(name, index=False)
    fitted = (pd.read_parquet("runs/cnn/predictions.parquet")._split != "validation").sum()
    messages = smartai("evaluate", "--notes", "n.csv", "--encounters", "e.csv", "--no-replay").err
    assert f"{fitted:,} encounters that the model was fitted on are left out" in messages


def test_a_run_that_stored_no_text_prints_knows_its_exact_texts(smartai):
    train(smartai, noise(0), "run", "--arch", "svm")
    stored = pd.read_parquet("run/predictions.parquet")
    stored.drop(columns=["_print", "_letters", "_note_prints"]).to_parquet("run/predictions.parquet")
    encounters, messages = evaluate(smartai, noise(0).sample(frac=1, random_state=0), "run")
    assert encounters == 80
    assert "only by their ids and their exact text" in messages


@pytest.mark.parametrize("ids", ["e", None])
def test_another_sites_encounters_may_have_the_same_ids(smartai, ids):
    train(smartai, noise(0, ids), "run", "--arch", "svm")
    assert evaluate(smartai, noise(1, ids), "run")[0] == 400


def test_short_texts_that_recur_by_themselves_are_not_overlap(smartai):
    def lines(seed, ids):
        random = np.random.default_rng(seed)
        texts = [" ".join(np.array(WORDS)[np.minimum(random.geometric(0.2, 2), 63)]) for _ in range(400)]
        return noise(seed, ids).assign(text=texts)

    train(smartai, lines(0, "a"), "run", "--arch", "svm")
    assert evaluate(smartai, lines(1, "b"), "run")[0] == 400


def test_a_few_texts_that_match_by_chance_are_not_overlap(smartai):
    known, new = noise(0, "a"), noise(1, "b")
    known.loc[:2, "text"] = known.text[3:6].to_numpy()
    new.loc[:4, "text"] = known.text[10:15].to_numpy()
    train(smartai, known, "run", "--arch", "svm")
    assert evaluate(smartai, new, "run")[0] == 400
    new.loc[:99, "text"] = known.text[100:200].to_numpy()
    assert evaluate(smartai, new, "run")[0] < 340


def test_overlap_is_known_through_every_ancestor(smartai):
    network = "--arch", "dan", "--epochs", 1
    train(smartai, noise(0, "a"), "first", *network)
    train(smartai, noise(1, "b"), "second", *network, "--init", "first")
    shutil.rmtree("first")
    train(smartai, noise(2, "c"), "third", *network, "--init", "second")
    assert evaluate(smartai, respaced(noise(0, "a")), "third")[0] == 80
    train(smartai, respaced(noise(0, "a")), "fourth", *network, "--init", "third", "--seed", 5)
    validated = pd.read_parquet("fourth/predictions.parquet").query("_split == 'validation'").encounter_id
    assert set(validated) == set(
        pd.read_parquet("second/ancestor-1.parquet").query("_split == 'validation'").encounter_id
    )


def test_a_start_without_its_run_is_said_to_be_unchecked(smartai):
    train(smartai, noise(0, "a"), "first", "--arch", "dan", "--epochs", 1)
    shutil.copytree("first/bundle", "alone")
    train(smartai, noise(1, "b"), "second", "--epochs", 1, "--init", "alone")
    assert "overlap with them is unchecked" in evaluate(smartai, noise(0, "a"), "second")[1]


def test_a_calibrations_rows_are_recognised_in_another_export(smartai):
    train(smartai, noise(0, "a"), "run", "--arch", "svm")
    noise(1, "b").to_csv("site.csv", index=False)
    smartai("calibrate", "--model", "run", "--notes", "site.csv")
    evaluate(smartai, respaced(noise(1, "b")), "run")
    assert overall("out")["x", "brier"] == pytest.approx(overall("run/calibration")["x", "brier"])


def test_a_calibrations_rows_are_judged_on_todays_notes(smartai, project):
    smartai("calibrate", "--no-replay")
    pd.read_csv("notes.csv").assign(text="Resting comfortably.").to_csv("other.csv", index=False)
    smartai("evaluate", "--notes", "other.csv", "--encounters", "encounters.csv", "--no-replay", "--out", "out")
    assert overall("runs/cnn/calibration")["alcohol", "sensitivity"] > 0.3
    assert overall("out")["alcohol", "sensitivity"] == 0


def visits(later_word):
    """Each patient comes in 2020, 2021 and 2022. Only the last visit says who is a case."""
    rows = []
    for patient in range(200):
        for year in (2020, 2021, 2022):
            text = f"{WORDS[(patient + year) % 5]} {WORDS[patient % 3]}"
            if year == 2022 and patient % 2:
                text += f" {later_word}"
            time = f"{year}-03-01 10:00"
            rows.append((f"{patient}-{year}", patient, time, time, text, patient % 2))
    return pd.DataFrame(rows, columns=["encounter_id", "patient_id", "admit_time", "time", "text", "oud"])


def test_a_split_by_date_lets_no_row_see_a_later_note(smartai):
    for word in ("zebra", "yak yak"):
        visits(word).to_csv("visits.csv", index=False)
        options = "--task", "oud", "--arch", "svm", "--features", "words", "--validate-from", "2021-01-01"
        smartai("train", "--notes", "visits.csv", *options, "--out", word)
    assert Bundle("zebra").manifest.weights_digest == Bundle("yak yak").manifest.weights_digest
    assert "word:zebra" not in Bundle("zebra").model.tokens
    # A validation row scores as `screen` would have on its own day.
    stored = pd.read_parquet("zebra/predictions.parquet").set_index("encounter_id")._raw_oud
    then = Screener.load("zebra").screen(visits("zebra").query("time < '2022'")).set_index("encounter_id").oud_score
    np.testing.assert_allclose(stored.filter(like="-2021"), then.filter(like="-2021"), atol=1e-6)


def test_an_earlier_stay_lends_only_the_notes_filed_by_then():
    screener = Screener.from_rules("oud")
    notes = pd.DataFrame(
        [("a", "01-01", "01-02", "early"), ("a", "01-01", "03-01", "late addendum"), ("b", "02-01", "02-02", "own")],
        columns=["encounter_id", "admit_time", "time", "text"],
    )
    notes = notes.assign(patient_id="p", admit_time="2024-" + notes.admit_time, time="2024-" + notes.time)
    batch = next(screener.read(notes).with_history(screener.settings).batches())
    assert batch.texts.to_pylist() == ["early", "late addendum", "early", "own"]
    assert batch.bounds.tolist() == [0, 2, 4]
