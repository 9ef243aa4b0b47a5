"""Which column of a table holds what: as the user says, as the titles say, or as the values show.

A column's role is t, x, y, p, signal, or `IGNORED`.
"""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from synth_core.errors import SynthError
from synth_core.formats.events.stream import LARGEST_SIDE_PX
from synth_core.formats.events.time_units import UNIT_OF_WORD, is_whole

IGNORED = "-"
NEEDED_ROLES = ("t", "x", "y", "p")
HOW_TO_ORDER = "Give their order, as in --columns x,y,t,p, with - for a column to leave out"
HOW_TO_NAME = "Name them, as in --columns t=NAME,x=NAME,y=NAME,p=NAME"

_WORDS_OF_ROLE = {
    "t": ("t", "ts", "time", "times", "timestamp", "timestamps", "stamp", "stamps"),
    "x": ("x", "xs", "col", "cols", "column", "xaddr", "xpos", "xcoord"),
    "y": ("y", "ys", "row", "rows", "yaddr", "ypos", "ycoord"),
    "p": ("p", "ps", "pol", "pols", "polarity", "polarities", "on"),
    "signal": ("signal",),
}
_ROLE_OF_WORD = {word: role for role, words in _WORDS_OF_ROLE.items() for word in words}
_ORDERS = [
    order.split()
    for order in (
        "t x y p",  # the Event Camera Dataset, v2e and ours
        "x y t p",  # MVSEC and tonic
        "x y p t",  # Metavision
        "t p x y",
        "p t x y",
        "p x y t",
        "t x y p signal",
        "y x brightness p t",  # CeleX
        "y x t readout_time p",  # CeleX, as in MMHPSD
        "index t x y p",
        "index x y t p",
        "index x y p t",
    )
]
_MOST_DISORDER = 0.25  # Of a time column's steps, at most this share go back. Of a coordinate's, about half do.
_MOST_UNKNOWN_COLUMNS = 8


def parse_columns(text: str) -> list[str] | dict[str, str]:
    """The roles in `x,y,-,t,p`, or the name for each role in `t=stamp,x=u,y=v,p=sign`."""
    parts = [part.strip() for part in text.split(",")] if isinstance(text, str) else []
    if len(parts) == 1:
        parts = parts[0].split() if " " in parts[0] else list(parts[0])  # as "x y t p" or "xytp"
    pairs = [part.partition("=") for part in parts]
    roles = [IGNORED if role in ("", "_") else role.strip().lower() for role, _, _ in pairs]
    used = sorted(role for role in roles if role not in (IGNORED, "signal"))
    are_named = {bool(name) for _, _, name in pairs}
    if used != sorted(NEEDED_ROLES) or roles.count("signal") > 1 or len(are_named) > 1:
        raise SynthError(
            "--columns takes t, x, y and p in the file's order, with - for a column to leave out, as in y,x,-,p,t, "
            f"or their names in the file, as in t=stamp,x=u,y=v,p=sign. It got {text!r}."
        )
    return {role: name.strip() for role, (_, _, name) in zip(roles, pairs)} if True in are_named else roles


