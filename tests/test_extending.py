"""The methods and the task of docs/extending.md, added to a copy of the package as that page says."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.tables import labelled_notes

USE_THEM = """
import json, sys
import pandas as pd
import smartai

assert smartai.__file__.startswith(sys.argv[1])
notes = pd.read_csv("notes.csv").rename(columns={"alcohol": "tobacco"})
run = smartai.tune(notes, arch="telling", task="tobacco", trials=2)
run.calibrate()
text_run = smartai.train(notes, arch="word-list", task="tobacco")
found = {
    "text_flags": smartai.Run.load(text_run.folder).screen(["Drinks vodka daily.", "Fever."]).tobacco_flag.tolist(),
    "trials": len(set(run.trials.smoothing)),
    "model_flags": smartai.Run.load(run.folder).screen(["Drinks vodka daily.", "Fever."]).tobacco_flag.tolist(),
    "rule_flags": smartai.screen(["Ten cigarettes a day.", "Denies tobacco."], task="tobacco").tobacco_flag.tolist(),
}
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    shutil.copytree(ROOT / "smartai", folder / "smartai")
    page = (ROOT / "docs/extending.md").read_text()
    for path, content in re.findall(r"```\w+\n# (smartai/\S+)\n(.*?)```", page, re.S):
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(content)
    methods = folder / "smartai/models/methods.py"
    methods.write_text(methods.read_text().replace("FAMILIES = [", 'FAMILIES = ["telling", "word_list",'))
    labelled_notes().to_csv(folder / "notes.csv", index=False)
    line = [sys.executable, "-c", USE_THEM, str(folder)]
    result = subprocess.run(
        line, cwd=folder, env=os.environ | {"PYTHONPATH": str(folder)}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_a_new_method_is_tuned_over_its_own_parameter(found):
    assert found["trials"] == 2


def test_a_new_method_is_loaded_from_its_bundle_and_screens(found):
    assert found["model_flags"] == [1, 0]


def test_a_new_method_over_text_is_loaded_and_screens(found):
    assert found["text_flags"] == [1, 0]


def test_a_new_task_screens_by_its_rules(found):
    assert found["rule_flags"] == [1, 0]
