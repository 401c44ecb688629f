"""From a function's keywords to settings and tables."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import TypedDict
from zoneinfo import ZoneInfo

from smartai.cohort.given import Notes, Table, Tables, as_notes
from smartai.config import Settings, with_options
from smartai.config.loading import with_file, without_notes
from smartai.errors import InputError, as_path, quoted, suggestion

PathLike = os.PathLike[str] | str
# Several names, as a list or in one string with commas.
Names = str | Iterable[str]


class SiteOptions(TypedDict, total=False):
    """The keywords that every function takes."""

    settings: Settings | None
    """Anything that `smartai.toml` can hold. That file is read only if you pass `smartai.load_settings()`."""
    config: PathLike | None
    """A settings file or recipe, laid over `settings`."""
    timezone: str | ZoneInfo | None
    """The zone of times that have no offset, such as `America/Chicago`."""
    workers: int | None
    """How many threads read notes. By default there is one for each core."""


def require_known(options: Mapping[str, object], known: Iterable[str]) -> None:
    names = list(known)
    for name in options:
        if name not in names:
            raise InputError(f"Unknown option {quoted(name)}. {suggestion(name, names)}")


def resolve(site: SiteOptions, **changes: object) -> Settings:
    """The settings for one call. `changes` are its other keywords, under their settings' names; None is not given."""
    require_known(site, SiteOptions.__annotations__)
    settings = site.get("settings") or Settings()
    if not isinstance(settings, Settings):
        raise InputError("settings: give a smartai.Settings. To name a file, use config.")
    config = site.get("config")
    if config is not None:
        settings = with_file(settings, as_path(config, "config"))
    zone = site.get("timezone")
    timezone = zone.key if isinstance(zone, ZoneInfo) else zone
    return with_options(settings, timezone=timezone, workers=site.get("workers"), **changes)


def as_list(values: object) -> list[object]:
    """One value, several, or None for no value."""
    if values is None:
        return []
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def listed(names: Names | None) -> list[object] | None:
    """Whether they are text is left to the settings, which name the option."""
    if names is None:
        return None
    if isinstance(names, str):
        return [name.strip() for name in names.split(",") if name.strip()]
    return as_list(names)


def require_count(value: object, option: str, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{option} must be a whole number, {least} or more.")


def output_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"An output is named by a path, and not by a value of the type {type(path).__name__}.")
    return Path(path)


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else output_path(path)


def input_path(path: PathLike | None, option: str) -> Path | None:
    return None if path is None else as_path(path, option)


def tables_of(settings: Settings, notes: Notes | None, encounters: Table | None) -> Tables:
    """The given tables, or else the project's. The project's encounters go with its own notes only."""
    source = settings.notes if notes is None else as_notes(notes, settings.reading)
    if source is None:
        if encounters is not None:
            raise InputError("--encounters needs the notes that go with it. Give --notes.")
        raise InputError("There are no notes to read. Give --notes, or set `notes` in smartai.toml.")
    is_the_projects = isinstance(source, Path) and settings.notes and source.resolve() == settings.notes.resolve()
    if not is_the_projects:
        settings = without_notes(settings)
    return Tables.given(source, settings.encounters if encounters is None else encounters, settings.reading)


def notes_alone(settings: Settings, notes: Notes) -> Tables:
    """For work that needs no encounters."""
    return replace(tables_of(settings, notes, None), encounters=None)


@contextmanager
def resumable_answers(settings: Settings, out: Path | None) -> Iterator[Settings]:
    """Keep a language model's answers beside `out` until the job ends well. A cache that the user named stays."""
    if out is None or settings.llm.cache:
        yield settings
        return
    path = out.with_name(f".{out.name}.answers")
    yield with_options(settings, llm={"cache": path})
    path.unlink(missing_ok=True)
