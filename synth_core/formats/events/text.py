"""Reading events from text, with one on each line."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from synth_core.errors import SynthError
from synth_core.formats.events.options import ReadOptions
from synth_core.formats.events.stream import EventStream, Origin
from synth_core.formats.events.table import Block, Table, as_stream
from synth_core.formats.events.text_header import LONGEST_LINE, Header, read_header, split_line

_CHARACTERS_AT_ONCE = 1 << 22
_COMMENT = re.compile(r"(#(?![A-Z]+[!/?])|^%).*", re.MULTILINE)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.ASCII)
_POLARITY_WORDS = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0}


def _value(word: str, decimal_mark: str) -> float | str:
    """A word as a number, or as it is if it is none."""
    plain = word.strip().strip("'").lower().replace(decimal_mark, ".")
    return float(plain) if _NUMBER.fullmatch(plain) else _POLARITY_WORDS.get(plain, word)


def _as_array(column: Any, decimal_mark: str) -> np.ndarray:
    """An Arrow column as numbers. Where it has words that are no numbers, it is an array of objects that keeps them."""
    import pyarrow as pa

    if column.type in (pa.int64(), pa.float64(), pa.bool_()):
        return column.to_numpy()
    distinct = column.cast(pa.string()).combine_chunks().dictionary_encode()
    values = [_value(word, decimal_mark) for word in distinct.dictionary.to_pylist()]
    has_words = any(isinstance(value, str) for value in values)
    return np.array(values, object if has_words else float)[distinct.indices.to_numpy()]


def _parse(text: str, header: Header) -> Block | None:
    """The columns of tidy lines. None if a line has another number of fields."""
    import pyarrow as pa  # Only here, as it adds to the start-up of everything that touches an event file.
    from pyarrow import csv

    decimal_mark = "," if header.delimiter != "," and "," in text else "."
    copy = pa.BufferOutputStream()  # Arrow's threads may let go of it late, so it must not be Python's memory.
    copy.write(text.encode())
    try:
        table = csv.read_csv(
            copy.getvalue(),
            csv.ReadOptions(column_names=list(map(str, range(len(header.titles)))), block_size=1 << 19),
            csv.ParseOptions(delimiter=header.delimiter),
            csv.ConvertOptions(null_values=[], decimal_point=decimal_mark),
        )
    except pa.ArrowInvalid:
        return None
    return [_as_array(column, decimal_mark) for column in table.columns]


def _tidy_lines(text: str, delimiter: str) -> list[str]:
    """Each line without comments, padding, and delimiters at its end. One with no values is empty."""
    lines = _COMMENT.sub("", text).split("\n")
    if delimiter == " ":
        return [" ".join(line.split()) for line in lines]
    return [line.rstrip(f"{delimiter} \t") for line in lines]


def _columns(text: str, header: Header, lines_before: int) -> Block | None:
    """The columns of some lines, or None if they hold no events."""
    block = None if "#" in text else _parse(text, header)
    if block is not None and all(column.dtype != object for column in block):
        return block
    lines = _tidy_lines(text, header.delimiter)
    if not any(lines):
        return None
    if block := _parse("\n".join(lines), header) or block:
        return block
    for number, line in enumerate(lines, lines_before + 1):
        if len(line) > LONGEST_LINE or (line and len(split_line(line, header.delimiter)) != len(header.titles)):
            raise SynthError(
                f"line {number} is `{line[:80]}`, and not {len(header.titles)} values like the first event"
            )
    raise SynthError(f"a line after line {lines_before} has a quotation mark that is not closed")


def read(path: Path, options: ReadOptions) -> EventStream:
    """Open a text file of events as a stream."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header = read_header(file)

    def blocks() -> Iterator[Block]:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for _ in range(header.line_count):
                file.readline()
            line_count = header.line_count
            while text := file.read(_CHARACTERS_AT_ONCE) + file.readline(LONGEST_LINE):
                if block := _columns(text, header, line_count):
                    yield block
                line_count += text.count("\n")

    table = Table(header.titles, blocks(), Origin("text"), size=header.size, time_unit=header.time_unit)
    return as_stream(table, options)
