"""Clips as still images with each person's 2D keypoints, which is what COCO's and YOLO's formats both hold."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from synth.clip_makers import Job
from synth.export.writer import Writer
from synth.skeletons import KEYPOINT_FIELDS, SEEN, Keypoints, keypoints
from synth_core.clip import Clip
from synth_core.drawing.pictures import draw_events
from synth_core.errors import SynthError
from synth_core.files import written_atomically
from synth_core.formats.clip_files import read_clip
from synth_emulators.eros import eros_surfaces
from synth_emulators.filters import drop_background_activity, drop_hot_pixels

SPLIT_NAMES = {"train": "train", "test": "val"}

_OUTPUT_OF_IMAGES = {"events": "events", "eros": "events", "gray": "gray"}


@dataclass(frozen=True)
class Person:
    """One person in one image."""

    index: int  # in the clip: 0 is the main person
    joints2d: np.ndarray  # (J, 2), with pixel centres on whole numbers
    visibility: np.ndarray  # (J,)
    box: np.ndarray  # left, top, right, bottom, from the image's corner: the image spans 0 to W and 0 to H
    seen_px: int | None  # how many pixels show them, where the dataset has masks


@dataclass(frozen=True)
class PoseImage:
    """An image that has been written, and the people in it."""

    file_name: str
    width: int
    height: int
    t_us: int
    people: list[Person]


def _draw(clip: Clip, kind: str) -> Iterator[tuple[int, np.ndarray]]:
    """Each label frame that has an image, and that image. No events come before the first frame."""
    size = (clip.height, clip.width)
    if kind == "gray":
        yield from enumerate(clip.gray)
    elif kind == "eros":
        events = drop_background_activity(drop_hot_pixels(clip.events, size), size)
        yield from enumerate(eros_surfaces(events, clip.t_us[1:], size), start=1)
    else:
        starts: np.ndarray = np.searchsorted(clip.events["t"], np.asarray(clip.t_us))
        for frame in range(1, len(starts)):
            yield frame, draw_events(clip.events[starts[frame - 1] : starts[frame]], *size)


def _people_in(clip: Clip, tracks: list[Keypoints], frame: int) -> Iterator[Person]:
    """Those who can be seen. A person out of view, or wholly hidden, gets no label."""
    masks = clip.silhouette if clip.instances is None else clip.instances
    for index, track in enumerate(tracks):
        box = (track.box[frame].astype(float) + 0.5).clip(0, [clip.width, clip.height] * 2)
        seen_px = None if masks is None else int(np.count_nonzero(masks[frame] == index + 1))
        is_seen = (track.visibility[frame] == SEEN).any() if seen_px is None else seen_px > 0
        if is_seen and (box[2:] > box[:2]).all():
            yield Person(index, track.joints2d[frame].astype(float), track.visibility[frame], box, seen_px)


class PoseImageWriter(Writer):
    """Writes `images/train` and `images/val`. A format adds its labels."""

    def __init__(self, first_clip_file: Path, skeleton: str, images: str, body_model: str | Path | None) -> None:
        if images not in _OUTPUT_OF_IMAGES:
            raise SynthError(f"Unknown --images {images!r}. Choose from {', '.join(_OUTPUT_OF_IMAGES)}.")
        self._skeleton_name, self._images, self._body_model = skeleton, images, body_model
        self.needed_outputs = (_OUTPUT_OF_IMAGES[images],)
        self.fields = {"t_us", "silhouette", "instances", *KEYPOINT_FIELDS, *self.needed_outputs}
        # Any clip's keypoints tell the skeleton's names, bones and mirror.
        self.skeleton = keypoints(read_clip(first_clip_file, KEYPOINT_FIELDS), skeleton, 0, body_model)

    def record(self, clip_files: dict[Job, Path]) -> dict[str, Any]:
        """The skeleton and the kind of image, for the export's record."""
        return {"skeleton": self._skeleton_name, "images": self._images}

    def write_images(self, out: Path, job: Job, clip: Clip) -> list[PoseImage]:
        """Write one clip's images, and say who is in each."""
        split, index = job
        tracks = [keypoints(clip, self._skeleton_name, person, self._body_model) for person in range(clip.people)]
        written = []
        for frame, pixels in _draw(clip, self._images):
            file_name = f"{index:06d}_{frame:04d}.png"
            with written_atomically(out / "images" / SPLIT_NAMES[split] / file_name) as partial:
                Image.fromarray(pixels).save(partial, compress_level=1)
            people = list(_people_in(clip, tracks, frame))
            written.append(PoseImage(file_name, clip.width, clip.height, int(clip.t_us[frame]), people))
        return written
