"""The parts of a page, and how its numbers are written."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from smartai.files import write_text
from smartai.metrics.resampling import Estimate

NOT_ESTIMABLE, HIDDEN = "not estimable", "hidden"
_ROUNDED_TO = 5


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


Block = str | Table | Markup | Bullets | Folded


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: Sequence[Section]
    notices: Sequence[str] = ()
    tiles: Sequence[tuple[str, str, str]] = field(default_factory=list)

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


@dataclass(frozen=True)
class Numbers:
    """Above 1, `smallest` hides counts below it and figures that rest on so few.

    Other counts are then rounded, so that a hidden one cannot be had by subtraction.
    """

    smallest: int = 1

    def hides(self, count: float) -> bool:
        return 0 < count < self.smallest

    def count(self, count: float) -> str:
        if self.hides(count):
            return f"<{self.smallest}"
        return f"{round(count / _ROUNDED_TO) * _ROUNDED_TO if self.smallest > 1 else round(count):,}"

    def estimate(self, estimate: Estimate | None, digits: int = 2, rests_on: float = np.nan) -> str:
        if estimate is None or not np.isfinite(estimate.value):
            return NOT_ESTIMABLE
        if self.hides(estimate.denominator) or self.hides(rests_on):
            return HIDDEN
        value, low, high = (f"{number:z.{digits}f}".replace("-", "−") for number in estimate[:3])
        return f"{value} ({low} to {high})" if np.isfinite([estimate.low, estimate.high]).all() else value

    def rate(self, estimate: Estimate, digits: int = 2, rests_on: float = np.nan) -> str:
        """With its counts on a second line, where counts are shown."""
        text = self.estimate(estimate, digits, rests_on)
        return text if self.smallest > 1 else f"{text}\n{estimate.numerator:,.0f} / {estimate.denominator:,.0f}"


def p_value(p: float) -> str:
    return "" if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"
