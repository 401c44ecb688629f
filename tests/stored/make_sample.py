"""Makes the sample of a new format: python -m tests.stored.make_sample tests/stored/format-N"""

import shutil
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing
from pathlib import Path

import pandas as pd

from smartai.service.access import set_password
from smartai.service.alerts import AlertState
from tests.conftest import invoke
from tests.running_service import HEROIN, PASSWORD, running

MODELS = {
    "cnn": "--arch cnn --features cuis+words --epochs 2",
    "tree": "--arch tree --features rules",
    "char-lstm": "--arch char-lstm --epochs 1",
}


def run(line):
    assert invoke(*line.split()) == 0


def fill(sample):
    run("synth --encounters 4000 --brief --out project")
    with chdir("project"):
        with Path("smartai.toml").open("a") as settings:
            settings.write("\n[train.network]\nembedding = 8\nfilters = 8\nhidden = 8\n")
        pd.read_csv("notes.csv")[["note_id", "text"]][:40].to_csv(sample / "notes.csv", index=False)
        Path("terms.csv").write_text("term,cui\nheroin,C0011892\npneumonia,C0032285\n")
        run(f"vocab build --table terms.csv --out {sample}/vocabulary")
        run(f"extract {sample}/notes.csv --vocab {sample}/vocabulary --out {sample}/mentions.csv")
        for name, options in MODELS.items():
            run(f"train {options} --out {name}")
            run(f"calibrate --model {name}")
            shutil.copytree(f"{name}/bundle", sample / "bundles" / name)
            run(f"screen {sample}/notes.csv --model {name} --out {sample}/{name}.csv")
    with running(sample / "store.db") as live:
        set_password(live.service.store, "nurse", PASSWORD)
        for name in ("V1", "V2"):
            live.send("T02", text=HEROIN, encounter=name)
        live.send("T02", text=HEROIN, encounter="")
        live.service.answer(live.cards("V2")[0]["uuid"], AlertState.DISMISSED, "nurse")
    with closing(sqlite3.connect(sample / "store.db")) as store:
        store.execute("pragma wal_checkpoint(truncate)")


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        (sample := Path(folder) / "sample").mkdir()
        fill(sample)
        shutil.make_archive(target, "xztar", sample)
