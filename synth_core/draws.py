"""Named random streams. A draw depends on its name and key alone, so changing one setting moves no other."""

import hashlib
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from synth_core.settings import Span, bounds

T = TypeVar("T")


def stable_hash(*key: object) -> int:
    """64 bits that are the same in every process and release."""
    text = "/".join(map(str, key)).encode(errors="surrogateescape")  # A file's name need not be UTF-8.
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little")


def stable_share(*key: object) -> float:
    """A uniform number in [0, 1) that depends on `key` alone."""
    return (stable_hash(*key) >> 11) / 2**53


class Draws:
    """The random choices of one aspect of one clip. `record` holds every named value that was drawn."""

    def __init__(self, *key: object) -> None:
        self._key = ("/".join(map(str, key)),) if key else ()  # Joined once, as `stable_hash` would each time.
        self.record: dict[str, Any] = {}

    def branch(self, *key: object) -> "Draws":
        """An independent stream, with a record of its own."""
        return Draws(*self._key, *key)

    def seed(self, name: str) -> int:
        """A 64-bit seed for this name."""
        return stable_hash(*self._key, name)

    def generator(self, name: str) -> np.random.Generator:
        """A fresh NumPy generator for this name, for many values. They are not recorded."""
        return np.random.default_rng(self.seed(name))

    def note(self, name: str, value: T) -> T:
        """Record a value under this name, and give it back."""
        self.record[name] = value
        return value

    def uniform(self, name: str, span: Span) -> float:
        """A number drawn evenly from a range, or the one number given."""
        low, high = bounds(span)
        return self.note(name, low + (high - low) * stable_share(*self._key, name))

    def log_uniform(self, name: str, span: Span) -> float:
        """Uniform in the logarithm, or plainly uniform for a range that starts at zero."""
        low, high = bounds(span)
        if low <= 0:
            return self.uniform(name, span)
        return self.note(name, low * (high / low) ** stable_share(*self._key, name))

    def count(self, name: str, span: Span) -> int:
        """An integer drawn evenly from a range that includes both its ends."""
        low, high = bounds(span)
        return self.note(name, int(self.uniform(name, (round(low), round(high) + 1))))

    def chance(self, name: str, probability: float) -> bool:
        """True with this probability."""
        return self.note(name, stable_share(*self._key, name) < probability)

    def choice(self, name: str, options: Sequence[T]) -> T:
        """One of the options, all equally likely."""
        return self.note(name, options[self.seed(name) % len(options)])
