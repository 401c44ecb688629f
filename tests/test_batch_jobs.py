import resource
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from smartai import Screener
from smartai.concept_extraction.extractor import Extractor
from smartai.models.rules.method import Rules


def test_row_order_changes_no_score(trained):
    notes, screener = pd.read_csv(trained / "notes.csv"), Screener.load(trained / "runs/cnn")
    ordered, shuffled = (
        screener.screen(rows, trained / "encounters.csv") for rows in (notes, notes.sample(frac=1, random_state=0))
    )
    pd.testing.assert_frame_equal(ordered, shuffled)


@pytest.mark.parametrize(
    ("command", "owner", "step"),
    [
        ("extract notes.csv", Extractor, "mentions"),
        ("screen notes.csv --task oud --evidence evidence.csv", Rules, "prepare"),
    ],
)
def test_an_interrupted_job_resumes(smartai, project, monkeypatch, command, owner, step):
    line, real, calls = [*command.split(), "--workers", 1], getattr(owner, step), []

    def counted(*arguments, **options):
        calls.append(1)
        if len(calls) == dies_at:
            raise SystemExit(137)
        return real(*arguments, **options)

    monkeypatch.setattr(owner, step, counted)
    dies_at = 0
    smartai(*line, "--out", "whole.csv")
    total, dies_at = len(calls), len(calls) + 6
    smartai(*line, "--out", "resumed.csv", status=137)
    assert not Path("resumed.csv").exists()
    with Path(".resumed.csv.resume").open("r+b") as journal:
        journal.truncate(journal.seek(-100, 2))
    smartai(*line, "--out", "resumed.csv")
    assert len(calls) - dies_at == total - 4
    assert Path("resumed.csv").read_bytes() == Path("whole.csv").read_bytes()
    assert not list(Path().glob(".*csv*"))


def test_a_write_that_runs_out_of_room_leaves_nothing(trained, tmp_path):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8_000_000, 8_000_000))

    line = [sys.executable, "-m", "smartai", "extract", trained / "notes.csv", "--out", "mentions.csv"]
    result = subprocess.run(line, cwd=tmp_path, preexec_fn=little_room, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr.splitlines()[-1]) == (1, "smartai: File too large.")
    assert not list(tmp_path.iterdir())


def test_check_describes_the_data(smartai):
    Path("notes.csv").write_text(
        "encounter_id,time,text\n1,2024-01-01 11:00,AUDIT score 14. Drinks vodka\n1,2024-01-01 12:00,AUDIT "
        "score 14. Drinks vodka\n"
        "1,2024-01-05 11:00,late\n2,2024-02-01 11:00,hello\n9,2024-01-01 11:00,orphan\n"
    )
    Path("encounters.csv").write_text("encounter_id,admit_time,alcohol\n1,2024-01-01 10:00,Yes\n2,2024-02-01 10:00,\n")
    shown = " ".join(smartai("check", "notes.csv", "--encounters", "encounters.csv").out.split())
    for fact in (
        "window 3 (75.0%)",
        "not in the encounters table 1 (20.0%)",
        "again in an encounter 1 (33.3%)",
        "with a concept 1 (50.0%)",
        "never see 2 (66.7%)",
        "alcohol 1 (100.0%) 1 (50.0%)",
        "2024-01 1 1 (100.0%)",
    ):
        assert fact in shown
