"""What users stored with an earlier release opens whole, and works as it did."""

import json
import tarfile
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy as sa

from smartai import Extractor, Run, Screener, Settings
from smartai.bundle import Bundle
from smartai.service import database as db
from smartai.support.digests import value_digest
from tests.running_service import PASSWORD, running

STORED = Path(__file__).with_name("stored")
# `format-1-methods` has more bundles from 0.1.0, and nothing else.
BUNDLES = {
    "format-1": ["cnn", "tree", "char-lstm"],
    "format-1-methods": ["logreg", "logreg-words", "knn", "adaboost"],
    "format-2": ["cnn", "tree", "char-lstm"],
}


def unpacked(name, folder):
    with tarfile.open(STORED / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(params=["format-1", "format-2"])
def sample(request, tmp_path):
    return unpacked(request.param, tmp_path)


def test_every_sample_is_tested():
    assert {path.name for path in STORED.glob("*.tar.xz")} == {f"{name}.tar.xz" for name in BUNDLES}


@pytest.mark.parametrize(("archive", "name"), [(archive, name) for archive in BUNDLES for name in BUNDLES[archive]])
def test_a_stored_bundle_scores_as_it_did(tmp_path, archive, name):
    sample = unpacked(archive, tmp_path)
    then = pd.read_csv(sample / f"{name}.csv", dtype={"encounter_id": str})
    now = Screener.load(sample / "bundles" / name).screen(sample / "notes.csv")
    pd.testing.assert_frame_equal(now[then.columns], then, check_dtype=False, atol=1e-4)


@pytest.mark.parametrize(("name", "method"), [("logreg", "logreg"), ("logreg-words", "sklearn-logreg")])
def test_format_1s_two_logistic_regressions_are_told_apart(tmp_path, name, method):
    assert Bundle(unpacked("format-1-methods", tmp_path) / "bundles" / name).card.arch == method


def test_a_stored_calibration_keeps_the_digest_that_names_its_runs_files(sample):
    folder = sample / "bundles/cnn"
    stored = json.loads((folder / "calibration.json").read_bytes())
    content = {key: stored[key] for key in ("decisions", "by", "age_bands", "facts")}
    assert Bundle(folder).calibration.digest == value_digest(content)[:12]


def test_a_stored_bundle_has_a_model_card(sample):
    assert "Encounters: " in Run.load(sample / "bundles/cnn")._repr_html_()


def test_a_stored_vocabulary_matches_as_it_did(sample):
    now = Extractor.from_settings(Settings(vocab=sample / "vocabulary")).extract(sample / "notes.csv")
    assert (
        now[["start", "end", "cui"]].to_numpy().tolist()
        == pd.read_csv(sample / "mentions.csv")[["start", "end", "cui"]].to_numpy().tolist()
    )


def test_a_stored_database_opens_whole(sample):
    with running(sample / "store.db", retention_days=1e6) as live:
        assert [len(live.service.store.rows(sa.select(table))) for table in (db.notes, db.rejected, db.audit)] == [
            2,
            1,
            2,
        ]
        assert sorted(live.alerts()) == [("V1", "opioid", "open"), ("V2", "opioid", "dismissed")]
        assert "heroin" in live.cards()[0]["detail"]
        assert live.web.post("/sign-in", data={"name": "nurse", "password": PASSWORD}).status_code == 303
