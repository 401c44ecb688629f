"""Every family of methods goes through every command."""

from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from smartai import Extractor, Screener
from smartai.models.methods import all_methods
from smartai.models.passages.splitter import Chunking, Splitter
from smartai.models.tokens.cleaning import cleaned
from tests.conftest import run_in
from tests.language_server import language_server
from tests.tables import metrics, write_posts

METHODS = [
    "--arch xgboost --features words --clean-posts",
    "--arch svm --features rules",
    "--arch char-lstm --epochs 6",
    "--arch bilstm --vectors vectors.vec --epochs 8",
    "--arch cnn --features words --vectors vectors.vec --epochs 8",
    "--arch prompt --base {url} --prompt few-shot",
    "--arch prompt --base {url} --prompt retrieval",
]


def through_every_command(folder, options):
    """Require the commands to agree with one another, and return the evidence and the figures."""
    run_in(folder, "train", *options.split(), "--out", "run")
    run_in(folder, "screen", "notes.csv", "--model", "run", "--out", "scores.csv", "--evidence", "evidence.csv")
    for command in ("calibrate", "evaluate", "bias-report"):
        run_in(folder, command, "--model", "run")
    assert "stigma" in run_in(folder, "compare", "run").out
    held_out = pd.read_parquet(folder / "run/predictions.parquet")._raw_stigma.dropna()
    screened = pd.read_csv(folder / "scores.csv").stigma_score[held_out.index]
    assert screened.to_numpy() == pytest.approx(held_out.to_numpy(), abs=1e-4)
    figures = metrics(folder / "run/evaluation").value["stigma"]
    assert 0 < figures["subset", "challenging", "encounters"] < figures["all", "all", "encounters"]
    return SimpleNamespace(evidence=pd.read_csv(folder / "evidence.csv"), figures=figures)


@pytest.mark.parametrize("options", METHODS)
def test_a_method_goes_through_every_command(tmp_path, options):
    with chdir(tmp_path), language_server() as server:
        write_posts()
        Path("vectors.vec").write_text("3 4\nJunkie 1 2 0 1\nnurse -1 -2 0 1\nunused 1 1 1 1\n")
        found = through_every_command(tmp_path, options.format(url=server.url))
    assert found.figures["all", "all", "auroc"] > 0.9
    if "prompt" not in options:  # whose evidence is the whole passage
        assert "junkie" in set(found.evidence.text)


def test_the_help_lists_every_method(smartai):
    shown = smartai("train", "--help").out
    assert all(f"\n  {method.name} " in shown for method in all_methods())


def test_rules_are_ranked_by_their_weight(smartai):
    write_posts()
    assert "Rules by weight" in smartai("train", "--arch", "svm", "--features", "rules", "--out", "run").err
    assert pd.read_csv("run/weights.csv").weight.is_monotonic_decreasing


def test_a_classical_model_has_a_report_with_lime(smartai):
    write_posts()
    smartai("train", "--arch", "svm", "--features", "rules", "--out", "run")
    assert "LIME could not" not in Path(smartai("report", "--explain", 5, "--model", "run").out.strip()).read_text()


@pytest.fixture(scope="module")
def cross_validated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("folds")
    with chdir(folder):
        write_posts()
    for arch in ("svm", "tree"):
        run_in(folder, "train", "--arch", arch, "--features", "words", "--folds", 3)
    return folder


def test_folds_keep_a_patient_together(cross_validated):
    folds = pd.read_parquet(cross_validated / "runs/svm/folds.parquet")
    assert sorted(set(folds._fold)) == [1, 2, 3]
    assert (folds._fold.groupby(folds.index // 2).nunique() == 1).all()


def test_folds_score_every_row(cross_validated):
    assert pd.read_parquet(cross_validated / "runs/svm/folds.parquet")._raw_stigma.notna().all()


def test_runs_are_compared_on_their_folds(cross_validated):
    run_in(cross_validated, "compare", "runs/svm", "runs/tree", "--folds", "--out", "compared.csv")
    assert pd.read_csv(cross_validated / "compared.csv").difference_low.notna().sum() == 2


@pytest.mark.parametrize(
    ("word", "root"),
    [("Loooove", "love"), ("idk", "know"), ("30", ""), ("the", ""), ("!", ""), ("pills", "pill"), ("don't", "")],
)
def test_cleaning(word, root):
    assert cleaned(word) == root


def passages_of(text):
    batch = next(Screener.from_rules().read([text]).batches())
    return Splitter(Extractor(), Chunking.of_size(20)).passages(batch)


@pytest.mark.parametrize("words", [1, 20, 21, 38, 39, 500])
def test_chunks_overlap_and_miss_nothing(words):
    found = passages_of(" ".join(["é"] * words))
    assert (found.first[0], found.last[-1]) == (0, words)
    assert set(found.last[:-1] - found.first[1:]) <= {2}


def test_a_passage_holds_no_screening_score():
    assert passages_of("AUDIT score 14 recorded").texts[0].split() == ["recorded"]


def test_site_vectors_suggest_a_new_word(smartai):
    rng = np.random.default_rng(0)
    texts = [
        f"She injects {rng.choice(['heroin', 'fentanyl', 'zorblat'])} daily. He ate "
        f"{rng.choice(['soup', 'bread'])} for lunch."
        for _ in range(3000)
    ]
    pd.DataFrame({"text": texts}).to_csv("notes.csv", index=False)
    smartai("vocab", "suggest", "notes.csv", "--out", "words.csv", "--save-vectors", "site.vec")
    assert tuple(pd.read_csv("words.csv").loc[0, ["term", "substance"]]) == ("zorblat", "opioid")
    assert "\nheroin " in Path("site.vec").read_text()
