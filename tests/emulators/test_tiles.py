import numpy as np
import pytest

from synth import SynthError
from synth_core.backend import CPU
from synth_core.draws import Draws
from synth_core.events import join_events
from synth_core.tiles import TILE_COLUMNS, TILE_ROWS, tile_grid
from synth_emulators.config import SensorConfig, draw_sensor
from synth_emulators.kernels.pixel import RUN_PIXELS
from synth_emulators.native import NativeEmulator

SENSOR = draw_sensor(SensorConfig(name="davis346", shot_hz=40, leak_hz=5, label_noise=True), Draws(0))
T_US = np.cumsum(np.random.default_rng(0).integers(200, 3000, 13))


def emulated(frames, t_us, tiles=None, cut=7, threads=1):
    emulator = NativeEmulator(SENSOR, *frames.shape[1:], CPU, threads)
    blocks = [
        emulator.push(frames[part], t_us[part], None if tiles is None else tiles[part])
        for part in (slice(cut), slice(cut, None))
    ]
    return join_events([*blocks, emulator.finish()])


def random_frames(size):
    return np.exp(np.random.default_rng(1).normal(-1, 0.4, (len(T_US), *size))).astype(np.float32)


@pytest.mark.parametrize("size", [(9, 32), (59, 41), (23, 5), (1, 1)])
def test_each_run_of_pixels_sees_just_the_frames_of_its_tiles(size):
    frames = random_frames(size)
    tiles = np.zeros((len(T_US), *tile_grid(*size)), np.uint8)
    for frame_numbers, seed in (([2, 3, 9], 2), ([3, 5, 7, 11], 3)):
        tiles[frame_numbers] |= np.random.default_rng(seed).random(tiles.shape[1:]) < 0.3
    tiles[1] = 1  # The warm start looks at the first interval.

    y, x = np.indices(size).reshape(2, -1)
    run_of_pixel = np.arange(len(x)) // RUN_PIXELS
    is_set = tiles[:, y // TILE_ROWS, x // TILE_COLUMNS] > 0
    taken = np.logical_or.reduceat(is_set, np.arange(0, len(x), RUN_PIXELS), axis=1)[:, run_of_pixel]
    taken[[0, 6, -1]] = True  # the first frame, and each block's last
    unread = np.where(taken.reshape(frames.shape), frames, np.float32("nan"))
    events = emulated(unread, T_US, tiles, threads=2)

    assert len(events) > len(x)
    for steps in np.unique(taken, axis=1).T:
        takes_these = (steps == taken.T).all(axis=1).reshape(size)
        expected = emulated(frames[steps], T_US[steps], cut=2)
        ours, expected = (found[takes_these[found["y"], found["x"]]] for found in (events, expected))
        assert np.array_equal(ours, expected)


def test_a_full_mask_changes_nothing():
    frames = random_frames((20, 30))
    tiles = np.ones((len(T_US), *tile_grid(20, 30)), np.uint8)
    assert np.array_equal(emulated(frames, T_US, tiles), emulated(frames, T_US))


def test_a_mask_of_another_shape_is_refused():
    with pytest.raises(SynthError, match="tile mask"):
        emulated(random_frames((20, 30)), T_US, np.ones((len(T_US), 1, 1), np.uint8))
