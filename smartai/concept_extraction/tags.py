"""Tag expressions, by which rules name mentions: `opioid+medicine-negated`."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from smartai.errors import InputError, suggestion

_SIGNED_NAME = re.compile(r"([+-]?)([^+-]+)")


class Condition(NamedTuple):
    """The kinds of mention that an expression allows, and the flags that it needs and forbids."""

    kinds: frozenset[int]
    needs: int
    forbids: int


class Tags:
    """Resolves tag expressions against a vocabulary's kinds of mention and the rules' flags.

    >>> tags = Tags([["opioid"], ["opioid", "street"], ["alcohol"]], declared=[], flags={"negated": 1})
    >>> tags.resolve("opioid-street-negated", "example")
    Condition(kinds=frozenset({0}), needs=0, forbids=1)
    """

    def __init__(self, kinds: Sequence[Collection[str]], declared: Collection[str], flags: Mapping[str, int]) -> None:
        """`declared` tags may be named even though no kind has them."""
        self.kinds = kinds
        self._known = {"any", "finding", *declared}.union(*kinds)
        self._flags = flags

    def resolve(self, expression: str, origin: str) -> Condition:
        kinds = set(range(len(self.kinds)))
        needs = forbids = 0
        for sign, name in _SIGNED_NAME.findall(expression):
            wanted = sign != "-"
            if name in self._flags:
                if wanted:
                    needs |= self._flags[name]
                else:
                    forbids |= self._flags[name]
            elif name not in self._known:
                hint = suggestion(name, self._known | set(self._flags))
                raise InputError(f"{origin}: unknown tag '{name}'. {hint}")
            elif name != "any":
                kinds = {kind for kind in kinds if (name in self.kinds[kind]) == wanted}
        return Condition(frozenset(kinds), needs, forbids)
