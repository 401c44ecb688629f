"""What the functions return. A result holds DataFrames, draws itself in a notebook, and saves its page."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import pandas as pd

from smartai.api.options import PathLike
from smartai.errors import InputError
from smartai.reports.page import Page
from smartai.support.table_files import write_table


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """`print` shows what the command prints, and a notebook shows the whole page."""

    text: str
    draw: Callable[[], Page]

    @cached_property
    def page(self) -> Page:
        return self.draw()

    @property
    def notices(self) -> list[str]:
        """What a reader must know before the figures."""
        return list(self.page.notices)

    def save(self, out: PathLike) -> list[Path]:
        """Write the page to an `.html` file, and return its path in a list."""
        if not is_page(Path(out)):
            raise InputError(f"{out}: a page needs a name that ends with .html.")
        return [self.page.write(Path(out))]

    def saved_to(self, out: PathLike | None) -> Self:
        if out is not None:
            self.save(out)
        return self

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return self.page.embedded()


def is_page(path: Path) -> bool:
    return path.suffix.lower() in (".html", ".htm")


def save_page_and_table(page: Page, page_path: Path, table: pd.DataFrame, table_path: Path) -> list[Path]:
    page.write(page_path)
    write_table(table_path, [table])
    return [page_path, table_path]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Figures(Result):
    """From `compare` and `kappa`."""

    metrics: pd.DataFrame
    """A row for each figure, with its interval."""

    def save(self, out: PathLike) -> list[Path]:
        """Write the page to an `.html` file, or `metrics` to a `.csv`, `.parquet` or `.jsonl` file."""
        if is_page(Path(out)):
            return super().save(out)
        write_table(Path(out), [self.metrics])
        return [Path(out)]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Evaluation(Result):
    """From `calibrate`, `evaluate` and `bias_report`."""

    metrics: pd.DataFrame
    """The rows of `metrics.csv`."""
    # The name of its page, and of the folder in `run_folder` that it is saved to by default.
    name: str
    run_folder: Path | None

    def save(self, out: PathLike | None = None) -> list[Path]:
        """Write the page and `metrics.csv` into a folder, by default one in the run, and return their paths."""
        if out is not None:
            folder = Path(out)
        elif self.run_folder is not None:
            folder = self.run_folder / self.name
        else:
            raise InputError("These figures have no run to be saved in. Name a folder.")
        return save_page_and_table(self.page, folder / f"{self.name}.html", self.metrics, folder / "metrics.csv")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Report(Result):
    """From `report`. The page hides small counts, and so can be passed around."""

    metrics: pd.DataFrame
    """The figures behind the page, in which no count is hidden. They are not saved."""
    run_folder: Path

    def save(self, out: PathLike | None = None) -> list[Path]:
        """Write the page to an `.html` file, or as `report.html` in a folder, which is by default the run's."""
        path = self.run_folder if out is None else Path(out)
        return super().save(path if is_page(path) else path / "report.html")
