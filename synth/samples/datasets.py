"""Windows as torch datasets: by index over stored clips, and without end over a stream."""

import itertools
import json
import operator
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset

from synth.dataset.torch_data import ClipDataset
from synth.samples.clip_windows import (
    WINDOW_FIELDS,
    ClipWindows,
    Recipe,
    Sample,
    filtered_events,
    window_fields_on_host,
)
from synth.samples.shuffling import CLIPS_AT_ONCE, GroupSampler, check_clips_at_once
from synth.samples.spans import count_windows, needs_events
from synth.streams import ClipStream, rank_and_count
from synth_core.clip import Clip
from synth_core.draws import Draws, stable_hash
from synth_core.errors import SynthError
from synth_core.formats.clip_files import read_clip
from synth_core.progress import progress_bar

_NO_WINDOW = "No clip is long enough for one window. Lower duration_us, step_us or count, or make longer clips."
_MOST_CLIPS_WITHOUT_A_WINDOW = 50  # in a row, after which a stream gives up


class WindowDataset(Dataset[Sample]):
    """The windows of some clips, clip after clip. Each read of a window is augmented afresh."""

    def __init__(self, clips: Dataset[Clip] | Sequence[Clip], recipe: Recipe) -> None:
        self._clips, self._recipe = clips, recipe
        self._first_windows = np.cumsum([0, *self._count_windows()])  # of each clip, and then the total
        if len(self) == 0:
            raise SynthError(_NO_WINDOW if len(self._first_windows) > 1 else "There are no clips to cut windows from.")
        # How often each window was read is its epoch. Shared memory keeps that when loader workers end.
        self._reads = torch.zeros(len(self), dtype=torch.int32).share_memory_()
        self._open_clips: dict[int, ClipWindows] = {}  # the least recently read first
        self._most_open_clips = 1
        self._windows_of(self.locate(0)[0]).sample(0, epoch=0)  # A bad option fails here, and not in a worker.

    def __len__(self) -> int:
        return int(self._first_windows[-1])

    def __getitem__(self, index: int) -> Sample:
        index = range(len(self))[operator.index(index)]
        clip_index, window = self.locate(index)
        epoch = int(self._reads[index])
        self._reads[index] = epoch + 1
        # A rank counts only its own reads, so without it another rank would repeat them.
        return self._windows_of(clip_index).sample(window, (epoch, rank_and_count()[0]))

    def locate(self, index: int) -> tuple[int, int]:
        """Which clip a window is from, and which of that clip's windows it is."""
        index = range(len(self))[index]
        clip_index = int(np.searchsorted(self._first_windows, index, side="right")) - 1
        return clip_index, index - int(self._first_windows[clip_index])

    def set_epoch(self, epoch: int) -> None:
        """Go on as if each window had been read this often: to resume a run, or to repeat an epoch."""
        self._reads.fill_(epoch)

    def sampler(self, clips_at_once: int = CLIPS_AT_ONCE) -> GroupSampler:
        """For a `DataLoader`, in place of `shuffle=True`, which decodes a clip for nearly every window.

        It shuffles the windows of this many clips at a time, which each loader worker then keeps in memory.
        """
        check_clips_at_once(clips_at_once)
        self._most_open_clips = clips_at_once
        return GroupSampler(self._first_windows, clips_at_once, self._recipe.augmentation.seed)

    def _windows_of(self, clip_index: int) -> ClipWindows:
        windows = self._open_clips.pop(clip_index, None)
        if windows is None:
            while len(self._open_clips) >= self._most_open_clips:
                del self._open_clips[next(iter(self._open_clips))]
            windows = ClipWindows(self._read(clip_index), self._recipe, clip_index)
        self._open_clips[clip_index] = windows
        return windows

    @property
    def _files(self) -> ClipDataset | None:
        """The dataset, if its items are its files as they are. Then only the fields that are needed are decoded."""
        return self._clips if isinstance(self._clips, ClipDataset) and self._clips.transform is None else None

    def _read(self, clip_index: int, fields: Collection[str] = WINDOW_FIELDS) -> Clip:
        files = self._files
        return window_fields_on_host(read_clip(files.path(clip_index), fields) if files else self._clips[clip_index])

    def _count_windows(self) -> list[int]:
        cuts, clip_count = self._recipe.cuts, len(self._clips)  # type: ignore[arg-type]

        def windows_in(clip_index: int) -> int:
            clip = self._read(clip_index, ("t_us", "events"))
            event_count = len(filtered_events(clip, self._recipe.filters)) if needs_events(cuts) else 0
            return count_windows(cuts, clip.t_us, event_count)

        if self._files and not needs_events(cuts):  # All clips of a dataset have the same label times.
            return [windows_in(0)] * clip_count
        return [windows_in(clip_index) for clip_index in progress_bar(range(clip_count), total=clip_count)]


class WindowStream(IterableDataset[Sample]):
    """The windows of a stream's clips, clip after clip."""

    def __init__(self, clips: ClipStream, recipe: Recipe, clips_at_once: int | None = None) -> None:
        self._clips, self._recipe, self._clips_at_once = clips, recipe, clips_at_once

    def shuffled(self, clips_at_once: int = CLIPS_AT_ONCE) -> "WindowStream":
        """The same stream, with the windows of this many clips at a time in random order."""
        check_clips_at_once(clips_at_once)
        return WindowStream(self._clips, self._recipe, clips_at_once)

    def __iter__(self) -> Iterator[Sample]:
        clips = self._clips_with_windows()
        while group := list(itertools.islice(clips, self._clips_at_once or 1)):
            pairs = [(clip, window) for clip in group for window in range(len(clip))]
            if self._clips_at_once:
                Draws(self._recipe.augmentation.seed, group[0].key).generator("order").shuffle(pairs)
            for clip, window in pairs:
                yield clip.sample(window, epoch=0)

    def _clips_with_windows(self) -> Iterator[ClipWindows]:
        clips_without_a_window = 0
        for clip in map(window_fields_on_host, self._clips):
            # Each epoch, rank and worker has other clips, so the values drawn for a clip set its windows apart.
            key = stable_hash(clip.motion, clip.motion_start_s, json.dumps(clip.params, sort_keys=True))
            windows = ClipWindows(clip, self._recipe, key)
            if len(windows):
                clips_without_a_window = 0
                yield windows
            else:
                clips_without_a_window += 1
                if clips_without_a_window == _MOST_CLIPS_WITHOUT_A_WINDOW:
                    raise SynthError(_NO_WINDOW)
