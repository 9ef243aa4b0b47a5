"""Samples for a user's network."""

from collections.abc import Callable, Sequence, Sized
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import Dataset, IterableDataset, Subset

from synth.dataset.body_file import body_file_for_keypoints
from synth.dataset.torch_data import ClipDataset
from synth.samples.clip_windows import Recipe
from synth.samples.datasets import WindowDataset, WindowStream
from synth.samples.inputs import find_representation
from synth.samples.options import Augmentation, Cuts, EventFilter, Framing, checked_filters
from synth.streams import ClipStream
from synth_core.clip import Clip
from synth_core.errors import SynthError


def _source_of(clips: object) -> object:
    """The whole dataset, for a part of one such as `random_split` gives."""
    return _source_of(clips.dataset) if isinstance(clips, Subset) else clips


def _check_person(source: object, person: int) -> None:
    """Refuse a person whom no clip can have, as every target would be empty."""
    if isinstance(source, ClipDataset):
        people = source.manifest["config"]["scene"].get("people", 1)
    elif isinstance(source, ClipStream):
        people = source.sampler.config.scene.people
    elif isinstance(source, list | tuple):
        people = [0, *(clip.people for clip in source if isinstance(clip, Clip))]
    else:
        people = np.inf
    most_people = np.max(people)
    if not isinstance(person, Integral) or not 0 <= person < max(most_people, 1):
        raise SynthError(
            f"People count from 0, and these clips have at most {most_people}: there is no person {person}."
        )


def windows(
    clips: Dataset[Clip] | Sequence[Clip] | Clip,
    *,
    duration_us: int | None = None,
    count: int | None = None,
    step_us: int | None = None,
    representation: str | Callable[..., Any] = "count_frames",
    filters: Sequence[EventFilter] = (),
    skeleton: str = "coco17",
    person: int = 0,
    size: tuple[int, int] | None = None,
    crop: bool = False,
    margin: float = 0.15,
    flip: float = 0.0,
    shift: float = 0.0,
    scale: tuple[float, float] = (1.0, 1.0),
    drop: float = 0.0,
    seed: int = 0,
    body_model: str | Path | None = None,
) -> WindowDataset | WindowStream:
    """(input, target) pairs for a network: a window of events, and one person's keypoints at its end.

    `clips` is what `synth.open` or `synth.stream` gives, a list of clips, or one. A stream gives an `IterableDataset`,
    and the others a `Dataset`. docs/samples.md lists what the target holds.

    Args:
        duration_us: Each window lasts this long. With neither this nor `count`, it spans two label frames.
        count: Each window holds this many events.
        step_us: Windows end this far apart. By default each begins where the last one ended.
        representation: The name of one of synth's, "events", or a function (events, t_us, size) that gives an image.
        filters: Functions (events, size) that each clip's events pass first, such as `synth.drop_hot_pixels`.
        skeleton: "coco17", "dhp19", "h36m" or "smpl".
        person: 0 is the main person, and 1 and up are the others.
        size: The input's (height, width). By default it is the sensor's.
        crop: Show the person's box, with `margin` of its size more on each side, and not the whole sensor.
        flip: The chance of a mirror image, with left and right swapped.
        shift: Move by up to this share of the input's width and height.
        scale: Enlarge by a factor in this range.
        drop: Drop up to this share of a clip's events.
        seed: Settles the augmentation of every epoch.
        body_model: Only for a list of format 1 clips that were made with SMPL: that SMPL file.
    """
    clips = [clips] if isinstance(clips, Clip) else clips
    has_index = isinstance(clips, Sized) and isinstance(clips, Dataset | list | tuple)
    if not isinstance(clips, ClipStream) and (isinstance(clips, IterableDataset) or not has_index):
        raise SynthError(
            f"synth.windows takes synth.open(DIR), synth.stream(config), a list of clips or one clip, and not a "
            f"{type(clips).__name__}."
        )
    source = _source_of(clips)
    _check_person(source, person)
    if isinstance(source, ClipDataset):
        body_model = body_file_for_keypoints(source.folder, source.manifest, body_model or source._body_model)
    recipe = Recipe(
        cuts=Cuts(duration_us, count, step_us),
        filters=checked_filters(filters),
        representation=find_representation(representation),
        framing=Framing(size, crop, margin),
        augmentation=Augmentation(flip, shift, scale, drop, seed),
        skeleton=skeleton,
        person=person,
        body_model=body_model,
    )
    return WindowStream(clips, recipe) if isinstance(clips, ClipStream) else WindowDataset(clips, recipe)
