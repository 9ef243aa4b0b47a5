"""The `% key value` lines that begin Prophesee's `.raw` and `.dat` files."""

import re
from typing import IO

from synth_core.errors import SynthError

_LINE = re.compile(rb"%[ \t]*([ -~]{2}[^\x00-\x08\x0e-\x1f]*)?\r?\n")
_LONGEST_LINE_BYTES = 1 << 16
_MOST_LINES = 10_000
_LATEST_START_US = 10**17


def read_header(file: IO[bytes]) -> dict[str, str]:
    """The header's values by their keys, all in lower case. The file is left at the first byte after it.

    Options of the `format` line, as in `EVT3;height=720;width=1280`, become keys of their own.
    """
    header: dict[str, str] = {}
    for _ in range(_MOST_LINES):
        start = file.tell()
        line = _LINE.fullmatch(file.readline(_LONGEST_LINE_BYTES))
        if not line or not line[0].startswith(b"% "):  # Older files have no last line, and data may begin with %.
            file.seek(start)
            break
        key, _, value = (line[1] or b"").decode(errors="replace").strip().lower().partition(" ")
        if key == "end":
            break
        header[key] = value.strip()
    if "format" in header:
        header["format"], *format_options = header["format"].split(";")
        header |= {key: value for key, _, value in (option.partition("=") for option in format_options)}
    return header


def number(header: dict[str, str], key: str) -> int:
    """A key's whole number, or 0 if the header lacks it."""
    text = header.get(key, "0")
    if not (text.isascii() and text.isdecimal() and len(text) < 20 and int(text) < _LATEST_START_US):
        raise SynthError(f"its header has `{key} {text[:40]}`, where a number belongs")
    return int(text)


def stated_size(header: dict[str, str]) -> tuple[int, int]:
    """The sensor's width and height, or zeros."""
    if "geometry" in header:
        header = dict(zip(("width", "height"), header["geometry"].split("x"))) | header
    return number(header, "width"), number(header, "height")
