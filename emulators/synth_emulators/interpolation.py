"""New frames between a user's own, along their motion. Each tile of the image gets as many as its motion needs."""

import logging
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np

from synth_core.backend import CPU
from synth_core.lanes import LANES
from synth_core.tiles import TILE_COLUMNS, TILE_ROWS, tile_grid
from synth_emulators.kernels.warp import PADDING, Warp, draw_between
from synth_emulators.native import tiles_of_runs
from synth_emulators.optical_flow import Motion, NoMotion, find_motion

log = logging.getLogger("synth")

FEWEST_PIXELS = LANES  # in a frame. A smaller one shows no motion.
MOST_STEPS = 60  # from one real frame to the next
# The first few steps do the most for the timing, so they are half as long. Small frames can afford more such steps.
_FEWEST_FINE_STEPS, _MOST_FINE_STEPS, _FINE_PIXELS = 4, 12, 3_000_000
_MOMENTS_MULTIPLE = 12  # Tiles that take 2, 3, 4 or 6 steps then have even ones.
_SHARP_CURVATURE = 0.3  # a tile's RMS Laplacian over its mean, where a sharp edge of high contrast crosses it
_MOST_SMOOTHNESS = 4.0
_LONGEST_REACH_PX = 16
_NEARLY_BLACK = 1e-12
_MOST_PIXELS_AT_ONCE = 1 << 25  # of new frames: 128 MB
_SLOW_FOR_US = 30_000  # Once two frames are slow enough, we look again this much later. At 30 fps, that is every frame.
_LARGEST_VALUE = 1e30  # as the sensor has it


class Steps(NamedTuple):
    """Some frames on the way from one real frame to the next. Their memory is used again for the next ones."""

    frames: np.ndarray  # (N, H, W) float32. The last is whole, and the others hold only what their tiles ask for.
    t_us: np.ndarray
    tiles: np.ndarray  # a tile mask (see `synth_core.tiles`)


