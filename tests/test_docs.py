"""`sh` and `python` blocks run. `console` blocks need a server or a licence, so their options are only parsed."""

import re
import shlex

import pandas as pd
import pytest
from typer.main import get_command

from smartai.cli import app
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def commands(page, language):
    return [
        shlex.split(line)[1:]
        for block in blocks(page, language)
        for line in block.splitlines()
        if line.startswith("smartai ")
    ]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page, "sh") or blocks(page, "python")], ids=lambda page: page.name
)
def test_examples_run(page, project, smartai):
    if page.name == "vocabulary.md":  # learning word vectors from every note would take a minute
        pd.read_csv("notes.csv", nrows=2000).to_csv("notes.csv", index=False)
    smartai("screen", "notes.csv", "--out", "scores.csv")
    for arguments in commands(page, "sh"):
        smartai(*arguments)
    for code in blocks(page, "python"):
        exec(code, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_options_exist(page):
    for target in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text()):
        assert (page.parent / target).exists(), target
    for arguments in commands(page, "console"):
        command = get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        assert {word for word in arguments if word.startswith("--")} <= {
            name for option in command.params for name in option.opts + option.secondary_opts
        }
