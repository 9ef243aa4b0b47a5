"""The words of a long text that is mostly numbers, without making a Python string of each."""

import numpy as np

from synth_core.errors import SynthError
from synth_motions.kernels.text import scan_words


class Words:
    """What `text.split()` would give, for ASCII's white space."""

    def __init__(self, text: str) -> None:
        self._bytes = text.encode() + b" "
        self._characters = np.frombuffer(self._bytes, np.uint8)
        most_words = len(self._bytes) // 2
        spans, numbers = np.empty((most_words, 2), np.int64), np.empty(most_words)
        count = scan_words(self._characters, spans, numbers)
        self._spans, self._numbers = spans[:count], numbers[:count]

    def __len__(self) -> int:
        return len(self._spans)

    def __getitem__(self, index: int) -> str:
        start, end = self._spans[index].tolist()
        return self._bytes[start:end].decode()

    def equal(self, which: slice, word: str) -> np.ndarray:
        """Whether each of these words is `word`."""
        starts, ends = self._spans[which].T
        wanted = np.frombuffer(word.encode(), np.uint8)
        found = self._characters.take(np.arange(len(wanted))[:, None] + starts, mode="clip")
        return (ends - starts == len(wanted)) & (found == wanted[:, None]).all(0)

    def numbers(self, frame_length: int, which: slice = slice(None)) -> np.ndarray:
        """These words as `float` reads them. Raises for one that is no number, and names its frame of so many words."""
        numbers, indices = self._numbers[which].copy(), range(len(self))[which]
        unusual = np.flatnonzero(np.isnan(numbers))  # such as 1e-15
        for place, (start, end) in zip(unusual.tolist(), self._spans[which][unusual].tolist()):
            word = self._bytes[start:end].decode()
            try:
                numbers[place] = float(word)
            except ValueError:
                frame = indices[place] // frame_length + 1
                raise SynthError(f"frame {frame} has {word[:40]!r} where a number belongs") from None
        return numbers
