"""What the functions return. A result holds DataFrames, draws itself in a notebook, and saves its page."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import pandas as pd

from smartai.api.options import PathLike, output_path
from smartai.errors import InputError, shown
from smartai.reports.page import Page
from smartai.support.files import Anchored, require_unused
from smartai.support.table_files import TABLE_FORMATS, write_table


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
        path = output_path(out)
        if not is_page(path):
            raise InputError(f"{shown(path)}: a page needs a name that ends with .html.")
        return [self.page.write(path)]

    def saved_to(self, out: PathLike | None) -> Self:
        if out is not None:
            self.save(out)
        return self

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return self.page.embedded()

    def __getstate__(self) -> dict[str, object]:
        """`draw` holds the whole cohort, so a pickle has the drawn page in its place."""
        return {**vars(self), "page": self.page, "draw": None}


def is_page(path: Path) -> bool:
    return path.suffix.lower() in (".html", ".htm")


def save_one(path: Path, result: Result, table: pd.DataFrame) -> list[Path]:
    """Write the result's page or its table, whichever the file's name calls for."""
    if is_page(path):
        result.page.write(path)
    else:
        write_table(path, [table])
    return [path]


def save_both(out: Path, result: Result, page_name: str, table: pd.DataFrame, table_name: str) -> list[Path]:
    """Write the two into a folder or, if `out` has the name of a file, that one alone."""
    names_a_file = is_page(out) or out.suffix.lower() in TABLE_FORMATS
    if names_a_file and not out.is_dir():
        if not is_page(out):
            require_unused(out)  # it may be one of the tables that the figures came from
        return save_one(out, result, table)
    return [*save_one(out / page_name, result, table), *save_one(out / table_name, result, table)]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Figures(Result):
    """From `compare` and `kappa`."""

    metrics: pd.DataFrame
    """A row for each figure, with its interval."""

    def save(self, out: PathLike) -> list[Path]:
        """Write the page to an `.html` file, or `metrics` to a `.csv`, `.parquet` or `.jsonl` file."""
        return save_one(output_path(out), self, self.metrics)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Evaluation(Result):
    """From `calibrate`, `evaluate` and `bias_report`."""

    metrics: pd.DataFrame
    """The rows of `metrics.csv`."""
    # The name of its page, and of the folder in `run_folder` that it is saved to by default.
    name: str
    run_folder: Anchored | None

    def save(self, out: PathLike | None = None) -> list[Path]:
        """Write the page and `metrics.csv` into a folder, by default one in the run, and return their paths.

        Given the name of an `.html` file or of a new table, it writes that one alone.
        """
        if out is not None:
            path = output_path(out)
        elif self.run_folder is not None:
            path = self.run_folder.path / self.name
        else:
            raise InputError("These figures have no run to be saved in. Name a folder.")
        return save_both(path, self, f"{self.name}.html", self.metrics, "metrics.csv")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Report(Result):
    """From `report`. The page hides small counts, and so can be passed around."""

    metrics: pd.DataFrame
    """The figures behind the page, in which no count is hidden. They are not saved."""
    run_folder: Anchored

    def save(self, out: PathLike | None = None) -> list[Path]:
        """Write the page to an `.html` file, or as `report.html` in a folder, which is by default the run's."""
        path = self.run_folder.path if out is None else output_path(out)
        return super().save(path if is_page(path) else path / "report.html")