def _words(title: str) -> list[str]:
    """The words of `timeStamp (us)`, `t_ns` and the like."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|[XY]\b)", " ", title).lower())


def unit_of_title(title: str) -> str | None:
    """The unit of time that a title names."""
    return next((UNIT_OF_WORD[word] for word in _words(title) if word in UNIT_OF_WORD), None)


def roles_of_titles(titles: Sequence[str]) -> list[str]:
    """The role that each title names. Of two for one role, as `t` and `t_us`, the plainer one has it."""
    claims = []
    for place, title in enumerate(titles):
        words = _words(title)
        if role := next((_ROLE_OF_WORD[word] for word in words if word in _ROLE_OF_WORD), None):
            other_words = [word for word in words if _ROLE_OF_WORD.get(word) != role]
            wordiness = (sum(word not in UNIT_OF_WORD for word in other_words), len(other_words))
            claims.append((wordiness, role, place))
    roles = [IGNORED] * len(titles)
    claim_counts = Counter((wordiness, role) for wordiness, role, _ in claims)
    for wordiness, role, place in sorted(claims):
        if role not in roles and claim_counts[wordiness, role] == 1:  # `ts.secs` and `ts.nsecs` are each half a time.
            roles[place] = role
    return roles


def has_needed_roles(roles: Sequence[str]) -> bool:
    """Whether there is a column for each of t, x, y and p."""
    return set(NEEDED_ROLES) <= set(roles)


def given_roles(columns: str, titles: Sequence[str], is_ordered: bool) -> list[str]:
    """The roles that `--columns` gives to the columns with these titles."""
    wanted = parse_columns(columns)
    if isinstance(wanted, dict):
        if missing := [name for name in wanted.values() if name not in titles]:
            found = f"has {', '.join(titles)}" if any(titles) else f"has no titles. {HOW_TO_ORDER}"
            raise SynthError(f"--columns names {', '.join(missing)}, and it {found}")
        role_of_title = {name: role for role, name in wanted.items()}
        if len(role_of_title) < len(wanted):
            raise SynthError("--columns names one column twice")
        return [role_of_title.get(title, IGNORED) for title in titles]
    if not is_ordered:
        raise SynthError(f"its arrays {', '.join(titles)} have no order. {HOW_TO_NAME}")
    if len(wanted) != len(titles):
        raise SynthError(f"it has {len(titles)} columns, and --columns gives {len(wanted)}. Write - for one to skip")
    return wanted


def fits(role: str, values: np.ndarray) -> bool:
    """Whether a column may have this role, by the kind of its values."""
    if values.dtype.kind not in "iubf" or (values.dtype.kind == "f" and not np.isfinite(values).all()):
        return role == IGNORED
    if role in ("x", "y"):
        return values.min(initial=0) >= 0 and float(values.max(initial=0)) <= LARGEST_SIDE_PX and is_whole(values)
    if role in ("p", "signal"):
        return float(values.min(initial=0)) >= -1 and values.max(initial=0) <= 1 and is_whole(values)
    if role == "index":
        return bool((np.diff(values.astype(np.float64)) == 1).all())
    if role == "readout_time":
        return _disorder(values) < _MOST_DISORDER
    return role != "t" or values.dtype.kind != "b"


def _disorder(values: np.ndarray) -> float:
    """How far a column is from sorted: the share of its changes that go down."""
    steps = np.diff(values.astype(np.float64))
    return int(np.count_nonzero(steps < 0)) / max(int(np.count_nonzero(steps)), 1)


def _candidate_orders(named: Sequence[str]) -> list[list[str]]:
    """The orders that agree with the roles that titles have settled."""
    unknown = [place for place, role in enumerate(named) if role == IGNORED]
    missing = [role for role in NEEDED_ROLES if role not in named]
    if len(missing) > 1 and {"x", "y"} & set(missing):
        orders = [order for order in _ORDERS if len(order) == len(named)]
        return [order for order in orders if all(known in (IGNORED, role) for known, role in zip(named, order))]
    orders = []
    for places in itertools.permutations(unknown[:_MOST_UNKNOWN_COLUMNS], len(missing)):
        filled = dict(zip(places, missing))
        orders.append([filled.get(place, role) for place, role in enumerate(named)])
    return orders


def guess_roles(sample: Sequence[np.ndarray], named: Sequence[str]) -> list[str]:
    """The roles of the columns that begin with `sample`, where titles settle only those in `named`."""
    candidates = _candidate_orders(named)
    verdicts = {pair: False for order in candidates for pair in enumerate(order)}
    verdicts = {(place, role): fits(role, sample[place]) for place, role in verdicts}
    fitting = [order for order in candidates if all(verdicts[pair] for pair in enumerate(order))]

    def disorder_of_times(order: list[str]) -> float:
        return _disorder(sample[order.index("t")])

    best = min(fitting, key=disorder_of_times, default=None)
    if best is not None:
        is_unmistakable = not fits("x", sample[best.index("t")]) and len(fitting) == 1
        has_rival = any(role != IGNORED for role in named) and len(fitting) > 1 and "t" in named
        if not has_rival and (is_unmistakable or disorder_of_times(best) < _MOST_DISORDER):
            return [role if role in _WORDS_OF_ROLE else IGNORED for role in best]
    first_row = " ".join(str(column[0])[:24] for column in sample[:_MOST_UNKNOWN_COLUMNS])
    raise SynthError(
        f"its {len(sample)} columns, which begin `{first_row}`, are not clearly times in order, whole pixels x and y, "
        f"and a polarity of 1, 0 or -1{_first_stray(sample, candidates)}. {HOW_TO_ORDER}"
    )


def _first_stray(sample: Sequence[np.ndarray], orders: Sequence[Sequence[str]]) -> str:
    """A remark on the first value that does not suit the order that holds longest, or else on one that is no number."""
    pairs = {(place, role) for order in orders for place, role in enumerate(order) if role in NEEDED_ROLES}
    misfit_rows = {
        (place, role): first_misfit(role, sample[place]) for place, role in pairs if not fits(role, sample[place])
    }
    strays_of_orders = [
        [(misfit_rows[pair], *pair) for pair in enumerate(order) if pair in misfit_rows] for order in orders
    ]
    row, place, role = max((min(strays) for strays in strays_of_orders if strays), default=(0, 0, ""))
    if row > 0 and all(strays_of_orders):
        return f" (event {row + 1} has {str(sample[place][row])[:40]!r} as {role})"
    for column in sample:
        if not fits("t", column) and column.dtype.kind != "b":
            row = first_misfit("t", column)
            return f" (event {row + 1} has {str(column[row])[:40]!r})"
    return ""


def first_misfit(role: str, values: np.ndarray) -> int:
    """The place of the first value that `fits` objects to."""
    if values.dtype.kind == "O":  # Text has numbers and words mixed.
        values = np.array([np.nan if isinstance(value, str) else value for value in values], float)
    first, end = 0, len(values)
    while end - first > 1:
        middle = (first + end) // 2
        first, end = (middle, end) if fits(role, values[first:middle]) else (first, middle)
    return first
