"""What a task's rules file holds, beyond what any rules file can."""

from typing import Annotated, Literal

from pydantic import Field

from smartai.concept_extraction.rules import RuleFile
from smartai.support.data_files import Strict


class Scoring(Strict):
    """A rule adds its weight once to each of its labels, however often it fires."""

    name: str
    labels: list[str] = []
    weight: float = 1.0
    reason: str = ""
    sex: Literal["Female", "Male"] | None = None


class Finding(Scoring):
    """Words in a note. With labels it is a rule by itself; without, it is there for rules to combine.

    `inside` must overlap the match, and `outside` must not. `near` must be within `reach` tokens or, with
    no reach, in the sentence; `not_near` must not. `ignore` replaces the task's flags for words that are no mention.
    """

    match: str
    inside: str = ""
    outside: str = ""
    near: str = ""
    not_near: str = ""
    reach: Annotated[int, Field(ge=0)] = 0
    ignore: list[str] | None = None
    # How many different concepts it must be found for.
    distinct: Annotated[int, Field(ge=1)] = 1
    suggestion: str = ""
    # Whether the suggestion can stand in place of the words.
    replaces: bool = False

    @property
    def patterns(self) -> list[str]:
        return [pattern for pattern in (self.match, self.inside, self.outside, self.near, self.not_near) if pattern]


class Rule(Scoring):
    """Findings and earlier rules combined over the task's unit.

    One of `none` is overlooked if it was filed `forget_days` before the latest of the others.
    """

    all: list[str] = []
    any: list[str] = []
    none: list[str] = []
    forget_days: float | None = None


class TaskFile(RuleFile):
    """Mentions and words with a flag in `ignore` are invisible to findings."""

    task: str
    threshold: float | None = None
    unclear_from: float | None = None
    ignore: list[str] = []
    finding: list[Finding] = []
    rule: list[Rule] = []
