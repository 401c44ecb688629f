"""`tune` searches any trainable method, resumes, and leaves the best run."""

import pytest

import smartai
from smartai import InputError
from smartai.models.methods import all_methods
from tests.conftest import ROOT, run_in
from tests.tables import labelled_notes

NOTES = labelled_notes(300)
# The methods that need a pretrained model are tuned in the integration tests.
TRAINABLE = [method for method in all_methods() if method.search_space and "base" not in method.options]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tuned(**options):
    return smartai.tune(NOTES, labels="alcohol", **{"trials": 2, "epochs": 1} | options)


@pytest.mark.parametrize("method", TRAINABLE, ids=lambda method: method.name)
def test_the_run_has_the_settings_of_the_best_trial(method):
    run = tuned(arch=method.name)
    best = run.trials.loc[run.trials.value.idxmax()]
    plan = dict(run.files.card.training.plan)
    plan |= plan.pop("shape", {})
    # A classical model names each label's, and an LSTM keeps its sizes with its weights.
    used = {name.removeprefix("alcohol "): value for name, value in plan.items()}
    used |= run.files.bundle.manifest.model.get("judge", {})
    assert {name: used[name] for name in method.search_space} == best[list(method.search_space)].to_dict()


@pytest.mark.parametrize("recipe", ["cnn-search", "transformer-search"])
def test_a_search_resumes_and_leaves_the_best_run(tmp_path, recipe):
    NOTES.to_csv("notes.csv", index=False)
    line = [
        *["tune", "--notes", "notes.csv", "--labels", "alcohol", "--epochs", "1", "--out", "best", "--config"],
        ROOT / f"models/{recipe}.toml",
    ]
    run_in(tmp_path, *line, "--trials", 2)
    assert run_in(tmp_path, *line, "--trials", 3).err.count("Trial") == 1
    run = smartai.Run.load("best")
    assert len(run.trials.drop_duplicates()) == 3
    assert run.files.card.training.selection_auprc == pytest.approx(run.trials.value.max())


def test_a_tuned_linear_model_keeps_its_weights():
    assert tuned(arch="svm").feature_weights.feature.iloc[0] == "Distilled spirits"


def test_a_space_of_ones_own_replaces_the_methods():
    assert set(tuned(arch="svm", space={"C": [0.25]}).trials.C) == {0.25}


def test_fine_tuning_searches_no_sizes():
    start = smartai.train(NOTES, labels="alcohol", arch="dan", features="words", epochs=1)
    assert set(tuned(init=start, trials=1).trials) == {"value", "state", "learning_rate"}


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"c": [1]}, "cannot be tuned"),
        ({"filters": [8]}, "nothing that svm reads"),
        ({"C": {"low": 2.0, "high": 1.0}}, "tune.space: 'C'"),
        ({"C": [-1]}, "'C' parameter"),
    ],
)
def test_a_space_that_cannot_be_searched_is_refused(space, message):
    with pytest.raises(InputError, match=message):
        tuned(arch="svm", space=space)
