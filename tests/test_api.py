"""The Python API does what the commands do, from DataFrames."""

import inspect
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from zoneinfo import ZoneInfo

import lxml.html
import numpy as np
import pandas as pd
import pytest
from typer.main import get_command

import smartai
from smartai import InputError, Run, Settings
from smartai.api.options import SiteOptions
from smartai.api.training import TrainOptions
from smartai.cli import app
from smartai.config import TrainSettings
from tests.conftest import run_in
from tests.tables import labelled_notes

QUICK = Settings(bootstrap=100)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def frames(trained):
    return pd.read_csv(trained / "notes.csv"), pd.read_csv(trained / "encounters.csv")


@pytest.fixture(scope="module")
def by_commands(trained, tmp_path_factory):
    """The run of the project `trained`, calibrated and evaluated at the command line."""
    folder = shutil.copytree(trained, tmp_path_factory.mktemp("commands"), dirs_exist_ok=True)
    for command in ("calibrate", "evaluate"):
        run_in(folder, command, "--model", "runs/cnn")
    return folder / "runs/cnn"


@pytest.fixture(scope="module")
def run(frames, tmp_path_factory):
    """The same job from DataFrames. It is calibrated by another `Run`, which never held them."""
    out = tmp_path_factory.mktemp("api") / "cnn"
    run = smartai.train(*frames, epochs=4, validate_from="2020-01-01", out=out)
    Run.load(out).calibrate()
    return run


@pytest.fixture(scope="module")
def small_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("small") / "svm"
    notes = labelled_notes().assign(encounter_id=range(1000, 1600))
    return smartai.train(notes, arch="svm", labels="alcohol", out=out, settings=QUICK)


