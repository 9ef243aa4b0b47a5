"""The native emulator: keeps a sensor's state, and turns blocks of frames into sorted events."""

import functools
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from synth_core.backend import CPU, Backend, Buffer
from synth_core.errors import SynthError
from synth_core.events import Events, make_events
from synth_core.tiles import TILE_COLUMNS, TILE_ROWS, tile_grid
from synth_emulators.kernels import cpu, pixel
from synth_emulators.kernels.gpu import sensing
from synth_emulators.limits import HOT_RATE_SIGMA, EventBudget

LARGEST_SIDE = 1 << pixel.COORDINATE_BITS
MOST_EVENTS_IN_A_BLOCK = 1 << 28
_LONGEST_BLOCK_US = 1 << (62 - pixel.TIME_SHIFT)
_ROW_PADDING = 80  # Rows that lie a power of two apart would fight over the same cache sets.
_KEYS_PER_PIXEL = 4  # the first size of the event buffers, which grow as needed
_LOWEST_THRESHOLD = 0.01  # The spread over pixels takes no threshold below this.
_DEAD_THRESHOLD = 1e9
# Each row of the state draws from the random stream of its own number. These follow.
_HOT_PIXELS_STREAM, _HOT_RATES_STREAM, _DEAD_PIXELS_STREAM = 10, 11, 12


def sensor_model(sensor: dict[str, Any], width: int) -> pixel.SensorModel:
    """A sensor's keys, as kernels take them."""
    return pixel.SensorModel(
        lin_log=sensor["response"] == "linlog",
        dark_level=np.float32(sensor["dark_level"]),
        cutoff_rad_per_us=np.float32(2e-6 * math.pi * sensor["cutoff_hz"]),
        refractory_us=round(sensor["refractory_us"]),
        latency_us=np.float32(sensor["latency_us"]),
        jitter_us=np.float32(sensor["jitter_us"]),
        tick_us=round(sensor["tick_us"]),
        warm_start=sensor["warm_start"],
        seed=sensor["seed"],
        width=width,
    )


def initial_state(sensor: dict[str, Any], pixels: int) -> np.ndarray:
    """The float state, with each pixel's thresholds and noise rates drawn. Its rows are padded."""

    def generator(stream: int) -> np.random.Generator:
        return np.random.default_rng([sensor["seed"], stream])

    def normal(stream: int, sigma: float) -> np.ndarray:
        return generator(stream).standard_normal(pixels, np.float32) * sigma if sigma else np.zeros(pixels, np.float32)

    def log_normal_rates(stream: int, mean_hz: float) -> np.ndarray:
        factors = np.exp(normal(stream, sensor["noise_spread_decades"] * math.log(10) * (mean_hz > 0)))
        return factors * (mean_hz / factors.mean())

    def some_pixels(stream: int, share: float) -> np.ndarray:
        return generator(stream).choice(pixels, round(share * pixels), replace=False)

    padded = CPU.zeros((pixel.ROWS, pixels - pixels % pixel.RUN_PIXELS + _ROW_PADDING), np.float32)
    state = padded[:, :pixels]
    for row, key in ((pixel.THRESHOLD_ON, "threshold_on"), (pixel.THRESHOLD_OFF, "threshold_off")):
        thresholds = sensor[key] + normal(row, sensor["threshold_sigma"])
        state[row] = np.maximum(thresholds, min(_LOWEST_THRESHOLD, sensor[key]))

    leak_hz = log_normal_rates(pixel.LEAK_PER_US, sensor["leak_hz"])
    hot = some_pixels(_HOT_PIXELS_STREAM, sensor["hot_fraction"])
    leak_hz[hot] = sensor["hot_hz"] * generator(_HOT_RATES_STREAM).lognormal(0, HOT_RATE_SIGMA, len(hot))
    state[pixel.LEAK_PER_US] = leak_hz * 1e-6 * state[pixel.THRESHOLD_ON]
    state[pixel.SHOTS_PER_US] = log_normal_rates(pixel.SHOTS_PER_US, sensor["shot_hz"]) * 1e-6
    state[pixel.CHANGE] = generator(pixel.CHANGE).random(pixels, np.float32)

    dead = some_pixels(_DEAD_PIXELS_STREAM, sensor["dead_fraction"])
    state[pixel.THRESHOLD_ON, dead] = state[pixel.THRESHOLD_OFF, dead] = _DEAD_THRESHOLD
    state[pixel.LEAK_PER_US, dead] = state[pixel.SHOTS_PER_US, dead] = 0
    # The last run of pixels may reach into the padding, where nothing must fire.
    padded[[pixel.THRESHOLD_ON, pixel.THRESHOLD_OFF], pixels:] = _DEAD_THRESHOLD
    padded[pixel.WAKE_US, pixels:] = np.inf
    return padded


