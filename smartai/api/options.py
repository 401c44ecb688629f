"""From a function's keywords to settings and tables."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from smartai.cohort.given import Notes, Table, Tables, as_notes
from smartai.config import Settings, with_options
from smartai.config.loading import with_file, without_notes
from smartai.errors import InputError, as_path, suggestion

PathLike = Path | str
# Several names, as a list or in one string with commas.
Names = str | Iterable[str]


class SiteOptions(TypedDict, total=False):
    """The keywords that every function takes."""

    settings: Settings | None
    """Anything that `smartai.toml` can hold. That file is read only if you pass `smartai.load_settings()`."""
    config: PathLike | None
    """A settings file or recipe, laid over `settings`."""
    timezone: str | None
    """The zone of times that have no offset, such as `America/Chicago`."""
    workers: int | None
    """How many threads read notes. By default there is one for each core."""


def require_known(options: Mapping[str, object], known: Iterable[str]) -> None:
    names = list(known)
    for name in options:
        if name not in names:
            raise InputError(f"Unknown option '{name}'. {suggestion(name, names)}")


def resolve(site: SiteOptions, **changes: object) -> Settings:
    """The settings for one call. `changes` are its other keywords, under their settings' names; None is not given."""
    require_known(site, SiteOptions.__annotations__)
    settings = site.get("settings") or Settings()
    if not isinstance(settings, Settings):
        raise InputError("settings: give a smartai.Settings. To name a file, use config.")
    config = site.get("config")
    if config is not None:
        settings = with_file(settings, as_path(config, "config"))
    return with_options(settings, timezone=site.get("timezone"), workers=site.get("workers"), **changes)


def listed(names: Names | None) -> list[str] | None:
    if names is None:
        return None
    if isinstance(names, str):
        return [name.strip() for name in names.split(",") if name.strip()]
    return list(names)


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def tables_of(settings: Settings, notes: Notes | None, encounters: Table | None) -> Tables:
    """The given tables, or else the project's. The project's encounters go with its own notes only."""
    source = settings.notes if notes is None else as_notes(notes)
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
