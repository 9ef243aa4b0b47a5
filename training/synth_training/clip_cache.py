"""Keeping clips in memory. On a CPU, decoding a clip's file can take as long as learning from it."""

from collections.abc import Callable
from dataclasses import replace

from synth_core.clip import Clip
from synth_training.data import Clips

_MOST_INTERVALS = 64  # Of a longer clip, an example uses too little for the whole to be worth reading.


class _ClipCache:
    """The first clips that are read, until there is no more room. In shuffled epochs, no other choice is better."""

    def __init__(self, source: Clips, most_bytes: int) -> None:
        self._source, self._free_bytes = source, most_bytes
        self._clips: dict[int, Clip] = {}

    def _kept(self, number: int, clip: Clip) -> Clip:
        self._free_bytes -= sum(getattr(field, "nbytes", 0) for field in vars(clip).values())
        if self._free_bytes >= 0:
            self._clips[number] = clip
        return clip

    def read(self, number: int) -> Clip:
        return self._clips[number] if number in self._clips else self._kept(number, self._source.read(number))

    def read_part(self, number: int, pick: Callable[[int], slice]) -> Clip:
        """The whole clip if that is kept or can be. An example then picks the same part of it."""
        assert self._source.read_part is not None
        if number in self._clips:
            return self._clips[number]
        is_whole = False

        def pick_all_if_short(intervals: int) -> slice:
            nonlocal is_whole
            is_whole = self._free_bytes > 0 and intervals <= _MOST_INTERVALS
            return slice(0, intervals) if is_whole else pick(intervals)

        clip = self._source.read_part(number, pick_all_if_short)
        return self._kept(number, clip) if is_whole else clip


def cached(clips: Clips, most_bytes: int) -> Clips:
    """The same clips, of which as many as fit are read only once. A stream never repeats one, and is left as it is."""
    if clips.numbers is None:
        return clips
    cache = _ClipCache(clips, most_bytes)
    return replace(clips, read=cache.read, read_part=clips.read_part and cache.read_part)
