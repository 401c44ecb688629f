"""Seconds and peak memory of every command, the Python API and the service, start-up included.

python -m benchmarks.commands small | paper | paper_cuis
"""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.timing import PAPER_ENCOUNTERS, chosen_job, python, seconds, timed, write_paper_cuis
from smartai import Extractor, Screener
from smartai.service.feed import cohort_messages
from tests.service_process import Live, send

RECIPE = Path(__file__).parent.parent / "models/cnn-paper.toml"
NOTE = "Known addict. Drinks a pint of vodka daily and denies heroin."
API = "import pandas as pd, smartai; notes, encounters = (pd.read_csv(f'{t}.csv') for t in ('notes', 'encounters')); "


def first_score(folder):
    """From starting the service to reading its first score."""
    tables = [pd.read_csv(folder / f"{name}.csv", dtype=str, nrows=1).fillna("") for name in ("notes", "encounters")]

    def start():
        with tempfile.TemporaryDirectory() as name, Live(Path(name), "serve") as live, live.connect() as connection:
            assert {send(connection, message) for message in cohort_messages(*tables)} == {"AA"}
            assert live.get(f"/encounters/{tables[0].encounter_id[0]}")["status"] == "scored"

    return seconds(start)


def small(folder):
    """One note, with the demo's model."""
    (folder / "note.csv").write_text(f"text\n{NOTE}\n")
    (folder / "terms.csv").write_text("term,cui\nsore knee,X1\n")
    timed(folder, "--help", "init", "demo", "check note.csv", "extract note.csv --out m.csv", "lint note.csv")
    timed(folder, "screen note.csv --out s.csv", "screen note.csv --model smartai-demo/runs/cnn --out s.csv")
    timed(folder, "sample note.csv --n 1 --out r.csv", "kappa r.csv r.csv", "vocab build --table terms.csv --out v")
    timed(folder, "explain --model smartai-demo/runs/cnn --notes note.csv --encounter 1")
    print(f"serve, to its first score: {first_score(folder / 'smartai-demo'):.1f} s")
    note, extractor = pd.read_csv(folder / "note.csv"), Extractor()
    calls = {
        "Screener.screen, rules": Screener.from_rules().screen,
        "Screener.screen, CNN": Screener.load(folder / "smartai-demo/runs/cnn").screen,
        "Extractor.extract": extractor.extract,
    }
    for name, call in calls.items():
        print(f"{name}: {1000 * seconds(lambda call=call: call(note), 21):.1f} ms")


def paper(folder):
    """The paper's cohort from files to report, after a tenth of it for scale."""
    for size in (PAPER_ENCOUNTERS // 10, PAPER_ENCOUNTERS):
        timed(folder, f"synth --encounters {size} --out {size}")
        cohort = folder / str(size)
        print(f"{(cohort / 'notes.csv').stat().st_size / 1e6:,.0f} MB of notes")
        timed(cohort, "extract notes.csv --out mentions.parquet", "screen notes.csv --out scores.csv")
    timed(cohort, "check notes.csv", "sample notes.csv --n 200 --out review.csv")
    timed(cohort, f"train --config {RECIPE} --epochs 5 --out run", "calibrate --model run", "report --model run")
    timed(cohort, "evaluate --model run", "bias-report --model run", "explain --model run")
    timed(cohort, "tune --arch logreg --trials 3 --epochs 5 --out tuned", "compare run tuned")
    timed(cohort, "screen notes.csv --model run --out scores.csv", "vocab suggest notes.csv --out words.csv")
    timed(cohort, "screen notes.csv --model run --out scores.csv --evidence evidence.csv")
    call = "smartai.Screener.load('run').screen(notes, encounters)"
    print("Screener.screen on DataFrames: {:.1f} s, {:,.0f} MB".format(*python("-c", API + call, cwd=cohort)))


def paper_cuis(folder):
    write_paper_cuis(folder)
    timed(folder, f"train --notes cuis --encounters labels.csv --config {RECIPE} --epochs 5 --out run")
    timed(folder, "calibrate --model run", "report --model run")


if __name__ == "__main__":
    chosen_job(small, paper, paper_cuis)
