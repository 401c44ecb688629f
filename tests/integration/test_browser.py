import os
import subprocess
from pathlib import Path

from matplotlib.image import imread

QUIET_BROWSER = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def screenshot(page, folder):
    picture = folder / "page.png"
    command = ["chromium", *QUIET_BROWSER, f"--user-data-dir={folder / 'profile'}", "--window-size=1240,1400"]
    if os.geteuid() == 0:
        command.append("--no-sandbox")
    subprocess.run([*command, f"--screenshot={picture}", page.as_uri()], check=True, capture_output=True, timeout=120)
    return imread(picture)


def test_the_demo_leaves_a_report_that_a_browser_draws_and_a_project_to_go_on_with(smartai, tmp_path):
    report = Path(smartai("demo").out.strip())
    red, green, blue = screenshot(report, tmp_path)[600:, :, :3].transpose(2, 0, 1)
    # Only the plotted curves are this orange.
    is_orange = (red > 0.75) & (green < 0.5) & (blue < 0.25)
    assert is_orange.sum() > 300

    os.chdir("smartai-demo")
    for command in ("train --arch cnn --epochs 2", "calibrate", "bias-report"):
        assert "runs/cnn-2" in smartai(*command.split()).out
