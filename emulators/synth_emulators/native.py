"""The native emulator: keeps a sensor's state, and turns blocks of frames into sorted events."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from synth_core.backend import CPU, Backend, Buffer
from synth_core.errors import SynthError
from synth_core.events import Events, make_events
from synth_emulators.kernels import cpu, pixel
from synth_emulators.limits import HOT_RATE_SIGMA, EventBudget

LARGEST_SIDE = 1 << pixel.COORDINATE_BITS
MOST_EVENTS_IN_A_BLOCK = 1 << 28
_LONGEST_BLOCK_US = 1 << (62 - pixel.TIME_SHIFT)
_ROW_PADDING = 80  # Rows that lie a power of two apart would fight over the same cache sets.


def _initial_state(sensor: dict[str, Any], pixels: int) -> np.ndarray:
    def generator(stream: int) -> np.random.Generator:
        return np.random.default_rng([sensor["seed"], stream])

    def normal(stream: int, sigma: float) -> np.ndarray:
        return generator(stream).standard_normal(pixels, np.float32) * sigma if sigma else np.zeros(pixels, np.float32)

    def uneven(stream: int, mean_hz: float) -> np.ndarray:
        factors = np.exp(normal(stream, sensor["noise_spread_decades"] * math.log(10) * (mean_hz > 0)))
        return factors * (mean_hz / factors.mean())

    def some_pixels(stream: int, share: float) -> np.ndarray:
        return generator(stream).choice(pixels, round(share * pixels), replace=False)

    padded = CPU.zeros((pixel.ROWS, pixels - pixels % 16 + _ROW_PADDING), np.float32)
    state = padded[:, :pixels]
    for row, key in ((pixel.THRESHOLD_ON, "threshold_on"), (pixel.THRESHOLD_OFF, "threshold_off")):
        state[row] = np.maximum(sensor[key] + normal(row, sensor["threshold_sigma"]), min(0.01, sensor[key]))
    leak_hz = uneven(pixel.LEAK_PER_US, sensor["leak_hz"])
    hot = some_pixels(10, sensor["hot_fraction"])
    leak_hz[hot] = sensor["hot_hz"] * generator(11).lognormal(0, HOT_RATE_SIGMA, len(hot))
    state[pixel.LEAK_PER_US] = leak_hz * 1e-6 * state[pixel.THRESHOLD_ON]
    state[pixel.SHOTS_PER_US] = uneven(pixel.SHOTS_PER_US, sensor["shot_hz"]) * 1e-6
    state[pixel.CHANGE] = generator(pixel.CHANGE).random(pixels, np.float32)
    dead = some_pixels(12, sensor["dead_fraction"])
    state[pixel.THRESHOLD_ON, dead] = state[pixel.THRESHOLD_OFF, dead] = 1e9
    state[pixel.LEAK_PER_US, dead] = state[pixel.SHOTS_PER_US, dead] = 0
    return padded


class NativeEmulator:
    """Frames are float32 (N, H, W): radiance, or 0-255 values for the `linlog` response. Times strictly increase."""

    def __init__(self, sensor: dict[str, Any], height: int, width: int, backend: Backend, threads: int = 1) -> None:
        if max(height, width) > LARGEST_SIDE:
            raise SynthError(f"Frames of {width}x{height} are past the limit of {LARGEST_SIDE} pixels a side.")
        self.budget = EventBudget()
        self._backend = backend
        self._pixels = height * width
        self._labelled = sensor["label_noise"]
        self._model = pixel.Model(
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
        # Jitter and the tick can stamp an event this long before the frame that follows the last one pushed.
        self._hold_back_us = math.ceil(pixel.JITTER_REACH * sensor["jitter_us"]) + self._model.tick_us + 1
        self._state = backend.put(_initial_state(sensor, self._pixels))
        self._clocks = backend.zeros((self._pixels, 2), np.int64)
        self._saved_state = backend.empty((pixel.CHANGING_ROWS, self._state.shape[1]), np.float32)
        self._saved_clocks = backend.empty((self._pixels, 2), np.int64)
        shares = 1 if backend.name == "cuda" else min(threads, -(-self._pixels // cpu.TILE_PIXELS))
        self._keys = [backend.empty((4 * self._pixels // shares,), np.int64) for _ in range(shares)]
        self._scratch = [cpu.make_scratch() for _ in range(shares)]
        self._pool = ThreadPoolExecutor(shares - 1) if shares > 1 else None
        self._held = backend.empty((0,), np.int64)
        self._start_us: int | None = None
        self._last_us = 0  # since the start
        self._key_origin_us = -self._hold_back_us

    def push(self, frames: Buffer, t_us: np.ndarray) -> Events:
        """The events that no later frame can come before."""
        frames = frames.reshape(len(frames), self._pixels)
        if self._start_us is None:
            self._start_us = int(t_us[0])
            self._state[pixel.LEVEL, : self._pixels] = frames[0]
            frames, t_us = frames[1:], t_us[1:]
        if not len(frames):
            return self._unpack(self._held[:0])
        since_start_us = np.concatenate([[self._last_us], t_us - self._start_us])
        if since_start_us[-1] - self._last_us > _LONGEST_BLOCK_US:
            raise SynthError("The frames are hours apart. Check the unit of their times.")
        keys = self._backend.sorted([self._held, *self._run(frames, since_start_us)])
        self._last_us = int(since_start_us[-1])
        next_origin_us = self._last_us - self._hold_back_us
        next_origin_key = (next_origin_us - self._key_origin_us) << pixel.TIME_SHIFT
        ready = int((keys < next_origin_key).sum())
        events = self._unpack(keys[:ready])
        self._held, self._key_origin_us = keys[ready:] - next_origin_key, next_origin_us
        return events

    def finish(self) -> Events:
        held, self._held = self._held, self._held[:0]
        return self._unpack(held)

    def _run(self, frames: Buffer, t_us: np.ndarray) -> list[Buffer]:
        """When a buffer turns out too small, it grows and the block runs again from the saved state.

        The kernel counts on past the end of a buffer, so we know the count before taking memory for it.
        """
        self._saved_state[:], self._saved_clocks[:] = self._state[: pixel.CHANGING_ROWS], self._clocks
        inputs = self._model, frames, self._backend.put(t_us), self._state, self._clocks
        while True:
            blocks = [
                pixel.Block(*inputs, self._last_us == 0, self._key_origin_us, keys, self._backend.zeros((2,), np.int64))
                for keys in self._keys
            ]
            self._launch(blocks)
            counts, invalid = zip(*(block.tally.tolist() for block in blocks))
            all_stored = all(count < len(keys) for count, keys in zip(counts, self._keys))
            wanted = self.budget.has_room_for(sum(counts))
            if not any(invalid) and (all_stored or not wanted):
                self.budget.spend(sum(counts))
                return [keys[:count] for count, keys in zip(counts, self._keys)] if wanted else []
            self._state[: pixel.CHANGING_ROWS], self._clocks[:] = self._saved_state, self._saved_clocks
            if any(invalid):
                first_us, last_us = (int(t) + (self._start_us or 0) for t in t_us[[0, -1]])
                raise SynthError(
                    f"A frame between {first_us} and {last_us} us has a NaN, infinite or negative value. "
                    "Radiance must be finite, and zero or more."
                )
            if sum(counts) > MOST_EVENTS_IN_A_BLOCK:
                raise SynthError(
                    f"{len(frames)} frames gave more than the limit of {MOST_EVENTS_IN_A_BLOCK:,} events. "
                    "Raise the thresholds or lower the noise rates."
                )
            self._keys = [self._backend.empty((max(2 * n, len(k)),), np.int64) for n, k in zip(counts, self._keys)]

    def _launch(self, blocks: list[pixel.Block]) -> None:
        if self._backend.name == "cuda":
            from synth_core.cuda_backend import launch
            from synth_emulators.kernels import gpu

            launch(gpu.emulate_pixels, self._pixels, blocks[0])
            return

        def run_share(share: int) -> None:
            cpu.emulate_pixels(blocks[share], share, len(blocks), self._scratch[share])

        others = self._pool.map(run_share, range(1, len(blocks))) if self._pool else ()
        run_share(0)
        list(others)

    def _unpack(self, keys: Buffer) -> Events:
        low = self._backend.cast(keys, np.int32)
        columns = {
            "x": (low >> pixel.X_SHIFT) & (LARGEST_SIDE - 1),
            "y": (low >> pixel.Y_SHIFT) & (LARGEST_SIDE - 1),
            "t": (keys >> pixel.TIME_SHIFT) + (self._key_origin_us + (self._start_us or 0)),
            "p": (low & 2) > 0,
        }
        return make_events(columns | ({"signal": (low & 1) > 0} if self._labelled else {}))
