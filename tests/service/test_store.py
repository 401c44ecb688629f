"""Retention, migrations, permissions, and one service for each store."""

import os
import stat
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from smartai.errors import InputError
from smartai.service import claim
from smartai.service import database as db
from smartai.service.store import Store
from tests.running_service import HEROIN, running


def add_a_column(connection):
    connection.exec_driver_sql("alter table notes add kind text")


def fail(connection):
    connection.exec_driver_sql("nonsense")


def test_retention_removes_text_and_keeps_the_score(live, store):
    live.send("T02", text=HEROIN)
    assert live.scores()["opioid_flag"] == 1
    live.service.store.purge(days=0)
    live.send("T02", text="Knee pain.", note="N2", time="202404011200")
    assert live.scores()["opioid_flag"] == 1
    assert [row.note_id for row in live.rows(db.notes)] == ["N2"]
    if isinstance(store, Path):
        assert not any(b"heroin" in path.read_bytes() for path in store.parent.iterdir())


def test_a_patient_registered_long_before_is_still_scored(live):
    live.send("A05", admitted="")
    assert live.scores()["status"] == "not_scored"
    live.service.store.purge(days=0)
    live.send("T02", text=HEROIN)
    assert len(live.cards()) == 1


def test_after_a_purge_a_score_can_only_rise(store):
    with running(store, task="drugs") as live:
        live.send("T02", text=HEROIN)
        live.wait_for_scoring()
        live.service.store.purge(days=0)
        live.send("T02", text="Smokes crack daily.", note="N2")
        scores = live.scores()
    assert scores["heroin_flag"] == 1
    assert scores["cocaine_flag"] == 1


def test_migrations_run_in_order_or_not_at_all(store, monkeypatch):
    with running(store) as live:
        live.send("T02", text=HEROIN)
    monkeypatch.setattr(db, "MIGRATIONS", {1: add_a_column, 2: fail})
    with pytest.raises(InputError, match="cannot be opened"):
        Store(str(store))

    monkeypatch.setattr(db, "MIGRATIONS", {1: add_a_column})
    with running(store) as live:
        assert live.service.store.rows(sa.text("select note_id, kind from notes")) == [("N1", None)]


def test_a_store_of_a_later_format_is_refused(store, monkeypatch):
    Store(str(store)).close()
    with monkeypatch.context() as later_release:
        later_release.setattr(db, "MIGRATIONS", {1: add_a_column})
        Store(str(store)).close()
    with pytest.raises(InputError, match="has format 2"):
        Store(str(store))


@pytest.fixture
def no_umask():
    before = os.umask(0)
    yield
    os.umask(before)


@pytest.mark.usefixtures("no_umask")
def test_a_new_store_and_its_side_files_are_for_their_owner_only(tmp_path):
    folder = tmp_path / "new"
    with closing(Store(str(folder / "store.db"))) as opened, claim.claimed(opened.engine):
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.iterdir()]}
    assert modes == {
        "new": 0o700,
        "store.db": 0o600,
        "store.db-wal": 0o600,
        "store.db-shm": 0o600,
        "store.db.lock": 0o600,
    }


def test_a_store_has_one_service_at_a_time(store, monkeypatch):
    with closing(Store(str(store))) as first, closing(Store(str(store))) as second:
        with claim.claimed(first.engine), monkeypatch.context() as impatient:
            impatient.setattr(claim, "_WAIT_SECONDS", 0.2)
            with pytest.raises(InputError, match="Another service"), claim.claimed(second.engine):
                pass
        with claim.claimed(second.engine):
            pass
