"""From columns of numbers to events. Text, NumPy and HDF5 files all come this way, and get the same checks."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from synth_core.errors import SynthError
from synth_core.events import make_events
from synth_core.formats.events import columns, time_units
from synth_core.formats.events.options import ReadOptions
from synth_core.formats.events.stream import LARGEST_SIDE_PX, EventStream, Origin

Block = Sequence[np.ndarray]  # an array for each column

WIDTHS = (4, 5)  # of a plain array that may be a table of events
_SAMPLE_ROWS = 1 << 20  # The columns and the unit are judged on the first rows.
_MEANINGS = {
    "t": "a time",
    "x": f"a whole pixel from 0 to {LARGEST_SIDE_PX}",
    "y": f"a whole pixel from 0 to {LARGEST_SIDE_PX}",
    "p": "a polarity (1, 0, -1, True or False)",
    "signal": "a flag (1 or 0)",
}
_COMMON_SIZES = ((240, 180), (304, 240), (346, 260), (640, 480), (1280, 720), (1280, 800))


@dataclass(frozen=True)
class Table:
    """Columns that should hold events, with what their file says about them."""

    titles: Sequence[str]  # one for each column, empty if it has none
    blocks: Iterable[Block]
    origin: Origin
    is_ordered: bool = True  # Separate arrays have names, and no order.
    size: tuple[int, int] = (0, 0)
    time_unit: str | None = None  # as the file states it
    whole_time_unit: str | None = None  # as the file's layout has it, if its times are integers
    offset_us: int = 0
    notes: dict[str, str] = field(default_factory=dict)


def wanted_arrays(names: Sequence[str], options: ReadOptions) -> list[str]:
    """Those of some named arrays that hold events. Empty unless t, x, y and p are all there."""
    given = options.columns and columns.parse_columns(options.columns)
    if isinstance(given, dict):
        return list(given.values()) if set(given.values()) <= set(names) else []
    roles = columns.roles_of_titles(names)
    return [name for name, role in zip(names, roles) if role != columns.IGNORED] * columns.has_needed_roles(roles)


def tables_of_events(names: Sequence[str], array_count: int) -> list[str]:
    """Those of a file's tables that are meant as events: they are named so, or the file has little else."""
    named = [name for name in names if "event" in name.rpartition("/")[2].lower()]
    return named or (list(names) if array_count <= len(names) + 1 else [])


def split_rows(rows: np.ndarray) -> Block:
    """The columns of a structured array, or of a plain one of shape (N, columns)."""
    return [rows[name] for name in rows.dtype.names] if rows.dtype.names else list(rows.T)


def _first_rows(blocks: Iterator[Block]) -> Block | None:
    """As many whole blocks as make a sample, joined."""
    parts, count = [], 0
    while count < _SAMPLE_ROWS and (block := next(blocks, None)) is not None:
        if len(block[0]):
            parts.append(block)
            count += len(block[0])
    if len(parts) < 2:
        return parts[0] if parts else None
    return [np.concatenate(pieces) for pieces in zip(*parts)]


def _roles(table: Table, sample: Block | None, options: ReadOptions) -> list[str]:
    if options.columns is not None:
        return columns.given_roles(options.columns, table.titles, table.is_ordered)
    named = columns.roles_of_titles(table.titles)
    if columns.has_needed_roles(named) or sample is None:
        return named
    roles = columns.guess_roles(sample, named)
    height, width = (int(sample[roles.index(axis)].max()) + 1 for axis in "xy")
    if "x" not in named and (width, height) in _COMMON_SIZES and not (options.sensor_size() or all(table.size)):
        raise SynthError(
            f"read as {','.join(roles)}, its events span {height}x{width}, which is a common sensor on its side. "
            "Say with --columns which is x and which is y"
        )
    return roles


def _signed_polarities(values: np.ndarray) -> np.ndarray:
    """Polarities without 255, which is ON beside 0, and beside 1 is -1 stored in a byte."""
    if values.dtype.kind not in "iuf" or values.max(initial=0) != 255:
        return values
    return np.where(values == 255, -1 if (values == 1).any() else 1, values.astype(np.float64))


