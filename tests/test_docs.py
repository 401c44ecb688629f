"""`sh` and `python` blocks run. `console` blocks need a server or a licence, so their options are only parsed."""

import os
import re
import shlex

import pandas as pd
import pytest
from typer.main import get_command

from scripts import write_reference
from smartai.cli import app
from tests.conftest import ROOT

TUTORIAL = ROOT / "docs/tutorial.md"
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
    "page",
    [page for page in PAGES if page != TUTORIAL and (commands(page, "sh") or blocks(page, "python"))],
    ids=lambda page: page.name,
)
def test_examples_run(page, project, smartai):
    if page.name == "vocabulary.md":  # learning word vectors from every note would take a minute
        pd.read_csv("notes.csv", nrows=2000).to_csv("notes.csv", index=False)
    smartai("screen", "notes.csv", "--out", "scores.csv")
    for arguments in commands(page, "sh"):
        smartai(*arguments)
    for code in blocks(page, "python"):
        exec(code, {})


def without_figures(text):
    return " ".join(re.sub(r"\d[\d,.]*", "#", text).split())


def test_the_tutorial_prints_what_it_shows(smartai):
    """Figures may differ from one machine to another, so only the words around them are compared."""
    for lines, shown in zip(blocks(TUTORIAL, "sh"), blocks(TUTORIAL, "text"), strict=True):
        printed = ""
        for program, *arguments in map(shlex.split, lines.splitlines()):
            if program == "cd":
                os.chdir(*arguments)
            else:
                outcome = smartai(*arguments)
                printed += outcome.err + outcome.out
        for line in shown.replace("...", "").splitlines():
            assert without_figures(line) in without_figures(printed)


@pytest.mark.parametrize("name", write_reference.PAGES)
def test_a_reference_page_is_as_the_code_would_write_it(name):
    assert (ROOT / "docs" / name).read_text(encoding="utf-8") == write_reference.PAGES[name](), "Run `make docs`."


@pytest.mark.parametrize("name", write_reference.PAGES)
def test_no_row_of_a_reference_table_is_broken_across_lines(name):
    lines = (ROOT / "docs" / name).read_text(encoding="utf-8").splitlines()
    assert [line for line in lines if line.startswith("|") != line.endswith("|")] == []


def headings(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_link_to_a_section_finds_it(page):
    for target, section in re.findall(r"\]\(([^)#:]*)#([^)]+)\)", page.read_text()):
        assert section in headings(page.parent / target if target else page), f"{target}#{section}"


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
