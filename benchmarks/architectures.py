"""The SMART-AI architectures through the command line.

python -m benchmarks.architectures speed | cohorts DATA_DIR | seeds DATA_DIR
"""

from pathlib import Path

import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.timing import chosen_job, command, timed, write_paper_cuis
from smartai.models.networks.spec import SPECS

NETWORKS = [method.name for method in SPECS]
BASELINE, WITH_WORDS = "sklearn-logreg --features words", "cnn --features cuis+words"


def speed(folder):
    """At the paper's size, one epoch of each with default sizes. The first run also fills the cache."""
    write_paper_cuis(folder)
    train = "train --notes cuis --encounters labels.csv --epochs 1"
    timed(folder, f"{train} --arch logreg --out first")
    for arch in NETWORKS:
        timed(folder, f"{train} --arch {arch} --out {arch}", f"screen cuis --model {arch} --out scores.csv")


def cohorts(folder, data):
    """With default settings on short real texts: AUPRC, then the seconds to train, and to screen every row."""
    for name, labels in (("neiss", "alcohol,drug"), ("overdose_deaths", "alcohol,opioid,non_opioid")):
        for number, options in enumerate((BASELINE, *NETWORKS, WITH_WORDS)):
            notes, run = Path(data).resolve() / f"{name}.csv", folder / f"{name}{number}"
            training = command("train", "--notes", notes, "--labels", labels, "--out", run, "--arch", *options.split())
            screening = command("screen", notes, "--model", run, "--out", folder / "scores.csv")
            command("compare", run, "--out", folder / "compared.csv")
            areas = pd.read_csv(folder / "compared.csv").query("metric == 'auprc' and label != 'macro'").value
            cells = [*(f"{area:.3f}" for area in areas), f"{training[0]:.1f}", f"{screening[0]:.1f}"]
            print(f"| {name} | {options} | {' | '.join(cells)} |", flush=True)


def seeds(folder, data):
    """A seed also draws the split, so each is judged on every NEISS row: the mean AUPRC of four folds."""
    notes, labels = Path(data).resolve() / "neiss.csv", ("alcohol", "drug")
    truth = pd.read_csv(notes)
    for number, options in enumerate((BASELINE, "cnn", WITH_WORDS)):
        areas = []
        for seed in range(6):
            run = folder / f"{number}-{seed}"
            line = f"--labels {','.join(labels)} --folds 4 --seed {seed} --arch {options}"
            command("train", "--notes", notes, "--out", run, *line.split())
            folds = [rows for _, rows in truth.join(pd.read_parquet(run / "folds.parquet")).groupby("_fold")]
            areas.append(
                {n: sum(average_precision_score(f[n], f[f"_raw_{n}"]) for f in folds) / len(folds) for n in labels}
            )
        print(options, pd.DataFrame(areas).agg(["mean", "min", "max"]).round(3), sep="\n", flush=True)


if __name__ == "__main__":
    chosen_job(speed, cohorts, seeds)
