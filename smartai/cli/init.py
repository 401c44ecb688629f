from pathlib import Path

from smartai.errors import InputError


def run() -> None:
    """Write a commented smartai.toml."""
    from smartai.config import CONFIG_NAME
    from smartai.support.files import write_text

    path = Path(CONFIG_NAME)
    if path.exists():
        raise InputError(f"{path}: already exists. Edit it, or remove it first.")
    write_text(path, Path(__file__).with_name("template.toml").read_text(encoding="utf-8"))
    print(path)
