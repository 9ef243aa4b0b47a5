"""Shuffling windows among a few clips at a time, so that each clip is decoded once and batches still mix clips."""

from collections.abc import Iterator

import numpy as np
from torch.utils.data import Sampler

from synth_core.draws import Draws
from synth_core.errors import SynthError

CLIPS_AT_ONCE = 16


def check_clips_at_once(clips_at_once: int) -> None:
    """Raise unless it is a number of clips."""
    if not isinstance(clips_at_once, int) or clips_at_once < 1:
        raise SynthError(f"clips_at_once must be a whole number of 1 or more, and is {clips_at_once!r}.")


class GroupSampler(Sampler[int]):
    """Shuffles the clips, takes them in groups, and shuffles each group's windows. Each pass has another order."""

    def __init__(self, first_windows: np.ndarray, clips_at_once: int, seed: int) -> None:
        """`first_windows` holds the index of each clip's first window, and then the number of windows."""
        self._first_windows, self._clips_at_once, self._seed = first_windows, clips_at_once, seed
        self._epoch = 0

    def __len__(self) -> int:
        return int(self._first_windows[-1])

    def __iter__(self) -> Iterator[int]:
        rng = Draws(self._seed, self._epoch).generator("order")
        self._epoch += 1
        clips = rng.permutation(len(self._first_windows) - 1)
        for start in range(0, len(clips), self._clips_at_once):
            group = clips[start : start + self._clips_at_once]
            windows = [np.arange(self._first_windows[clip], self._first_windows[clip + 1]) for clip in group]
            yield from rng.permutation(np.concatenate(windows)).tolist()

    def set_epoch(self, epoch: int) -> None:
        """Give the next pass the order of this epoch."""
        self._epoch = epoch
