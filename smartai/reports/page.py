"""The parts of a page."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from smartai.support.files import write_text
from smartai.tasks import all_tasks

_TITLES = {"race_ethnicity": "Race and ethnicity", "hiv": "HIV"}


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

    def _rendered(self, template: str) -> str:
        environment = Environment(loader=PackageLoader("smartai.reports"), autoescape=True, undefined=StrictUndefined)
        environment.filters["kind"] = lambda block: type(block).__name__
        return environment.get_template(template).render(page=self)

    def write(self, path: Path) -> Path:
        write_text(path, self._rendered("page.html"))
        return path

    def embedded(self) -> str:
        """As a part of another page, such as a notebook, whose own styles it leaves alone."""
        return self._rendered("embedded.html")


def _table_as_text(table: Table) -> str:
    rows = [[cell.split("\n")[0] for cell in row] for row in (table.columns, *table.rows)]
    widths = [max(len(row[i]) for row in rows if len(row) > 1) for i in range(len(table.columns))]
    lines = [table.caption] if table.caption else []
    for row in filter(any, rows):
        cells = [cell.ljust(widths[i]) if i < table.words else cell.rjust(widths[i]) for i, cell in enumerate(row)]
        lines.append("  ".join(cells).rstrip().replace("−", "-"))
    return "\n".join(lines)


def as_text(blocks: Iterable[Table | str]) -> str:
    """For a terminal, with a blank line between blocks. A cell shows only its first line."""
    return "\n\n".join(block if isinstance(block, str) else _table_as_text(block) for block in blocks)


def title_of(name: str) -> str:
    """A label or column as a page writes it: `non_opioid only` is "Non-opioid only"."""
    titles = _TITLES | {label: title for task in all_tasks().values() for label, title in task.titles.items()}
    first, space, rest = name.partition(" ")
    name = titles.get(first, first) + space + rest
    return (name[:1].upper() + name[1:]).replace("_", " ")
