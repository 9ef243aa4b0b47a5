"""Reading a user's small table of numbers."""

import re
from pathlib import Path

import numpy as np

from synth_core.errors import SynthError


def read_numbers(path: Path, columns: int, meaning: str, dtype: type = float) -> np.ndarray:
    """A text file as an array (rows, columns). `meaning` names the columns in errors.

    Spaces, tabs, commas or semicolons part the columns. Comments and titles above the first row are skipped.
    """
    rows: list[np.ndarray] = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        words = re.findall(r"""[^\s,;"']+""", line.partition("#")[0])
        if not words or (not rows and not re.match(r"[-+]?\.?\d", words[0])):
            continue
        try:
            rows.append(np.array(words, dtype).reshape(columns))
            if not np.isfinite(rows[-1]).all():
                raise ValueError
        except ValueError:
            raise SynthError(
                f"Line {number} of {path} is {line[:80]!r}. Each line must hold `{meaning}`, with decimal points."
            ) from None
    if not rows:
        raise SynthError(f"{path} holds no numbers. Each line must hold `{meaning}`, in UTF-8.")
    return np.array(rows)
