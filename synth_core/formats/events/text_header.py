"""What stands above the first event of a text file: comments, titles, and perhaps the sensor's size and a unit."""

import csv
import re
from dataclasses import dataclass, field
from typing import IO

from synth_core.errors import SynthError
from synth_core.formats.events import columns
from synth_core.formats.events.time_units import UNIT_OF_WORD

LONGEST_LINE = 1 << 12
_MOST_LINES = 10_000
_COMMENT = re.compile(r'[\s"]*(#(?![A-Z]+[!/?])|%|//)')  # A spreadsheet's #DIV/0! is no comment.
_VALUE = re.compile(r"[-+]?\.?\d|(true|false)$", re.IGNORECASE)
_BRACKETS = re.compile(r"\s*[(\[][^()\[\]]*[)\]]")
_SIZE = re.compile(r"\b(?:geometry|resolution|size)\W+(\d{1,5})\s*[x,; ]\s*(\d{1,5})\b")
_UNIT = re.compile(r"\b(?:(?:timestamps?|times?|t) (?:are |is )?in |(?:time|timestamp|t)?[_ ]?units?\s*[:=]\s*)(\w+)")


@dataclass
class Header:
    """How to read the events of a text file."""

    line_count: int = 0
    delimiter: str = " "
    titles: list[str] = field(default_factory=list)  # one for each column, empty if it has none
    size: tuple[int, int] = (0, 0)
    time_unit: str | None = None


def split_line(line: str, delimiter: str) -> list[str]:
    """A line's fields, without quotes and padding."""
    if delimiter == " ":
        line = " ".join(line.split())
    return [
        text.strip().strip("'") for text in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    ]


def _delimiter(line: str) -> str:
    """Where there are semicolons or tabs, a comma is a decimal mark."""
    if re.search(r",\s", line) and ";" not in line:
        return ","
    is_spaced = len(line.split()) >= len(columns.NEEDED_ROLES)
    return next((mark for mark in ";\t|" if line.count(mark) > 2), " " if is_spaced and line.count(",") < 3 else ",")


def _words(line: str) -> list[str]:
    return re.findall(r"""[^\s,;|"']+""", line)


def _is_event(line: str) -> bool:
    """Whether a line is meant as an event, even if its time is damaged."""
    are_values = [bool(_VALUE.match(word)) for word in _words(line)]
    return len(are_values) > 2 and (all(are_values[:2]) or all(are_values[-3:])) and not _COMMENT.match(line)


def _titles(line: str, count: int | None) -> list[str] | None:
    """The line as `count` titles, if it can be. A comment counts only if it names t, x, y and p."""
    comment = _COMMENT.match(line)
    text = line[comment.end() :] if comment else line
    text = _BRACKETS.sub(lambda match: re.sub(r"[\s,;]", "\N{NO-BREAK SPACE}", match[0]), text)  # `time (s)` is one.
    delimiter = next((mark for mark in ";\t|," if text.count(mark) > 2), None)
    titles = split_line(text, delimiter) if delimiter else re.findall(r"""[^ \t"']+""", text)
    titles = [title.replace("\N{NO-BREAK SPACE}", " ") for title in titles]
    while count and len(titles) > count and not titles[-1]:
        titles.pop()
    roles = columns.roles_of_titles(titles)
    if not columns.has_needed_roles(roles):
        return titles if len(titles) == count and not comment else None
    if comment and len(titles) != count:  # as in "# Format is t x y p"
        titles = [title for title, role in zip(titles, roles) if role != columns.IGNORED]
    if count in (None, len(titles)):
        return titles
    if not comment:
        raise SynthError(f"its header `{line[:80]}` has {len(titles)} titles, and its first event {count} values")
    return None


def _stated_size(line: str) -> tuple[int, int] | None:
    words = _words(line.lstrip("#% "))
    if len(words) == 2 and all(word.isdecimal() and len(word) < 6 for word in words):  # as E2VID's files begin
        return int(words[0]), int(words[1])
    stated = _SIZE.search(line.lower())
    return (int(stated[1]), int(stated[2])) if stated else None


def _read_lines(file: IO[str]) -> tuple[list[str], str]:
    """The lines above the first event, and that event's, which is empty if there is none."""
    lines: list[str] = []
    while line := file.readline(LONGEST_LINE):
        if "\0" in line:
            raise SynthError("it is not UTF-8 text. If it is UTF-16, save it again as UTF-8")
        if len(line) == LONGEST_LINE:
            raise SynthError(f"line {len(lines) + 1} has over {LONGEST_LINE:,} characters, and so is no single event")
        if len(lines) == _MOST_LINES:
            raise SynthError(f"it has no event by line {len(lines) + 1}, which begins `{line[:40].strip()}`")
        if _is_event(line):
            return lines, line.partition("#")[0].strip() or line.strip()
        lines.append(line.strip("\r\n "))
    return lines, ""


def _column_count(first_event: str, lines_above: list[str], delimiter: str) -> int:
    """Empty fields at the end of the first event count only if they have titles."""
    count = len(split_line(first_event, delimiter))
    has_titles = any(len(split_line(line.rstrip(delimiter), delimiter)) == count for line in lines_above[-1:])
    return count if has_titles else len(split_line(first_event.rstrip(delimiter), delimiter))


def read_header(file: IO[str]) -> Header:
    """Read a text file up to its first event."""
    lines, first_event = _read_lines(file)
    header = Header(len(lines), _delimiter(first_event))
    count = _column_count(first_event, lines, header.delimiter) or None
    header.titles = [""] * (count or 0)
    for line in lines:
        header.size = _stated_size(line) or header.size
        titles = _titles(line, count)
        is_named = columns.has_needed_roles(columns.roles_of_titles(header.titles))
        if titles and any(titles) and (not is_named or columns.has_needed_roles(columns.roles_of_titles(titles))):
            header.titles = titles

    text = "\n".join(lines).lower()
    width, height = (re.search(rf"(?<![a-z]){side}[^\w\n]+(\d{{1,5}})\b", text) for side in ("width", "height"))
    if width and height:
        header.size = int(width[1]), int(height[1])
    header.time_unit = next((UNIT_OF_WORD[word] for word in _UNIT.findall(text) if word in UNIT_OF_WORD), None)
    if text.startswith("%geometry:"):  # Metavision
        header.time_unit = header.time_unit or "us"
    if not header.titles:
        raise SynthError("it has no line of numbers such as `t x y p`, and no titles for them")
    return header