def _checked(block: Block, roles: Sequence[str], rows_before: int) -> dict[str, np.ndarray]:
    """The columns by their roles. Raises at the first value that does not suit its role."""
    found = {role: values for role, values in zip(roles, block) if role != columns.IGNORED}
    found["p"] = _signed_polarities(found["p"])
    for role, values in found.items():
        if not columns.fits(role, values):
            row = columns.first_misfit(role, values)
            raise SynthError(
                f"event {rows_before + row + 1} has {str(values[row])[:40]!r} as {role}, which is not "
                f"{_MEANINGS[role]}. Mend that value, or if the columns are not {','.join(roles)}, give --columns"
            )
    return found


def _time_unit(table: Table, title: str, first: dict[str, np.ndarray], options: ReadOptions) -> tuple[str, str]:
    """The unit, and how we know it."""
    times = first["t"]
    time_units.refuse_absurd_times(times, "ns")  # No unit helps with those, and judging them would overflow.
    time_units.refuse_rounded_times(times)
    time_units.refuse_grouped_digits(times)
    of_layout = table.whole_time_unit if times.dtype.kind in "iu" else None
    statements = {
        "as given": options.time_unit,
        "as the file says": columns.unit_of_title(title) or table.time_unit,
        "as this layout has them": of_layout,
    }
    source, unit = next(
        ((source, unit) for source, unit in statements.items() if unit), ("judging by their values", "")
    )
    if unit:
        warning = time_units.doubt_about(times, unit)
    else:
        unit, warning = time_units.guess_unit(first)
    if warning:
        table.origin.warnings.append(warning)
    return unit, source


def _size(table: Table, first: dict[str, np.ndarray]) -> tuple[int, int]:
    """The stated size. Some files, as E-MLB's, give the height first, which shows if only that fits the events."""
    width, height = table.size
    is_swapped = (height, width) in _COMMON_SIZES and width <= first["x"].max() < height and first["y"].max() < width
    return (height, width) if is_swapped else (width, height)


def as_stream(table: Table, options: ReadOptions) -> EventStream:
    """Settle a table's columns and unit from its first rows, and give its events."""
    later_blocks = iter(table.blocks)
    sample = _first_rows(later_blocks)
    roles = _roles(table, sample, options)
    if sample is None:
        nothing = make_events(dict.fromkeys([*columns.NEEDED_ROLES, *roles], np.empty(0)))
        return EventStream(*table.size, [nothing], notes=table.notes, origin=table.origin)
    first = _checked(sample, roles, 0)
    unit, source = _time_unit(table, table.titles[roles.index("t")], first, options)
    if first["p"].dtype.kind in "if" and all((first["p"] == value).any() for value in (-1, 0, 1)):
        table.origin.warnings.append("has polarities of -1, 0 and 1. Those of 0 are read as OFF.")

    def blocks(rest: Iterator[Block]) -> Iterator[np.ndarray]:
        count = 0
        for block in rest:
            found = _checked(block, roles, count)
            t_us = time_units.to_microseconds(found["t"], unit)
            flags = {role: found[role] > 0 for role in ("p", "signal") if role in found}
            count += len(t_us)
            yield make_events(found | flags | {"t": t_us + table.offset_us if table.offset_us else t_us})

    for place, (title, role) in enumerate(zip(table.titles, roles)):
        if role == columns.IGNORED:
            table.origin.left_out.append(f"column {title or place + 1}")
    origin = replace(
        table.origin,
        format_name=f"{table.origin.format_name}, columns {','.join(roles)}"
        if table.is_ordered
        else table.origin.format_name,
        times=f"{time_units.UNIT_NAMES[unit]}, {source}",
    )
    all_blocks = blocks(itertools.chain([sample], later_blocks))
    return EventStream(*_size(table, first), all_blocks, notes=table.notes, origin=origin)
