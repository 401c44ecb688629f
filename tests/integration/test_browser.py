import os
import subprocess
from pathlib import Path

from matplotlib.image import imread

_QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync"
)


def test_the_demo_ends_in_a_report_that_a_browser_draws(smartai, tmp_path):
    report = Path(smartai("demo").out.strip())
    line = [
        "chromium",
        "--headless",
        *_QUIET.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        "--window-size=1240,1400",
    ]
    line += ["--no-sandbox"] * (os.geteuid() == 0)
    subprocess.run(
        [*line, f"--screenshot={tmp_path / 'page.png'}", report.as_uri()], check=True, capture_output=True, timeout=120
    )
    red, green, blue = imread(tmp_path / "page.png")[600:, :, :3].transpose(2, 0, 1)
    # Only the plotted curves are this orange.
    assert ((red > 0.75) & (green < 0.5) & (blue < 0.25)).sum() > 300
    os.chdir("smartai-demo")
    for command in ("train --arch cnn --epochs 2", "calibrate", "bias-report"):
        assert "runs/cnn-2" in smartai(*command.split()).out
