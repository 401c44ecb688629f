"""The syntax of an HL7 v2 message: its encoding, segments, fields and escapes."""

import re

from smartai.cohort.delimited import decoded
from smartai.errors import InputError

_CHARSETS = {"UNICODE UTF-8": "utf-8", "UTF-8": "utf-8", "8859/1": "cp1252", "8859/15": "iso8859-15"}
MESSAGE_START = re.compile(rb"(?<![^\r\n\x0b\x1c\xbf])(?=MSH[^\w\s][^\w\s]{3})")


class Message:
    """Fields are numbered as the standard numbers them."""

    def __init__(self, data: bytes, place: str, encoding: str | None = None) -> None:
        data = data.removeprefix(b"\xef\xbb\xbf").strip(b"\x0b\x1c\r\n ")
        if not MESSAGE_START.match(data) or len(set(data[3:8])) < 5 or not data[:8].isascii():
            raise InputError(f"{place}: does not start with an MSH segment. Send HL7 version 2.")
        self.place = place
        self.separator, self.component, self.repeat, self.escape, self.subcomponent = map(chr, data[3:8])
        header = re.split(rb"[\r\n]", data, maxsplit=1)[0].decode("latin-1").split(self.separator)
        text = decoded(data, place, encoding or _CHARSETS.get(header[17].upper() if len(header) > 17 else ""))
        pieces: list[list[str]] = []
        for line in re.split(r"\r\n?|\n", text):
            # A sender may leave a line break inside a field, and what follows it is no new segment.
            if re.match(r"[A-Z][A-Z0-9]{2}" + re.escape(self.separator), line) or not pieces:
                pieces.append([line])
            elif line:
                pieces[-1].append(line)
        self.segments = ["\n".join(lines).split(self.separator) for lines in pieces]
        self.segments[0].insert(1, self.separator)
        self.kind, self.event = self.get("MSH", 9), self.get("MSH", 9, 2) or self.get("EVN", 1)

    def all(self, name: str) -> list[list[str]]:
        return [segment for segment in self.segments if segment[0] == name]

    def part(self, segment: list[str], number: int, component: int = 1) -> str:
        """A component of a field's first repeat."""
        parts = segment[number].split(self.repeat)[0].split(self.component) if number < len(segment) else []
        value = self.unescaped(parts[component - 1]).strip() if component <= len(parts) else ""
        return "" if value == '""' else value

    def get(self, name: str, number: int, component: int = 1) -> str:
        return self.part(next(iter(self.all(name)), []), number, component)

    def unescaped(self, text: str) -> str:
        plain = {"F": self.separator, "S": self.component, "R": self.repeat, "E": self.escape, "T": self.subcomponent}

        def meaning(match: re.Match[str]) -> str:
            code = match[1]
            if code[0] == "X":
                data = bytes.fromhex(code[1:])
                return data.decode("latin-1" if len(data) == 1 else "utf-8", "replace")
            return plain.get(code, "\n" if code.startswith((".br", ".sp", ".ce")) else " " * code.startswith(".sk"))

        escape = re.escape(self.escape)
        return re.sub(
            rf"{escape}([FSRETHN]|X(?:[0-9A-Fa-f]{{2}})+|\.[a-z]{{2}} ?[+-]?\d{{0,3}}){escape}", meaning, text
        )
