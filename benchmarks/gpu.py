"""Standard clips a second on a GPU, in a stream and to disk. Run it with `--device cuda`."""

import contextlib
import itertools
from collections import deque
from pathlib import Path

import synth
from benchmarks.measure import Keys, generate, report, seconds, unused

WARMING_CLIPS, TIMED_CLIPS = 256, 1024  # whole batches, and many more than are made ahead


def stream_clip_s(keys: Keys, warming: int, timed: int, sort_events: bool = True) -> float:
    """The seconds that a clip takes in a stream, once some have been made."""

    def take(count: int) -> None:
        (last,) = deque(itertools.islice(clips, count), maxlen=1)
        last.numpy()  # The copy waits for a GPU to finish.

    with contextlib.closing(iter(synth.stream(keys, sort_events=sort_events))) as clips:
        take(warming)
        return seconds(take, timed) / timed


def stored_clip_s(keys: Keys, warming: int, timed: int, folder: Path) -> float:
    """The seconds that a clip adds to `synth generate`."""
    start_up_s, all_s = (seconds(generate, keys | {"n": n}, unused(folder)) for n in (warming, warming + timed))
    return (all_s - start_up_s) / timed


def run(keys: Keys, folder: Path) -> None:
    keys, counts = keys | {"preset": "standard"}, (WARMING_CLIPS, TIMED_CLIPS)
    report("standard clips a second", "")
    report("synth.stream", f"{1 / stream_clip_s(keys, *counts):.1f}")
    report("synth.stream, with sort_events=False", f"{1 / stream_clip_s(keys, *counts, sort_events=False):.1f}")
    report("synth generate, to disk", f"{1 / stored_clip_s(keys, *counts, folder):.1f}")
