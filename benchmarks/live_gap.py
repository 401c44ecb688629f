"""Live alerts against those of whole charts, on the demo's cohort: python -m benchmarks.live_gap [ARCH...]"""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd


def smartai(folder, *arguments):
    command = [sys.executable, "-m", "smartai", "--quiet", *map(str, arguments)]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def main(architectures):
    with tempfile.TemporaryDirectory() as name:
        smartai(name, "synth", "--encounters", 12_000, "--brief", "--out", "project")
        folder = Path(name, "project")
        for arch in architectures:
            for partial_charts in ("false", "true"):
                (folder / "recipe.toml").write_text(f"[train]\npartial_charts = {partial_charts}\n")
                run = f"{arch}-{partial_charts}"
                smartai(folder, "train", "--arch", arch, "--config", "recipe.toml", "--out", run)
                smartai(folder, "calibrate", "--model", run)
                found = pd.read_csv(folder / run / "calibration/metrics.csv").set_index(["label", "metric"]).value
                any_label = found["any"]
                print(
                    f"{arch:12} partial_charts = {partial_charts:5}  AUPRC {found['macro', 'auprc']:.3f};",
                    f"alerts {any_label['replay_alerts_per_1000']:.0f} live, {any_label['alerts_per_1000']:.0f} batch;",
                    f"F1 {any_label['replay_f1']:.2f} live, {any_label['f1']:.2f} batch",
                    flush=True,
                )


if __name__ == "__main__":
    main(sys.argv[1:] or ["cnn", "logreg", "bow", "dan", "transformer"])
