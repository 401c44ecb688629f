import shutil
import subprocess
import sys
import zipfile

from tests.conftest import ROOT

EXTRAS = (
    "fastapi",
    "sqlalchemy",
    "httpx",
    "xgboost",
    "gensim",
    "pyspark",
    "quickumls",
    "statsmodels",
    "jwt",
)
# transformers cannot be hidden, as torchmetrics imports it wherever it is installed.
# Runs the installed wheel with the extras hidden and with no network.
LAUNCHER = f"""
import sys
sys.modules.update(dict.fromkeys({EXTRAS}))
def offline(event, _):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise RuntimeError("the network was used")
sys.addaudithook(offline)
sys.path.insert(0, "installed")
import smartai.cli
assert "installed" in smartai.cli.__file__
smartai.cli.main(sys.argv[1:])
"""


def test_the_wheel_has_one_name_and_runs_the_demo_without_extras(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "runs"))
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, source], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert names == {path.relative_to(source).as_posix() for path in source.glob("smartai/**/*") if path.is_file()}
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "installed", wheel], check=True)

    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-c", LAUNCHER, *arguments], cwd=tmp_path, capture_output=True, text=True
        )

    demo = run("demo")
    assert demo.stdout.strip().endswith("report.html"), demo.stderr
    assert 'pip install ".[service]"' in run("serve").stderr
