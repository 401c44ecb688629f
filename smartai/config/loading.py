"""Laying settings over one another."""

from collections.abc import Mapping
from pathlib import Path

from smartai.config.settings import Settings
from smartai.support.data_files import Model, read_toml, validated

CONFIG_NAME = "smartai.toml"
# These describe the project's own notes, and no others.
_ABOUT_THE_NOTES = {"notes", "encounters", "source"}


def merged(base: Mapping[str, object], over: Mapping[str, object]) -> dict[str, object]:
    """`over` laid on `base`, table by table. None means not given."""
    result = dict(base)
    for key, value in over.items():
        if isinstance(value, Mapping):
            earlier = result.get(key)
            # A threshold policy is one choice: its parts must not mix with an earlier one's.
            if not isinstance(earlier, Mapping) or "policy" in value:
                earlier = {}
            result[key] = merged(earlier, value)
        elif value is not None:
            result[key] = value
    return result


def with_changes(table: Model, changes: Mapping[str, object], origin: str = "options") -> Model:
    """A checked copy of any table of settings. An error names `origin` as the source of the changes."""
    return validated(type(table), merged(table.model_dump(exclude_unset=True), changes), origin)


def without_notes(settings: Settings) -> Settings:
    """For notes other than the project's own."""
    if settings.notes is None:
        return settings
    return validated(Settings, settings.model_dump(exclude_unset=True, exclude=_ABOUT_THE_NOTES), "options")


def with_options(settings: Settings, **options: object) -> Settings:
    """The settings with these keys, or tables of keys, in place of their own."""
    notes = options.get("notes")
    if isinstance(notes, str | Path) and settings.notes and Path(notes).resolve() != settings.notes.resolve():
        settings = without_notes(settings)
    return with_changes(settings, options)


def _read_settings(path: Path) -> Settings:
    return validated(Settings, read_toml(path), str(path), path.parent)


def with_file(settings: Settings, config: Path) -> Settings:
    """A recipe is laid over the settings. A file that names its own notes is a whole project, and stands alone."""
    from_file = _read_settings(config)
    if from_file.notes is None:
        return with_options(settings, **from_file.model_dump(exclude_unset=True))
    if "runs" in from_file.model_fields_set:
        return from_file
    return with_options(from_file, runs=config.parent / "runs")


def load_settings(config: Path | str | None = None, **options: object) -> Settings:
    """Settings as a command finds them: this folder's `smartai.toml`, then the file `config`, then `options`."""
    settings = Settings()
    stands_alone = config is not None and "notes" in read_toml(Path(config))
    if Path(CONFIG_NAME).exists() and not stands_alone:
        settings = _read_settings(Path(CONFIG_NAME))
    if config is not None:
        settings = with_file(settings, Path(config))
    return with_options(settings, **options)
