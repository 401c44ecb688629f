"""A trained model in a silent trial: starting it, replaying a cohort, and exporting the result."""

import shutil
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

from smartai import Screener
from smartai.config import load_settings
from smartai.service.feed import cohort_messages, read_text_table
from tests.conftest import invoke
from tests.running_service import running
from tests.service_process import TOKEN, send

ANY_PORTS = ("--port", 0, "--mllp-port", 0)


class Trial(NamedTuple):
    folder: Path
    screened: pd.DataFrame
    served: pd.DataFrame
    metrics: str
    monitoring_page: str


@pytest.fixture(scope="module")
def trial(trained, tmp_path_factory):
    """150 encounters were sent, last message first, to a service with the calibrated CNN."""
    folder = tmp_path_factory.mktemp("trial")
    shutil.copytree(trained, folder, dirs_exist_ok=True)
    with chdir(folder):
        assert invoke("calibrate") == 0
    settings = load_settings(folder / "smartai.toml")
    model = folder / "runs/cnn"
    notes = read_text_table(folder / "notes.csv")
    encounters = read_text_table(folder / "encounters.csv")[:150]
    with running(folder / "smartai.db", model, timezone=settings.timezone) as live:
        for message in reversed(list(cohort_messages(notes, encounters))):
            assert send(live.mllp, message) == "AA"
        return Trial(
            folder=folder,
            screened=Screener.load(model, settings).screen(notes, encounters),
            served=pd.DataFrame([live.scores(name) for name in encounters.encounter_id]),
            metrics=live.web.get("/metrics").text,
            monitoring_page=live.web.get("/monitoring").text,
        )


@pytest.fixture
def export(trial, smartai):
    def run(table):
        smartai("store", "export", table, "--store", trial.folder / "smartai.db", "--out", f"{table}.csv")
        return pd.read_csv(f"{table}.csv")

    return run


def test_a_model_trained_on_synthetic_notes_is_refused(trained, refused, monkeypatch):
    monkeypatch.setenv("SMARTAI_TOKEN", TOKEN)
    assert "synthetic" in refused("serve", "--model", trained / "runs/cnn", *ANY_PORTS)


def test_an_address_beyond_loopback_is_refused_without_tls(refused, monkeypatch):
    monkeypatch.setenv("SMARTAI_TOKEN", TOKEN)
    assert "is not loopback" in refused("serve", "--host", "0.0.0.0", *ANY_PORTS)


def test_a_replay_scores_as_screen_does(trial):
    pd.testing.assert_frame_equal(trial.served[trial.screened.columns], trial.screened, check_dtype=False, atol=1e-5)


def test_the_metrics_give_the_alert_rate(trial):
    samples = {family.name: family.samples for family in text_string_to_metric_families(trial.metrics)}
    rates = {sample.labels["label"]: sample.value for sample in samples["smartai_alert_rate"]}
    assert rates["alcohol"] == pytest.approx(trial.screened.alcohol_flag.mean())


def test_the_monitoring_page_lists_subgroups(trial):
    assert "Non-Hispanic Black" in trial.monitoring_page


@pytest.mark.parametrize(("table", "column"), [("alerts", "raised"), ("rejected", "reason")])
def test_the_logs_can_be_exported(export, table, column):
    assert column in export(table)


def test_reading_and_exporting_scores_are_audited(export):
    export("scores")
    assert set(export("audit").action) == {"read scores", "exported scores"}


def test_exported_scores_can_be_evaluated(trial, export, smartai):
    export("scores")
    outcome = smartai(
        "evaluate", "--scores", "scores.csv", "--encounters", trial.folder / "encounters.csv", "--out", "trial"
    )
    assert "alcohol" in outcome.out.lower()
