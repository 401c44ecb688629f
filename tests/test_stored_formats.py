import tarfile
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy as sa

from smartai import Extractor, Screener, Settings
from smartai.service import database as db
from tests.running_service import PASSWORD, running


@pytest.fixture(params=sorted(Path(__file__).with_name("stored").glob("*.tar.xz")), ids=lambda path: path.name)
def sample(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.mark.parametrize("name", ["cnn", "tree", "char-lstm"])
def test_a_stored_bundle_scores_as_it_did(sample, name):
    then = pd.read_csv(sample / f"{name}.csv", dtype={"encounter_id": str})
    now = Screener.load(sample / "bundles" / name).screen(sample / "notes.csv")
    pd.testing.assert_frame_equal(now[then.columns], then, check_dtype=False, atol=1e-4)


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
