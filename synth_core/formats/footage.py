"""Reading gray frames from a video, a folder of images, a `.npy` stack or a DAVIS recording, a few at a time."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from synth_core.errors import SynthError
from synth_core.formats.events.vendor import read_aedat_frames
from synth_core.formats.frame_folders import list_frames
from synth_core.formats.images import read_gray_image

_BLOCK_PIXELS = 1 << 22


@dataclass(frozen=True)
class Footage:
    """Frames that are read on demand, and their number if it is known."""

    frames: Iterable[tuple[np.ndarray, int | None]]  # each with its time in microseconds, where the file has one
    count: int | None = None
    transfer: str = "auto"  # where the kind of file says more than the values' type
    stacked: Iterable[np.ndarray] | None = None  # the same frames in blocks, where a file with no times has them so


def _frames_in_a_block(frame_shape: tuple[int, ...]) -> int:
    return min(256, max(8, _BLOCK_PIXELS // (frame_shape[0] * frame_shape[1])))


def _images(paths: list[Path]) -> Iterator[tuple[np.ndarray, None]]:
    first = read_gray_image(paths[0])
    for path in paths:
        image = read_gray_image(path)
        if (image.shape, image.dtype) != (first.shape, first.dtype):
            now, before = (f"{a.shape[1]}x{a.shape[0]} {a.dtype}" for a in (image, first))
            raise SynthError(
                f"{path} is {now}, and {paths[0].name} is {before}. All frames must be of one size and type."
            )
        yield image, None


def _stack(path: Path) -> Footage:
    def mapped() -> np.ndarray:
        return np.load(path, mmap_mode="r", allow_pickle=False)

    try:
        shape = mapped().shape
    except (ValueError, EOFError, AttributeError) as error:
        raise SynthError(f"{path} is cut off, or is not a .npy array of numbers ({error}).") from None
    if len(shape) < 3 or shape[3:] not in ((), (1,), (3,)) or 0 in shape:
        raise SynthError(f"{path} must hold frames as (N, H, W), or RGB (N, H, W, 3), and holds {shape}.")
    step = 2 * _frames_in_a_block(shape[1:])  # A mapped block is not copied, so it can be longer.

    def blocks() -> Iterator[np.ndarray]:
        for first in range(0, shape[0], step):
            # Mapped anew for each block, or every page read would stay in the process's memory.
            block = np.asarray(mapped()[first : first + step])
            yield block[..., 0] if shape[3:] == (1,) else block

    return Footage(((frame, None) for block in blocks() for frame in np.array(block)), count=shape[0], stacked=blocks())


def _video(path: Path, skip_to_us: int) -> Footage:
    from synth_core.formats.videos import video_frames, video_info  # Only here, as PyAV adds to every start-up.

    info = video_info(path)
    return Footage(video_frames(path, info, skip_to_us), info.frame_count, info.transfer)


def _davis_frames(path: Path) -> Iterator[tuple[np.ndarray, int]]:
    for pixels, t_us, _ in read_aedat_frames(path):
        yield pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), t_us


def image_footage(paths: list[Path]) -> Footage:
    """These images, in this order."""
    return Footage(_images(paths), len(paths))


def open_footage(path: Path, skip_to_us: int = 0) -> Footage:
    """Open a folder of images, an `.aedat4` file, a `.npy` stack, or else a video.

    A video may leave out the frames that come after its first one, and less than `skip_to_us` after it.
    """
    if not path.exists():
        raise SynthError(f"{path} does not exist. Give a video, a folder of images, a .npy stack or an .aedat4 file.")
    if path.is_dir():
        return image_footage(list_frames(path))
    if path.suffix.lower() == ".aedat4":
        return Footage(_davis_frames(path), transfer="linear")
    return _stack(path) if path.suffix.lower() == ".npy" else _video(path, skip_to_us)


def in_blocks(footage: Footage) -> Iterator[tuple[np.ndarray, list[int | None]]]:
    """The frames, stacked in blocks of one size each, with their times."""
    if footage.stacked is not None:
        for frames in footage.stacked:
            yield frames, [None] * len(frames)
        return
    for shape, alike in itertools.groupby(footage.frames, lambda timed: timed[0].shape):
        while block := list(itertools.islice(alike, _frames_in_a_block(shape))):
            yield np.stack([frame for frame, _ in block]), [t_us for _, t_us in block]
