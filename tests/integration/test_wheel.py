import shutil
import subprocess
import sys
import zipfile

from tests.conftest import ROOT

OFFLINE = """
import sys
def offline(event, _):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise RuntimeError("the network was used")
sys.addaudithook(offline)
import smartai.cli
smartai.cli.main(sys.argv[1:])
"""


def test_the_wheel_has_one_name_and_runs_the_demo_in_a_new_environment(tmp_path):
    source, python = tmp_path / "source", tmp_path / "environment/bin/python"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "runs"))
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "environment"], check=True)
    pip = [python, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, source], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert names == {path.relative_to(source).as_posix() for path in source.glob("smartai/**/*") if path.is_file()}
    subprocess.run([*pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", wheel], check=True)

    def run(*arguments):
        return subprocess.run([python, "-I", "-c", OFFLINE, *arguments], cwd=tmp_path, capture_output=True, text=True)

    demo = run("demo")
    assert demo.stdout.strip().endswith("report.html"), demo.stderr
    assert 'pip install ".[service]"' in run("serve").stderr
    shutil.rmtree(tmp_path / "environment")
