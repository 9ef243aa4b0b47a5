"""Progress bars, where someone is watching."""

import sys
from collections.abc import Iterable

from tqdm import tqdm


def is_watched() -> bool:
    """Whether output goes to a terminal or a notebook, and not to a log."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules


def progress_bar(items: Iterable | None = None, *, total: int | None, unit: str = "clip") -> tqdm:
    """A bar over `items`, or one to `update` by hand."""
    return tqdm(items, total=total, unit=unit, disable=not is_watched(), smoothing=0.05)
