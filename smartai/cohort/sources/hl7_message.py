"""The syntax of an HL7 v2 message: its encoding, segments, fields and escapes."""

import re

from smartai.cohort.delimited import decoded
from smartai.errors import InputError

# A segment's name and then its fields, so that `segment[5]` is the standard's field 5.
Segment = list[str]

# The place before `MSH` and its delimiters: at the start, or after a line break, MLLP's framing or a byte order mark.
MESSAGE_START = re.compile(rb"(?<![^\r\n\x0b\x1c\xbf])(?=MSH[^\w\s][^\w\s]{3})")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_CHARSETS = {"UNICODE UTF-8": "utf-8", "UTF-8": "utf-8", "8859/1": "cp1252", "8859/15": "iso8859-15"}
_CHARSET_FIELD = 18
# Between two escape characters: a delimiter or highlighting, bytes in hexadecimal, or a formatting command.
_ESCAPE_CODE = r"[FSRETHN]|X(?:[0-9A-Fa-f]{2})+|\.[a-z]{2} ?[+-]?\d{0,3}"
# HL7's way to say that a field has been emptied.
_NULL = '""'


class Message:
    """Fields are numbered as the standard numbers them. `place` says where the message is, for errors."""

    def __init__(self, data: bytes, place: str, encoding: str | None = None) -> None:
        data = data.removeprefix(_BYTE_ORDER_MARK).strip(b"\x0b\x1c\r\n ")
        delimiters = data[3:8]  # nearly always |^~\&
        if not MESSAGE_START.match(data) or len(set(delimiters)) < 5 or not delimiters.isascii():
            raise InputError(f"{place}: does not start with an MSH segment. Send HL7 version 2.")
        self.place = place
        self.separator, self.component, self.repeat, self.escape, self.subcomponent = map(chr, delimiters)
        self.segments = self._split_segments(decoded(data, place, encoding or self._declared_encoding(data)))
        self.kind = self.get("MSH", 9)
        self.event = self.get("MSH", 9, 2) or self.get("EVN", 1)

    def _header_fields(self, text: str) -> Segment:
        """The standard counts the separator itself as MSH-1."""
        fields = text.split(self.separator)
        fields.insert(1, self.separator)
        return fields

    def _declared_encoding(self, data: bytes) -> str | None:
        first_line = re.split(rb"[\r\n]", data, maxsplit=1)[0]
        header = self._header_fields(first_line.decode("latin-1"))
        return _CHARSETS.get(raw_field(header, _CHARSET_FIELD).upper())

    def _split_segments(self, text: str) -> list[Segment]:
        segment_start = re.compile(r"[A-Z][A-Z0-9]{2}" + re.escape(self.separator))
        lines_by_segment: list[list[str]] = []
        for line in re.split(r"\r\n?|\n", text):
            # A sender may leave a line break inside a field, and what follows it is no new segment.
            if segment_start.match(line) or not lines_by_segment:
                lines_by_segment.append([line])
            elif line:
                lines_by_segment[-1].append(line)
        header, *others = ["\n".join(lines) for lines in lines_by_segment]
        return [self._header_fields(header), *(segment.split(self.separator) for segment in others)]

    def all(self, name: str) -> list[Segment]:
        return [segment for segment in self.segments if segment[0] == name]

    def part(self, segment: Segment, number: int, component: int = 1) -> str:
        """A component of a field's first repeat, or a blank if there is none."""
        if number >= len(segment):
            return ""
        components = segment[number].split(self.repeat)[0].split(self.component)
        if component > len(components):
            return ""
        value = self.unescaped(components[component - 1]).strip()
        return "" if value == _NULL else value

    def get(self, name: str, number: int, component: int = 1) -> str:
        """The same, of the first segment that has this name."""
        segments = self.all(name)
        return self.part(segments[0], number, component) if segments else ""

    def unescaped(self, text: str) -> str:
        escape = re.escape(self.escape)
        return re.sub(f"{escape}({_ESCAPE_CODE}){escape}", self._meaning_of_escape, text)

    def _meaning_of_escape(self, match: re.Match[str]) -> str:
        code = match[1]
        if code.startswith("X"):
            data = bytes.fromhex(code[1:])
            return data.decode("latin-1" if len(data) == 1 else "utf-8", "replace")
        if code.startswith((".br", ".sp", ".ce")):
            return "\n"
        if code.startswith(".sk"):
            return " "
        delimiters = {
            "F": self.separator,
            "S": self.component,
            "R": self.repeat,
            "E": self.escape,
            "T": self.subcomponent,
        }
        # Highlighting and other formatting leave nothing in plain text.
        return delimiters.get(code, "")


def raw_field(segment: Segment, number: int) -> str:
    """A whole field as it was sent, or a blank if the segment ends before it."""
    return segment[number] if number < len(segment) else ""