def _largest_in_tiles(coarse: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The largest value in each tile of a frame of `size`, from an image of the same view at another resolution."""
    tile_rows, tile_columns = tile_grid(*size)
    tile_shape = math.ceil(coarse.shape[0] / tile_rows), math.ceil(coarse.shape[1] / tile_columns)
    largest = cv2.dilate(coarse, np.ones(tile_shape, np.uint8), anchor=(0, 0))  # in the tile that starts at each pixel
    rows = np.arange(0, size[0], TILE_ROWS) * coarse.shape[0] // size[0]
    columns = np.arange(0, size[1], TILE_COLUMNS) * coarse.shape[1] // size[1]
    return largest[np.ix_(rows, columns)]


def _mean_in_tiles(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, tile_grid(*image.shape)[::-1], interpolation=cv2.INTER_AREA)


def _smoothness(roots: list[np.ndarray], farthest_px: float) -> np.ndarray:
    """For each tile, how many times longer its steps can be than those over a sharp edge.

    The sensor draws a straight line from step to step, and its error grows with the image's curvature and the square
    of the step's length. A tile counts what may move through it, too.
    """
    curvature = np.zeros(tile_grid(*roots[0].shape), np.float32)
    for image in roots:
        bends = cv2.Laplacian(image, -1)
        rms_bend = np.sqrt(_mean_in_tiles(np.square(bends, out=bends)))
        curvature = np.maximum(curvature, rms_bend / (_mean_in_tiles(image) + _NEARLY_BLACK))
    reach_px = min(farthest_px / 2, _LONGEST_REACH_PX)
    window = np.ones([2 * round(reach_px / side) + 1 for side in (TILE_ROWS, TILE_COLUMNS)], np.uint8)
    curvature = cv2.dilate(curvature, window).clip(_SHARP_CURVATURE / _MOST_SMOOTHNESS**2, _SHARP_CURVATURE)
    return np.sqrt(_SHARP_CURVATURE / curvature)


def _padded(image: np.ndarray) -> np.ndarray:
    return cv2.copyMakeBorder(image, PADDING, PADDING, PADDING, PADDING, cv2.BORDER_REPLICATE).ravel()


class Interpolator:
    """Watches one sequence of frames, and fills the intervals in which things move by more than a pixel."""

    def __init__(self, size: tuple[int, int], step_px: float, whole_frames: bool, threads: int) -> None:
        """`whole_frames` is for an emulator that takes no tile mask."""
        self._filled = 0  # how many intervals so far
        self._farthest_px = 0.0
        self._size, self._step_px, self._whole_frames, self._threads = size, step_px, whole_frames, threads
        self._next_look_us: int | None = None
        self._lost, self._first_lost_us = 0, 0
        pixels = size[0] * size[1]
        # These take no memory until they are written to.
        self._frames = CPU.empty((int(np.clip(_MOST_PIXELS_AT_ONCE // pixels, 1, MOST_STEPS)), *size), np.float32)
        self._flow = CPU.empty((4, *size), np.float32)

    def steps(self, get_pair: Callable[[], list[np.ndarray]], start_us: int, end_us: int) -> Iterator[Steps] | None:
        """The steps over the next interval, of which the last is the real frame at its end. None if it needs none.

        `get_pair` gives the sensor's values in the two real frames, and is called only if they are looked at.
        """
        is_first = self._next_look_us is None
        if self._next_look_us is not None and end_us < self._next_look_us:
            return None
        self._next_look_us = end_us
        before, after = get_pair()
        if not all(frame.min() >= 0 and frame.max() <= _LARGEST_VALUE for frame in (before, after)):
            return None  # The sensor refuses them, and says why.

        # Square roots are about even in perceived brightness, so that dark things count as much as bright ones.
        roots = [cv2.sqrt(before), cv2.sqrt(after)]
        motion = find_motion(*roots)
        if isinstance(motion, NoMotion):
            self._next_look_us += _SLOW_FOR_US
            if motion is NoMotion.LOST:
                self._first_lost_us = self._first_lost_us if self._lost else start_us
                self._lost += 1
            return None

        tiles = self._tile_mask(roots, motion, end_us - start_us)
        tiles[0] |= is_first  # The sensor's warm start reads all of its second frame.
        self._filled += len(tiles) > 1
        self._farthest_px = max(self._farthest_px, float(motion.distance_px.max()))
        return self._drawn(roots, after, motion, tiles, (start_us, end_us))

    def report(self) -> None:
        """Log what was done, and where it could not be."""
        if self._filled:
            log.info(
                "Interpolated along the motion in %d interval(s), of up to %.0f px.", self._filled, self._farthest_px
            )
        if self._lost:
            log.warning(
                "In %d interval(s), the first at %.3f s, motion does not explain the change: a cut, heavy noise, or "
                "motion too fast to follow. There one frame fades into the next.",
                self._lost, self._first_lost_us / 1e6,
            )  # fmt: skip

    def _tile_mask(self, roots: list[np.ndarray], motion: Motion, interval_us: int) -> np.ndarray:
        """A mask with a row for each of some evenly spaced moments. Each tile takes as many as it needs, spread out."""
        distance_px = _largest_in_tiles(motion.distance_px, self._size)
        over_an_edge = distance_px / self._step_px
        for_detail = over_an_edge / _smoothness(roots, distance_px.max())
        fine_steps = np.clip(_FINE_PIXELS // roots[0].size, _FEWEST_FINE_STEPS, _MOST_FINE_STEPS)
        needed = np.maximum(for_detail, (2 * over_an_edge).clip(None, fine_steps))
        most_steps = min(MOST_STEPS, interval_us)  # Times are whole microseconds.
        counts = np.ceil(needed).clip(1, most_steps).astype(np.intp)
        moments = int(counts.max())
        if moments > 2 and not self._whole_frames:
            moments = min(math.ceil(moments / _MOMENTS_MULTIPLE) * _MOMENTS_MULTIPLE, most_steps)
        steps_taken = np.arange(moments + 1)[:, None] * np.arange(moments + 1) // moments  # by each moment, by count
        mask_of_count = np.diff(steps_taken, axis=0).astype(np.uint8) | self._whole_frames
        return mask_of_count.take(counts, axis=1)

    def _drawn(
        self, roots: list[np.ndarray], after: np.ndarray, motion: Motion, tiles: np.ndarray, span_us: tuple[int, int]
    ) -> Iterator[Steps]:
        height, width = self._size
        for plane, coarse in zip(self._flow, (*cv2.split(motion.forward_px), *cv2.split(motion.backward_px))):
            cv2.resize(coarse, (width, height), plane)
        padded_before, padded_after = map(_padded, roots)
        step_numbers = np.arange(1, len(tiles) + 1)
        shares = (step_numbers / len(tiles)).astype(np.float32)
        t_us = span_us[0] + (span_us[1] - span_us[0]) * step_numbers // len(tiles)

        for first in range(0, len(tiles), len(self._frames)):
            part = slice(first, first + len(self._frames))
            frames, part_tiles = self._frames[: len(tiles[part])], tiles[part]
            part_tiles[-1] = 1  # Every pixel of the sensor takes the last frame that it is given.
            new_count = len(frames)
            if part.stop >= len(tiles):
                frames[-1] = after
                new_count -= 1
            warp = Warp(
                before=padded_before,
                after=padded_after,
                flow=self._flow.reshape(4, -1),
                width=width,
                height=height,
                shares=shares[part][:new_count],
                tiles=part_tiles.reshape(len(frames), -1),
                tiles_of_run=tiles_of_runs(height, width),
                lane_numbers=np.arange(LANES, dtype=np.int32),
                frames=frames.reshape(len(frames), -1),
            )
            with ThreadPoolExecutor(self._threads) as pool:
                for job in [pool.submit(draw_between, warp, share, self._threads) for share in range(self._threads)]:
                    job.result()
            yield Steps(frames, t_us[part], part_tiles)
