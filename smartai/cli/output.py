"""Results on standard output, and choices in the help."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import typer.core

if TYPE_CHECKING:
    from typer._click import Context, HelpFormatter


def print_result(result: object, saved: Iterable[Path] = ()) -> None:
    """A result's tables, a blank line, and the files that it was saved to."""
    print(result, end="\n\n")
    for path in saved:
        print(path)


class CommandWithChoices(typer.core.TyperCommand):
    """Its help ends with the methods and tasks that it takes. They are looked up only when help is asked for."""

    def format_epilog(self, ctx: "Context", formatter: "HelpFormatter") -> None:
        options = {parameter.name for parameter in self.params}
        if "arch" in options:
            from smartai.models.methods import all_methods

            with formatter.section("Methods, for --arch"):
                formatter.write_dl([(method.name, method.summary) for method in all_methods()])
        if "task" in options:
            from smartai.tasks import all_tasks

            with formatter.section("Tasks, for --task"):
                formatter.write_dl([(name, task.summary) for name, task in all_tasks().items()])
