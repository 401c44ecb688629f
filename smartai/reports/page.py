"""The parts of a page."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from smartai.support.files import write_text


@dataclass(frozen=True)
class Table:
    """A row of one cell is a heading. The first `words` columns are text, and the rest are numbers."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    words: int = 1


@dataclass(frozen=True)
class Markup:
    """A figure or a highlighted note, already escaped."""

    html: str
    caption: str = ""


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Folded:
    title: str
    blocks: Sequence["Block"]
    open: bool = False


Block = str | Table | Markup | Bullets | Folded


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


class Tile(NamedTuple):
    """A headline figure at the top of a page."""

    title: str
    value: str
    detail: str = ""


@dataclass(frozen=True)
class Page:
    """`describes` names the model and calibration behind the page."""

    title: str
    subtitle: str
    sections: Sequence[Section]
    notices: Sequence[str] = ()
    tiles: Sequence[Tile] = field(default_factory=list)
    describes: str = ""
    made: datetime = field(default_factory=lambda: datetime.now().astimezone())

    def write(self, path: Path) -> Path:
        environment = Environment(loader=PackageLoader("smartai.reports"), autoescape=True, undefined=StrictUndefined)
        environment.filters["kind"] = lambda block: type(block).__name__
        write_text(path, environment.get_template("page.html").render(page=self))
        return path


def title_of(name: str) -> str:
    known = {"race_ethnicity": "Race and ethnicity", "non_opioid": "Non-opioid", "hiv": "HIV", "oud": "OUD"}
    for key, title in known.items():
        name = title + name.removeprefix(key) if name.split(" ")[0] == key else name
    return (name[:1].upper() + name[1:]).replace("_", " ")
