"""Seconds and peak memory through the command line, start-up included.

python -m benchmarks.commands small | paper | paper_cuis | architectures | cohorts DATA_DIR
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import PAPER_VOCABULARY, command, paper_sized, seconds
from smartai import Screener

ARCHITECTURES = ("logreg", "bow", "dan", "cnn", "transformer")
PAPER_ENCOUNTERS = 55_000
RECIPE = Path(__file__).parent.parent / "models/cnn-paper.toml"


def timed(folder, *lines):
    for line in lines:
        elapsed, megabytes = command(*line.split(), cwd=folder)
        print(
            f"| `{line.replace(str(RECIPE), 'models/cnn-paper.toml')}` | {elapsed:.1f} | {megabytes:,.0f} |", flush=True
        )


def small(folder):
    (folder / "note.csv").write_text("text\nKnown addict. Drinks a pint of vodka daily and denies heroin.\n")
    timed(folder, "--help", "demo", "check note.csv", "extract note.csv --out m.csv", "lint note.csv")
    timed(folder, "screen note.csv --out s.csv", "screen note.csv --model smartai-demo/runs/cnn --out s.csv")
    note = pd.read_csv(folder / "note.csv")
    for name, screener in (("rules", Screener.from_rules()), ("CNN", Screener.load(folder / "smartai-demo/runs/cnn"))):
        print(f"Screener.screen, {name}: {1000 * seconds(lambda screener=screener: screener.screen(note), 21):.1f} ms")


def paper(folder):
    """The paper's cohort from files to report, after a tenth of it for scale."""
    for size in (PAPER_ENCOUNTERS // 10, PAPER_ENCOUNTERS):
        timed(folder, f"synth --encounters {size} --out {size}")
        cohort = folder / str(size)
        print(f"{(cohort / 'notes.csv').stat().st_size / 1e6:,.0f} MB of notes")
        timed(cohort, "extract notes.csv --out mentions.parquet", "screen notes.csv --out scores.csv")
    timed(
        cohort,
        f"train --config {RECIPE} --epochs 5 --out run",
        "calibrate --model run",
        "report --model run --explain 200",
    )
    timed(cohort, "screen notes.csv --model run --out scores.csv", "check notes.csv")
    timed(cohort, "evaluate --model run --no-replay", "bias-report --model run")


def paper_cuis(folder):
    """Synthetic notes hold few distinct concepts, so this cohort is lists of CUIs of the paper's number and variety."""
    rng, names = np.random.default_rng(0), np.array([f"C{i:07} " for i in range(PAPER_VOCABULARY)], "S9")
    (ids, bounds), labels = paper_sized(rng, PAPER_ENCOUNTERS), {}
    (folder / "cuis").mkdir()
    for row in range(PAPER_ENCOUNTERS):
        (folder / f"cuis/{row}.txt").write_bytes(names[own := ids[bounds[row] : bounds[row + 1]]].tobytes())
        labels[row] = [row, *(int(cui in own) for cui in (3000, 4000, 5000))]
    pd.DataFrame(labels.values(), columns=["encounter_id", "alcohol", "opioid", "non_opioid"]).to_csv(
        folder / "labels.csv", index=False
    )
    print(f"{len(ids):,} CUIs")
    del ids
    timed(
        folder,
        f"train --notes cuis --encounters labels.csv --config {RECIPE} --epochs 5 --out run",
        "calibrate --model run",
        "report --model run --explain 200",
    )


def architectures(folder):
    """One epoch of each on encounters of the paper's length."""
    command("synth", "--encounters", 2000, "--out", cohort := folder / "cohort")
    for arch in ARCHITECTURES:
        timed(
            cohort, f"train --arch {arch} --epochs 1 --out {arch}", f"screen notes.csv --model {arch} --out scores.csv"
        )


def cohorts(folder, data):
    """Every SMART-AI architecture from concepts alone, beside TF-IDF."""
    for name, labels in (("neiss", "alcohol,drug"), ("overdose_deaths", "alcohol,opioid,non_opioid")):
        for number, options in enumerate(("logreg --features words", *ARCHITECTURES, "cnn --features cuis+words")):
            notes, run = Path(data).resolve() / f"{name}.csv", folder / f"{name}{number}"
            command("train", "--notes", notes, "--labels", labels, "--out", run, "--arch", *options.split())
            command("compare", run, "--out", folder / "compared.csv")
            areas = pd.read_csv(folder / "compared.csv").query("metric == 'auprc' and label != 'macro'").value
            print(f"| {name} | {options} | {' | '.join(f'{area:.3f}' for area in areas)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        {job.__name__: job for job in (small, paper, paper_cuis, architectures, cohorts)}[sys.argv[1]](
            Path(name), *sys.argv[2:]
        )
