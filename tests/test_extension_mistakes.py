"""A slip in a new method or task is named where it was made."""

import shutil
from dataclasses import replace

import numpy as np
import optuna
import pytest

import smartai
from smartai import InputError, Screener
from smartai.config import ExtractionSettings, TrainSettings
from smartai.models import methods
from smartai.models.spec import Parameter
from smartai.models.tokens.model import TokenModel
from smartai.tasks import read_task, task_named
from smartai.training.search_space import drawn_settings
from tests.tables import labelled_notes

TASK = """
summary = "Tobacco"
labels = ["tobacco"]
unit = "encounter"
card = { summary = "{label}" }
"""
RULES = """
task = "misuse"
threshold = 1
ignore = ["negated"]
finding = [{ name = "a", match = "gin", labels = ["alcohol"] }, { name = "b", match = "rum" }]
"""


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("labels", "lables", "unknown setting 'lables'. Did you mean 'labels'"),
        ('["tobacco"]', '["Tobacco use"]', "labels: .* lower case"),
        ('["tobacco"]', "[]", "labels: give one or more"),
        ("{label}", "{name}", "card.summary: only"),
    ],
)
def test_a_slip_in_a_task(tmp_path, right, wrong, message):
    (tmp_path / "task.toml").write_text(TASK.replace(right, wrong))
    with pytest.raises(InputError, match=f"task.toml: {message}"):
        read_task(tmp_path)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("threshold = 1", "", "has no threshold"),
        ('"misuse"', '"drugs"', 'task = "misuse"'),
        ('"negated"', '"negatd"', "Did you mean 'negated'"),
        ('name = "b"', 'name = "a"', "2 findings are named 'a'"),
        ("finding = ", "# ", "has no .*finding"),
    ],
)
def test_a_slip_in_its_rules(tmp_path, right, wrong, message):
    folder = shutil.copytree(task_named("misuse").folder, tmp_path / "misuse")
    (folder / "rules.toml").write_text(RULES.replace(right, wrong))
    with pytest.raises(InputError, match=f"^misuse/rules.toml.*{message}"):
        Screener.of_rules(read_task(folder), ExtractionSettings())


def test_two_methods_cannot_have_one_name(monkeypatch):
    monkeypatch.setattr(methods, "FAMILIES", ["networks", "networks"])
    with pytest.raises(InputError, match=r"networks/spec.py: the name .* is taken"):
        methods._methods_by_name.__wrapped__()


def test_a_parameter_may_have_the_name_of_a_shared_setting():
    method = replace(methods.method_named("svm"), parameters={"dropout": Parameter("Its own", (0.1,))})
    drawn = drawn_settings(optuna.trial.FixedTrial({"dropout": 0.3}), {"dropout": [0.3]}, method, TrainSettings())
    assert (drawn.parameters, drawn.network.dropout) == ({"dropout": 0.3}, None)


@pytest.mark.parametrize(("columns", "score", "message"), [(2, 0.5, "shape"), (1, 7.0, "outside 0 to 1")])
def test_scores_that_are_no_probabilities_make_no_run(tmp_path, monkeypatch, columns, score, message):
    monkeypatch.setattr(TokenModel, "scores", lambda _, sequences: np.full((len(sequences.lengths), columns), score))
    with pytest.raises(InputError, match=message):
        smartai.train(labelled_notes(), arch="svm", labels="alcohol", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
