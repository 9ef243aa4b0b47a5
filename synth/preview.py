"""`synth preview`: a contact sheet and a video of some clips."""

import functools
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from synth.dataset.manifest import SPLITS, read_manifest, view_count
from synth_core.clip import Clip
from synth_core.drawing.pictures import (
    caption,
    contact_sheet,
    draw_bones,
    draw_events,
    draw_flow,
    enlarged,
    gray_to_rgb,
    write_picture,
)
from synth_core.drawing.signature import refuse_to_replace_foreign
from synth_core.drawing.video import write_video
from synth_core.errors import SynthError
from synth_core.formats.clip_files import read_clip

_PANEL_SIDE_PX = (200, 400)  # Smaller images are enlarged, and larger ones shrunk.


def panels(clip: Clip, frame: int) -> np.ndarray:
    """Gray with the skeleton, silhouette, the events until the next label time, and flow: those that the clip has."""
    scale = np.clip(max(clip.width, clip.height), *_PANEL_SIDE_PX) / max(clip.width, clip.height)
    pictures = [
        gray_to_rgb(image[frame] * factor)
        for image, factor in ((clip.gray, 1), (clip.silhouette, 255))
        if image is not None
    ]
    pictures = pictures or [np.zeros((clip.height, clip.width, 3), np.uint8)]
    if clip.events is not None:
        first, last = np.searchsorted(clip.events["t"], clip.t_us[frame : frame + 2])
        pictures.append(draw_events(clip.events[first:last], clip.height, clip.width))
    if clip.flow is not None:
        longest_px = max(1.0, 2 * float(np.percentile(np.abs(clip.flow[:, ::8, ::8].astype(np.float32)), 99)))
        pictures.append(draw_flow(clip.flow[frame], longest_px))
    people = np.array([clip.of_person(person, "joints2d")[frame] for person in range(clip.people)])
    images, skeletons = zip(*(enlarged(panel, people, scale) for panel in pictures))
    title = f"{clip.motion or 'nobody'}, {clip.params['camera']['path']}" + (f", view {clip.view}" if clip.view else "")
    return caption(np.hstack([functools.reduce(draw_bones, skeletons[0], images[0]), *images[1:]]), title)


def preview(source: Path, out: Path | None, count: int) -> list[Path]:
    """Write a contact sheet and a video of a dataset's first clips, or of one clip's file, and return their paths."""
    if source.is_dir():
        files = count * view_count(read_manifest(source))
        paths = [path for split in SPLITS for path in sorted((source / split).glob("*/[0-9]*.h5"))][:files]
        if not paths:
            raise SynthError(f"{source} has no clips yet.")
        folder, name = out or source, "preview"
    else:
        paths, folder, name = [source], out or Path(), f"{source.stem}-preview"
    stills: list[np.ndarray] = []

    def frames() -> Iterator[np.ndarray]:
        size = None
        for clip in map(read_clip, paths):
            intervals = len(clip.t_us) - 1
            shown = np.linspace(0, intervals - 1, 6).astype(int) if len(paths) == 1 else [intervals // 2]
            for frame in range(intervals):
                picture = panels(clip, frame)
                size = size or picture.shape[1::-1]  # A rig's cameras may differ in size.
                picture = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
                yield picture
                if frame in shown:
                    stills.append(picture)

    sheet, video = folder / f"{name}.png", folder / f"{name}.mp4"
    refuse_to_replace_foreign([sheet, video])
    write_video(video, frames(), min(60.0, 1e6 / read_clip(paths[0], ["t_us"]).t_us[1]))
    write_picture(sheet, contact_sheet(stills))
    return [sheet, video]
