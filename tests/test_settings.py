import re
from pathlib import Path

import pytest

from smartai.config import Settings, load_settings
from smartai.support.data_files import read_toml
from tests.conftest import ROOT

RECIPES = [path for folder in ("models", "calibration", "fairness") for path in sorted((ROOT / folder).glob("*.toml"))]


def test_every_line_of_the_template_is_a_setting(smartai, refused):
    smartai("init")
    assert load_settings() == Settings()
    assert "already exists" in refused("init")
    path = Path("smartai.toml")
    path.write_text(re.sub(r"^# ([\w.]+ = )", r"\1", path.read_text(), flags=re.M))
    assert load_settings().timezone == "America/Chicago"


def test_an_unknown_setting_gets_a_suggestion(refused):
    Path("smartai.toml").write_text("[train]\nepoch = 3\n")
    assert refused("train") == "smartai: smartai.toml: unknown setting 'train.epoch'. Did you mean 'epochs'?"


def test_options_over_a_recipe_over_the_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("smartai.toml").write_text(
        'notes = "a.csv"\nencounters = "e.csv"\n[train]\nseed = 1\nepochs = 1\narch = "dan"'
    )
    Path("recipe.toml").write_text("[train]\nseed = 2\nepochs = 2")
    settings = load_settings(Path("recipe.toml"), train={"seed": 3, "arch": None})
    assert (settings.train.arch, settings.train.epochs, settings.train.seed) == ("dan", 2, 3)
    assert load_settings(notes=tmp_path / "a.csv").encounters == Path("e.csv")
    assert load_settings(notes=Path("other.csv")).encounters is None


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.stem)
def test_a_recipe_repeats_no_default(path):
    defaults = Settings().model_dump()
    assert all(
        defaults[table][name] != value for table, values in read_toml(path).items() for name, value in values.items()
    )
