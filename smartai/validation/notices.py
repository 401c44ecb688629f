"""What a reader must know before the figures."""

from collections.abc import Callable


class Notice:
    """A sentence in parts. An integer among them counts patients, so that a page can hide it when it is small."""

    def __init__(self, *parts: str | int) -> None:
        self.parts = parts

    def worded(self, count: Callable[[int], str] = "{:,}".format) -> str:
        """The sentence, with each count written by `count`."""
        return "".join(part if isinstance(part, str) else count(part) for part in self.parts)

    def __str__(self) -> str:
        return self.worded()