@functools.lru_cache(maxsize=4)
def tiles_of_runs(height: int, width: int) -> np.ndarray:
    """(runs, K): the numbers of the tiles that each run of pixels touches. A run with fewer repeats its last."""
    tile_rows, tile_columns = np.arange(height) // TILE_ROWS, np.arange(width) // TILE_COLUMNS
    tile_of_pixel = (tile_rows[:, None] * tile_grid(height, width)[1] + tile_columns).astype(np.int32).ravel()
    runs = np.pad(tile_of_pixel, (0, -len(tile_of_pixel) % pixel.RUN_PIXELS), "edge").reshape(-1, pixel.RUN_PIXELS)
    runs.sort(axis=1)
    columns = [runs[:, 0]]
    while (columns[-1] < runs[:, -1]).any():
        is_later = runs > columns[-1][:, None]
        columns.append(np.where(is_later, runs, runs[:, -1:]).min(axis=1))
    return np.stack(columns, axis=1)


def events_of_keys(keys: Buffer, origin_us: int, labelled: bool, backend: Backend = CPU) -> Events:
    """Events from their keys, whose times count from `origin_us`. If `labelled`, they have `signal`."""
    x, y, brighter, signal = pixel.place_and_flags.py_func(backend.cast(keys, np.int32))
    columns = {"x": x, "y": y, "t": (keys >> pixel.TIME_SHIFT) + origin_us, "p": brighter}
    return make_events(columns | ({"signal": signal} if labelled else {}))


def _is_coded(frames: Buffer) -> bool:
    return isinstance(frames, np.ndarray) and frames.dtype == np.uint8


def _read_only(array: np.ndarray) -> np.ndarray:
    """A view. Numba would compile the kernel once for frames that are writable, and again for a mapped file's."""
    view = array.view()
    view.flags.writeable = False
    return view


