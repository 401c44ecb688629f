"""Which subgroups a page lists, and what it calls them."""

from dataclasses import dataclass
from functools import cached_property

from smartai.cohort.tables import column_key
from smartai.fairness.audit import Grouping
from smartai.fairness.groups import STANDARD
from smartai.reports.number_format import NumberFormat
from smartai.reports.page import title_of
from smartai.validation.evaluation import ALL, Bias

# Any other column may hold the names of clinicians.
_IMPERSONAL = {*STANDARD, "race", "ethnicity", "insurance", "disposition", "language"}
Group = tuple[str, str]


def grouping_title(by: str) -> str:
    return " and ".join(map(title_of, by.split("+")))


@dataclass(frozen=True)
class GroupNames:
    """`named` are the further columns whose values the site has allowed on a page that is passed around."""

    bias: Bias
    numbers: NumberFormat
    named: list[str]

    def _may_name_people(self, grouping: Grouping) -> bool:
        allowed = _IMPERSONAL | set(map(column_key, self.named))
        return not allowed >= set(map(column_key, grouping.by.split("+")))

    @cached_property
    def aliases(self) -> dict[Group, str]:
        """For the groups of a column that may name people: a number, from the largest group down."""
        aliases: dict[Group, str] = {}
        for grouping in filter(self._may_name_people, self.bias.groupings):
            by_size = sorted(grouping.names, key=lambda name: -self._encounters((grouping.by, name)))
            aliases |= {
                (grouping.by, name): f"{grouping_title(grouping.by)} {number}" for number, name in enumerate(by_size, 1)
            }
        return aliases

    def _encounters(self, group: Group) -> int:
        by_label = self.bias.audit.groups.values()
        return max((int(matrices[group].rows.sum()) for matrices in by_label if group in matrices), default=0)

    def is_listed(self, group: Group) -> bool:
        """A row for a tiny group would say that someone is in it, which with the totals can settle a count of 1."""
        return self._encounters(group) >= self.numbers.fewest

    @cached_property
    def listed(self) -> list[Group]:
        groups = [(ALL, ALL)]
        for grouping in self.bias.groupings:
            own = [(grouping.by, name) for name in grouping.names]
            if not self.numbers.exact and self._may_name_people(grouping):
                own = [group for group in self.aliases if group in own]  # the alphabet's order would hint at names
            groups += filter(self.is_listed, own)
        return groups

    def in_table(self, group: Group) -> str:
        if group[0] == ALL:
            return "All encounters"
        return group[1] if self.numbers.exact else self.aliases.get(group, group[1])

    def in_sentence(self, group: Group) -> str:
        name = self.in_table(group)
        return f"{name} {grouping_title(group[0]).lower()}" if name in ("Other", "Unknown") else name
