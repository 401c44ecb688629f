"""`init`: a settings file to start from."""

from pathlib import Path

from smartai.config import CONFIG_NAME
from smartai.errors import InputError
from smartai.support.files import write_text


def init() -> Path:
    """Write a commented `smartai.toml` in this folder, and return its path."""
    path = Path(CONFIG_NAME)
    if path.exists():
        raise InputError(f"{path}: already exists. Edit it, or remove it first.")
    write_text(path, Path(__file__).with_name("template.toml").read_text(encoding="utf-8"))
    return path