def commands_under(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands_under(command, f"{name}_")
        else:
            yield prefix + name.replace("-", "_"), command


COMMANDS = dict(commands_under(get_command(app)))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_of_a_command_is_a_keyword(name):
    is_method = name not in smartai.__all__
    keywords = set(inspect.signature(getattr(Run if is_method else smartai, name)).parameters)
    if "site" in keywords:
        keywords |= set(SiteOptions.__annotations__)
    if "options" in keywords:
        keywords |= set(TrainOptions.__annotations__)
    options = {option.opts[0].lstrip("-").replace("-", "_").lower() for option in COMMANDS[name].params}
    # A method's model is its run, and an exit status means nothing to a function.
    assert options - keywords <= ({"model"} if is_method else {"strict"})


def test_every_train_setting_is_a_keyword():
    assert set(TrainSettings.model_fields) <= set(TrainOptions.__annotations__)


def test_dataframes_give_the_figures_that_files_give(run, by_commands):
    from_files = pd.read_csv(by_commands / "evaluation/metrics.csv")
    assert from_files.metric.str.startswith("replay_").any()
    pd.testing.assert_frame_equal(Run.load(run.folder).evaluate().metrics, from_files, check_dtype=False)


def test_a_run_sees_a_calibration_that_another_made(run, frames):
    assert set(run.screen(*frames).score_type) <= {"calibrated", "partly_calibrated"}


def test_a_result_writes_nothing_until_it_is_saved(small_run):
    before = set(small_run.folder.rglob("*"))
    result = small_run.bias_report()
    assert set(small_run.folder.rglob("*")) == before
    assert [path.name for path in result.save() if path.exists()] == ["bias-report.html", "metrics.csv"]


@pytest.mark.parametrize("name", ["figures.csv", "figures.html"])
def test_a_result_saved_under_a_files_name_is_that_file(small_run, name):
    assert small_run.evaluate().save(name) == [Path(name)]
    assert Path(name).is_file()


def test_figures_do_not_replace_the_scores_that_they_came_from():
    pd.DataFrame({"a_score": [0.1, 0.9] * 20, "a": [0, 1] * 20}).to_csv("scores.csv", index=False)
    with pytest.raises(InputError, match="already exists"):
        smartai.evaluate("scores.csv", threshold=0.5, out="scores.csv", settings=QUICK)
    assert list(pd.read_csv("scores.csv")) == ["a_score", "a"]


def test_a_run_keeps_its_folder_when_the_directory_changes(small_run, tmp_path):
    shutil.copytree(small_run.folder, "run")
    run = Run.load("run", settings=QUICK)
    result = run.calibrate()
    (tmp_path / "elsewhere").mkdir()
    os.chdir(tmp_path / "elsewhere")
    assert set(run.screen(["Well."]).score_type) == {"calibrated"}
    assert result.save()[0].parent == tmp_path / "run/calibration"


def test_a_run_brings_its_settings_to_another_function(small_run):
    run = Run.load(small_run, settings=Settings(columns={"text": "NOTE"}))
    assert smartai.screen(pd.DataFrame({"NOTE": ["Drinks vodka daily."]}), model=run).alcohol_flag.tolist() == [1]


def test_a_pickled_run_holds_no_notes_and_screens(small_run):
    pickled = pickle.dumps(small_run)
    assert b"vodka" not in pickled
    assert pickle.loads(pickled).screen(["Drinks vodka daily."]).alcohol_flag.tolist() == [1]


def test_a_models_own_scores_are_not_taken_for_held_out(small_run):
    notes = labelled_notes().assign(encounter_id=range(600))
    result = smartai.evaluate(small_run.screen(notes), notes, settings=QUICK)
    assert any("too good" in notice for notice in result.notices)


def test_a_reference_group_may_be_a_number():
    scores = pd.DataFrame({"a_score": [0.1, 0.9] * 40, "a": [0, 1] * 40, "ward": [1] * 50 + [2] * 30})
    as_number, as_text = (
        smartai.bias_report(scores, threshold=0.5, by="ward", reference={"ward": ward}, settings=QUICK).metrics
        for ward in (2, "2")
    )
    assert as_number.equals(as_text)


def test_fine_tuning_takes_those_optional_labels_that_the_site_has():
    notes = labelled_notes().rename(columns={"alcohol": "heroin"})
    first = smartai.train(notes.assign(cocaine=notes.heroin), arch="logreg", task="drugs", epochs=1)
    later = notes.assign(patient_id=notes.patient_id + 1000, encounter_id=range(1000, 1600))
    assert smartai.train(later, init=first, epochs=1).labels == ["heroin"]


def test_a_zone_may_be_a_zoneinfo(small_run):
    assert Run.load(small_run, timezone=ZoneInfo("Europe/Oslo")).settings.timezone == "Europe/Oslo"


@pytest.mark.parametrize(
    "call",
    [
        lambda: smartai.sample(["Well."], n="20"),
        lambda: smartai.screen(["Well."], evidence=True),
        lambda: smartai.Extractor().highlight(np.nan),
    ],
)
def test_an_argument_of_the_wrong_type_is_bad_input(call):
    with pytest.raises(InputError):
        call()


def test_lime_lists_the_first_label_by_default_and_any_by_name(small_run):
    explanation = small_run.explain(encounter=1000, samples=100).as_lime()
    assert explanation.as_list() == explanation.as_list("alcohol") != []


RESULTS = {
    "evaluate": lambda run: run.evaluate(),
    "bias_report": lambda run: run.bias_report(),
    "explain": lambda run: run.explain(n=4, samples=100),
    "report": lambda run: run.report(explain=0),
    "compare": lambda run: smartai.compare(run),
    "check": lambda run: smartai.check(labelled_notes()),
    "lint": lambda run: smartai.lint(["A known addict."]),
    "run": lambda run: run,
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_draws_a_table_and_no_whole_document(small_run, name):
    drawn = RESULTS[name](small_run)._repr_html_()
    assert lxml.html.fromstring(drawn).xpath("//table//td")
    assert "<html" not in drawn


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_survives_pickling(small_run, name):
    result = RESULTS[name](small_run)
    assert pickle.loads(pickle.dumps(result))._repr_html_() == result._repr_html_()


def test_a_results_styles_are_not_escaped(small_run):
    assert "& { --ink" in small_run._repr_html_()


def test_a_note_is_drawn_as_text():
    drawn = smartai.sample(["Heroin: 1 < 2 <script>x", "Well."] * 5, n=6)._repr_html_()
    assert "&lt; 2" in drawn
    assert "<script" not in drawn


def test_a_run_holds_its_dataframes_as_they_were_for_lime(tmp_path):
    notes = labelled_notes().assign(encounter_id=range(600))
    run = smartai.train(notes, arch="svm", labels="alcohol")
    case = notes.alcohol.idxmax()
    notes.loc[case, "text"] = "Changed."
    assert "Distilled spirits" in set(run.explain(encounter=case, samples=100).weights.name)


def test_a_loaded_run_asks_for_the_dataframes_that_it_does_not_keep(small_run):
    with pytest.raises(InputError, match="trained on DataFrames"):
        Run.load(small_run.folder).explain()


def test_predictions_have_the_given_ids_and_score_only_held_out_rows(small_run):
    predictions = small_run.predictions
    assert predictions.encounter_id.tolist() == list(range(1000, 1600))
    assert (predictions.alcohol_score.isna() == (predictions.split == "training")).all()


def test_a_generator_of_notes_can_be_compared_on_only_with_labels(small_run):
    with pytest.raises(InputError, match="no column for the label"):
        smartai.compare(small_run, notes=(text for text in ["Drinks."]))


def test_any_models_scores_are_evaluated_from_a_dataframe():
    scores = pd.DataFrame({"x_score": [0.9, 0.8, 0.3, 0.4], "x": [1, 0, 0, 1]})
    metrics = smartai.evaluate(scores, threshold=0.5, settings=QUICK).metrics.set_index(["label", "metric"]).value
    assert (metrics["x", "auroc"], metrics["x", "ppv"]) == (0.75, 0.5)


@pytest.mark.parametrize(
    "threshold",
    [0.25, np.float32(0.25), "0.25", "fixed=0.25", ["alcohol:fixed=0.25"], {"alcohol": 0.25}],
    ids=lambda value: str(value),
)
def test_a_threshold_can_be_written_in_several_ways(small_run, threshold):
    run = Run.load(shutil.copytree(small_run.folder, "copy"), settings=QUICK)
    assert run.calibrate(threshold=threshold).metrics.query("metric == 'threshold'").value.tolist() == [0.25]


def test_a_filled_sample_gives_kappa():
    sheet = smartai.sample(labelled_notes().drop(columns="alcohol"), n=20).sheet
    first = sheet.assign(alcohol=[0, 1] * 10)
    second = sheet.assign(alcohol=[0, 1] * 9 + [1, 0])
    found = smartai.kappa(first, second, labels="alcohol", settings=QUICK).metrics
    assert found.loc[0, ["kappa", "agreed", "charts"]].tolist() == pytest.approx([0.8, 18, 20])


def test_check_counts_in_dataframes():
    notes = labelled_notes()
    labels = smartai.check(notes, labels="alcohol").labels
    assert labels[["count", "of"]].sum().tolist() == [notes.alcohol.sum(), 600]


def test_lint_names_each_text_by_its_id():
    notes = pd.DataFrame({"note_id": ["a", "b"], "text": ["Well.", "A known addict."]})
    assert smartai.lint(notes).findings[["source", "text"]].to_numpy().tolist() == [["b", "addict"]]


def test_the_api_reads_no_settings_file_unasked():
    Path("smartai.toml").write_text('task = "stigma"')
    assert "alcohol_flag" in smartai.screen(["Well."])
    assert "stigma_flag" in smartai.screen(["Well."], config="smartai.toml")


def test_a_projects_encounters_do_not_go_with_other_notes(trained):
    assert len(smartai.screen(["Well."], config=trained / "smartai.toml")) == 1


def test_an_unknown_keyword_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'epochs'"):
        smartai.train(labelled_notes(), epoch=3)


def test_what_training_writes_is_private_under_any_umask():
    earlier = os.umask(0)
    try:
        smartai.tune(labelled_notes(), arch="logreg", labels="alcohol", epochs=1, trials=1, out="run")
    finally:
        os.umask(earlier)
    assert {path.name: path.stat().st_mode & 0o077 for path in Path().iterdir()} == {"run": 0, ".smartai-cache": 0}


@pytest.mark.parametrize("code", ["smartai.screen(['Well.'])", "smartai.cli.main(['train', '--help'])"])
def test_the_rules_and_the_help_import_no_heavy_library(code):
    script = f"import atexit, sys, smartai.cli\natexit.register(lambda: print(*sys.modules))\n{code}"
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "sklearn", "matplotlib", "optuna"} & set(imported)