class NativeEmulator:
    """Our sensor model, on the CPU or a GPU.

    Frames are float32 (N, H, W): radiance, or 0-255 values for the `linlog` response. Times strictly increase.
    """

    def __init__(self, sensor: dict[str, Any], height: int, width: int, backend: Backend, threads: int = 1) -> None:
        if max(height, width) > LARGEST_SIDE:
            raise SynthError(f"Frames of {width}x{height} are past the limit of {LARGEST_SIDE} pixels a side.")
        self.budget = EventBudget()
        self._backend = backend
        self._pixels = height * width
        self._value_of_code = backend.zeros((cpu.CODES,), np.float32)
        self._no_frames = backend.empty((0, self._pixels), np.float32)
        self._no_codes = backend.empty((0, self._pixels), np.uint8)
        self._tile_grid = tile_grid(height, width)
        self._tiles_of_run = backend.put(tiles_of_runs(height, width))
        self._labelled = sensor["label_noise"]
        self._model = sensor_model(sensor, width)
        # Jitter and the tick can stamp an event this long before the frame that follows the last one pushed.
        self._hold_back_us = math.ceil(pixel.JITTER_REACH * sensor["jitter_us"]) + self._model.tick_us + 1
        self._state = backend.put(initial_state(sensor, self._pixels))
        self._clocks = backend.zeros((self._pixels, 2), np.int64)
        self._saved_state = backend.empty((pixel.CHANGING_ROWS, self._state.shape[1]), np.float32)
        self._saved_clocks = backend.empty((self._pixels, 2), np.int64)
        # Each thread takes a share of the strips, and has buffers to itself.
        shares = 1 if backend.name == "cuda" else min(threads, math.ceil(self._pixels / cpu.STRIP_PIXELS))
        self._keys = [backend.empty((_KEYS_PER_PIXEL * self._pixels // shares,), np.int64) for _ in range(shares)]
        self._scratch = [cpu.make_scratch() for _ in range(shares)]
        self._pool = ThreadPoolExecutor(shares - 1) if shares > 1 else None
        self._held = backend.empty((0,), np.int64)  # keys that a later event may still come before
        self._start_us: int | None = None
        self._last_us = 0  # since the start
        self._key_origin_us = -self._hold_back_us

    def push(self, frames: Buffer, t_us: np.ndarray, tiles: Buffer | None = None) -> Events:
        """Take the next frames, and give the events that no later frame can come before.

        With a tile mask, a pixel steps over the frames that are set for no tile of its run, except for the last one.
        """
        frames = self._backend.cast(frames, np.float32)
        (events,) = self._push(frames, t_us, self._flattened(tiles, len(frames)), most_events=math.inf)
        return events

    def push_in_parts(
        self, frames: Buffer, t_us: np.ndarray, most_events: float, value_of_code: np.ndarray | None = None
    ) -> Iterator[Events]:
        """The same events as `push`, in parts of `most_events` or fewer, unless one frame alone gives more.

        On the CPU the frames may be uint8, with the 256 values that they stand for in `value_of_code`.
        """
        if value_of_code is not None:
            self._value_of_code = value_of_code
        return self._push(frames, t_us, self._flattened(None, len(frames)), most_events)

    def _flattened(self, tiles: Buffer | None, frame_count: int) -> Buffer:
        """A tile mask with a row for each frame. No mask has no rows."""
        tile_count = math.prod(self._tile_grid)
        if tiles is None:
            return self._backend.empty((0, tile_count), np.uint8)
        if tuple(tiles.shape) != (frame_count, *self._tile_grid):
            raise SynthError(f"The tile mask must be {(frame_count, *self._tile_grid)}, and is {tuple(tiles.shape)}.")
        return self._backend.cast(tiles, np.uint8).reshape(frame_count, tile_count)

    def _push(self, frames: Buffer, t_us: np.ndarray, tiles: Buffer, most_events: float) -> Iterator[Events]:
        frames = frames.reshape(len(frames), self._pixels)
        if self._start_us is None:
            self._start_us = int(t_us[0])
            first_values = self._value_of_code[frames[0]] if _is_coded(frames) else frames[0]
            self._state[pixel.LEVEL, : self._pixels] = first_values
            frames, t_us, tiles = frames[1:], t_us[1:], tiles[1:]
        if not len(frames):
            yield self._unpack(self._held[:0])
            return
        since_start_us = np.concatenate([[self._last_us], t_us - self._start_us])
        if since_start_us[-1] - self._last_us > _LONGEST_BLOCK_US:
            raise SynthError("The frames are hours apart. Check the unit of their times.")

        count, new_keys = self._run(
            frames, tiles[: len(frames) - 1], since_start_us, most_events if len(frames) > 1 else math.inf
        )
        if new_keys is not None:
            yield self._release(new_keys, int(since_start_us[-1]))
            return
        # Aim at half the limit, so that uneven parts seldom need to be split again.
        step = max(1, int(len(frames) * most_events / count / 2))
        for first in range(0, len(frames), step):
            part = slice(first, first + step)
            yield from self._push(frames[part], t_us[part], tiles[part], most_events)

    def finish(self) -> Events:
        """The events that were held back."""
        held, self._held = self._held, self._held[:0]
        return self._unpack(held)

    def _release(self, new_keys: list[Buffer], last_us: int) -> Events:
        """Move the clock on to `last_us`, and give the events that are ready. The rest are held back."""
        keys = self._backend.sorted([self._held, *new_keys])
        next_origin_us = last_us - self._hold_back_us
        next_origin_key = (next_origin_us - self._key_origin_us) << pixel.TIME_SHIFT
        ready = int((keys < next_origin_key).sum())
        events = self._unpack(keys[:ready])
        self._held = keys[ready:] - next_origin_key
        self._last_us, self._key_origin_us = last_us, next_origin_us
        return events

    def _run(
        self, frames: Buffer, tiles: Buffer, t_us: np.ndarray, most_events: float
    ) -> tuple[int, list[Buffer] | None]:
        """The number of events, and each thread's keys. Past `most_events` the keys are None, and nothing has changed.

        The kernel counts on past the end of a buffer, so we know the count before taking memory for it. When a buffer
        turns out too small, it grows and the block runs again from the saved state.
        """
        self._saved_state[:] = self._state[: pixel.CHANGING_ROWS]
        self._saved_clocks[:] = self._clocks
        while True:
            counts = self._run_once(frames, tiles, t_us)
            total = sum(counts)
            if not self.budget.has_room_for(total):
                self.budget.spend(total)
                return total, []
            if all(count < len(keys) for count, keys in zip(counts, self._keys)) and total <= most_events:
                self.budget.spend(total)
                return total, [keys[:count] for count, keys in zip(counts, self._keys)]

            self._restore_state()
            if total > MOST_EVENTS_IN_A_BLOCK:
                raise SynthError(
                    f"{len(frames)} frames gave more than the limit of {MOST_EVENTS_IN_A_BLOCK:,} events. "
                    "Raise the thresholds or lower the noise rates."
                )
            if total > most_events:
                return total, None
            capacities = [max(2 * count, len(keys)) for count, keys in zip(counts, self._keys)]
            self._keys = [self._backend.empty((capacity,), np.int64) for capacity in capacities]

    def _run_once(self, frames: Buffer, tiles: Buffer, t_us: np.ndarray) -> list[int]:
        """Run the kernel, and give each thread's count of events. Raises if a frame is invalid."""
        times_us, is_coded = self._backend.put(t_us), _is_coded(frames)
        blocks = [
            pixel.Block(
                model=self._model,
                frames=self._no_frames if is_coded else frames,
                codes=frames if is_coded else self._no_codes,
                value_of_code=self._value_of_code,
                t_us=times_us,
                tiles=tiles,
                tiles_of_run=self._tiles_of_run,
                state=self._state,
                clocks=self._clocks,
                starting=self._last_us == 0,
                key_origin_us=self._key_origin_us,
                keys=keys,
                tally=self._backend.zeros((2,), np.int64),
            )
            for keys in self._keys
        ]
        self._launch(blocks)
        tallies = [block.tally.tolist() for block in blocks]
        if any(tally[pixel.ANY_INVALID] for tally in tallies):
            self._restore_state()
            first_us, last_us = t_us[[0, -1]] + (self._start_us or 0)
            raise SynthError(
                f"A frame between {first_us} and {last_us} us has a NaN, infinite or negative value. "
                "Radiance must be finite, and zero or more."
            )
        return [tally[pixel.EVENT_COUNT] for tally in tallies]

    def _restore_state(self) -> None:
        self._state[: pixel.CHANGING_ROWS] = self._saved_state
        self._clocks[:] = self._saved_clocks

    def _launch(self, blocks: list[pixel.Block]) -> None:
        if self._backend.name == "cuda":
            job = sensing.Sensing(blocks[0]._replace(codes=None, value_of_code=None))
            self._backend.run(sensing.sense_pixel, [(self._pixels, job)])  # type: ignore[attr-defined]
            return

        def run_share(share: int) -> None:
            block = blocks[share]
            block = block._replace(frames=_read_only(block.frames), codes=_read_only(block.codes))
            cpu.emulate_pixels(block, share, len(blocks), self._scratch[share])

        others = self._pool.map(run_share, range(1, len(blocks))) if self._pool else ()
        run_share(0)
        list(others)

    def _unpack(self, keys: Buffer) -> Events:
        return events_of_keys(keys, self._key_origin_us + (self._start_us or 0), self._labelled, self._backend)
