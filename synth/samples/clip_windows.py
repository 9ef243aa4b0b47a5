"""The samples of one clip."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from synth.samples.inputs import ClipInputs, Representation
from synth.samples.options import Augmentation, Cuts, EventFilter, Framing
from synth.samples.spans import cut_windows
from synth.samples.targets import PersonTrack
from synth.samples.warps import choose_warp
from synth.skeletons import KEYPOINT_FIELDS
from synth_core.clip import PATH_OF_FIELD, Clip
from synth_core.draws import Draws
from synth_core.errors import SynthError

Sample = tuple[Tensor, dict[str, Tensor]]

WINDOW_FIELDS = ("events", *KEYPOINT_FIELDS)


@dataclass(frozen=True)
class Recipe:
    """How clips become samples."""

    cuts: Cuts
    filters: tuple[EventFilter, ...]
    representation: Representation
    framing: Framing
    augmentation: Augmentation
    skeleton: str
    person: int
    body_model: str | Path | None


def window_fields_on_host(clip: Clip) -> Clip:
    """What windows need of a clip, as NumPy arrays."""
    if not isinstance(clip, Clip) or clip.is_batch:
        raise SynthError("Windows are cut from single clips. Batch the windows, and leave the clips as they are.")
    if clip.events is None or clip.t_us is None:
        raise SynthError("Windows need a clip's events and t_us. Make clips with events, and read all their fields.")
    unused: dict[str, Any] = {name: None for name in PATH_OF_FIELD if name not in WINDOW_FIELDS}
    return replace(clip, **unused).numpy()


def filtered_events(clip: Clip, filters: tuple[EventFilter, ...]) -> np.ndarray:
    """The clip's events after each filter in turn."""
    events = clip.events
    for event_filter in filters:
        events = event_filter(events, (clip.height, clip.width))
    return events


class ClipWindows:
    """One clip, filtered and cut once. `key` names the clip to the random draws."""

    def __init__(self, clip: Clip, recipe: Recipe, key: object) -> None:
        self._recipe, self.key = recipe, key
        self._size = (clip.height, clip.width)
        self._track = PersonTrack(clip, recipe.skeleton, recipe.person, recipe.body_model)
        self._events = filtered_events(clip, recipe.filters)
        self._spans_us, self._event_ranges = cut_windows(recipe.cuts, clip.t_us, self._events["t"].copy())
        self._inputs_by_epoch: dict[object, ClipInputs] = {}  # the latest alone

    def __len__(self) -> int:
        return len(self._spans_us)

    def sample(self, window: int, epoch: object) -> Sample:
        """One window's input and target. Its augmentation is settled by the seed, the clip, the window and `epoch`."""
        recipe, span_us = self._recipe, self._spans_us[window]
        on_sensor = self._track.at(int(span_us[1]))
        draws = Draws(recipe.augmentation.seed, self.key, epoch, window)
        warp = choose_warp(self._size, on_sensor.box, recipe.framing, recipe.augmentation, draws)
        first, stop = self._event_ranges[window]
        network_input = self._inputs(epoch).of_window(span_us, first, stop, warp)
        target = warp.target(on_sensor, self._track.mirrored)
        return torch.from_numpy(network_input), {
            "joints2d": torch.tensor(target.joints2d, dtype=torch.float32),
            "joints3d": torch.tensor(target.joints3d, dtype=torch.float32),
            "visibility": torch.tensor(target.visibility, dtype=torch.uint8),
            "box": torch.tensor(target.box, dtype=torch.float32),
            "K": torch.tensor(target.lens.K, dtype=torch.float32),
            "distortion": torch.tensor(target.lens.distortion, dtype=torch.float32),
            "fisheye": torch.tensor(bool(target.lens.fisheye)),
            "sample_from_sensor": torch.tensor(warp.matrix, dtype=torch.float32),
            "t_us": torch.tensor(span_us),
        }

    def _inputs(self, epoch: object) -> ClipInputs:
        """Events are dropped from the clip as a whole, since a surface holds those of earlier windows too."""
        if epoch not in self._inputs_by_epoch:
            augmentation = self._recipe.augmentation
            draws = Draws(augmentation.seed, self.key, epoch)
            dropped_share = draws.uniform("dropped share", (0, augmentation.drop))
            kept = draws.generator("dropped events").random(len(self._events), np.float32) >= dropped_share
            self._inputs_by_epoch = {epoch: ClipInputs(self._events, kept, self._size, self._recipe.representation)}
        return self._inputs_by_epoch[epoch]
