import os
import subprocess
import sys

import pandas as pd

from tests.umls_files import quickumls_index

TERMS = [("heroin", "C0011892", "T121"), ("abdominal pain", "C0000737", "T184"), ("pneumonia", "C0032285", "T047")]


def test_real_quickumls_goes_through_our_assertion(tmp_path):
    environment = os.environ | quickumls_index(TERMS, tmp_path)
    text = "İ 🙂 Denies heroin.\nPMH: pneumonias.\nHPI: abdominal pain and cocaine use."
    pd.DataFrame({"text": [text, "", "nothing"]}).to_csv(tmp_path / "notes.csv", index=False)
    line = "extract notes.csv --matcher quickumls --vocab index --out mentions.csv"
    subprocess.run([sys.executable, "-m", "smartai", *line.split()], cwd=tmp_path, env=environment, check=True)
    found = pd.read_csv(tmp_path / "mentions.csv", keep_default_na=False)
    assert found[["text", "cui", "substance", "negated", "historical"]].to_numpy().tolist() == [
        ["heroin", "C0011892", "opioid", True, False],
        ["pneumonias", "C0032285", "", False, True],
        ["abdominal pain", "C0000737", "", False, False],
    ]
    assert [text[row.start : row.end] for row in found.itertuples()] == found.text.tolist()


def test_an_empty_index_fails_loudly(refused, tmp_path):
    (tmp_path / "notes.csv").write_text("text\nheroin\n")
    assert "not a QuickUMLS index" in refused(
        "extract", "notes.csv", "--matcher", "quickumls", "--vocab", ".", "--out", "m.csv"
    )
