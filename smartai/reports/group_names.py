"""Which subgroups a page lists, and what it calls them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from smartai.cohort.tables import column_key
from smartai.fairness.audit import Grouping
from smartai.fairness.groups import STANDARD
from smartai.reports.number_format import NumberFormat
from smartai.reports.page import title_of
from smartai.validation.evaluation import ALL, Bias

# Any other column may hold the names of clinicians.
_IMPERSONAL = {*STANDARD, "race", "ethnicity", "insurance", "disposition", "language"}


class Group(NamedTuple):
    """A subgroup, such as `Group(by="sex", name="Male")`."""

    by: str
    name: str


WHOLE_COHORT = Group(by=ALL, name=ALL)


def grouping_title(by: str) -> str:
    return " and ".join(map(title_of, by.split("+")))


def groups_in(grouping: Grouping) -> list[Group]:
    return [Group(grouping.by, name) for name in grouping.names]


@dataclass(frozen=True)
class GroupNames:
    """`named` are the further columns whose values the site has allowed on a page that is passed around."""

    bias: Bias
    numbers: NumberFormat
    named: list[str]

    def _may_name_people(self, grouping: Grouping) -> bool:
        allowed = _IMPERSONAL | {column_key(column) for column in self.named}
        return any(column_key(column) not in allowed for column in grouping.by.split("+"))

    def _encounters(self, group: Group) -> int:
        """Count the group's encounters under the label that has most of them."""
        counts = [int(matrices[group].rows.sum()) for matrices in self.bias.audit.groups.values() if group in matrices]
        return max(counts, default=0)

    def _largest_first(self, grouping: Grouping) -> list[Group]:
        return sorted(groups_in(grouping), key=self._encounters, reverse=True)

    @cached_property
    def aliases(self) -> dict[Group, str]:
        """The groups of a column that may name people are numbered, from the largest down."""
        aliases = {}
        for grouping in self.bias.groupings:
            if self._may_name_people(grouping):
                for number, group in enumerate(self._largest_first(grouping), start=1):
                    aliases[group] = f"{grouping_title(grouping.by)} {number}"
        return aliases

    def is_listed(self, group: Group) -> bool:
        """A row for a tiny group would say that someone is in it, which with the totals can settle a count of 1."""
        return self._encounters(group) >= self.numbers.fewest

    @cached_property
    def listed(self) -> list[Group]:
        listed = [WHOLE_COHORT]
        for grouping in self.bias.groupings:
            if not self.numbers.exact and self._may_name_people(grouping):
                groups = self._largest_first(grouping)  # the alphabet's order would hint at names
            else:
                groups = groups_in(grouping)
            listed += [group for group in groups if self.is_listed(group)]
        return listed

    def in_table(self, group: Group) -> str:
        if group.by == ALL:
            return "All encounters"
        if self.numbers.exact:
            return group.name
        return self.aliases.get(group, group.name)

    def in_sentence(self, group: Group) -> str:
        name = self.in_table(group)
        if name in ("Other", "Unknown"):
            return f"{name} {grouping_title(group.by).lower()}"
        return name

    def table_rows(self, cells: Mapping[Group, list[str]]) -> list[list[str]]:
        """Return a row for each group, under a heading for each grouping."""
        rows = []
        heading = ALL
        for group, values in cells.items():
            if group.by != heading:
                heading = group.by
                rows.append([grouping_title(heading)])
            rows.append([self.in_table(group), *values])
        return rows
