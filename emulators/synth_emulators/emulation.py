"""`synth.emulate`: users' frames in, events out."""

import functools
import itertools
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import cv2
import loky
import numpy as np

from synth_core.backend import CPU, Buffer, is_tensor, to_numpy
from synth_core.devices import get_backend
from synth_core.draws import Draws
from synth_core.errors import SynthError
from synth_core.events import Events, events_to_host, join_events
from synth_emulators.config import EmulationConfig, draw_sensor, make_emulation_config
from synth_emulators.factory import Emulator, frames_per_block, open_emulator, takes_code_values
from synth_emulators.interpolation import FEWEST_PIXELS, Interpolator
from synth_emulators.limits import check_noise, noise_hz
from synth_emulators.native import NativeEmulator
from synth_emulators.sensor_window import SensorWindow, sensor_window
from synth_emulators.transfer import to_sensor_values, type_name, value_table

TimedFrames = tuple[Buffer, Any]  # (N, H, W) or RGB (N, H, W, 3), and N times in microseconds
Sensor = str | Mapping[str, Any] | None
Numbers = str | Sequence[int] | None

MOST_NOISE_BETWEEN_FRAMES = 50_000_000
MOST_NOISE_IN_A_CALL = 500_000_000
_NOISE_IN_A_BLOCK = 1 << 23  # A noisy sensor takes fewer frames at once, to stay near this many events.
_EVENTS_IN_A_BLOCK = 1 << 23  # Frames that turn out to give more are taken again, fewer at once.


def times_at_rate(fps: float, first: int, count: int) -> np.ndarray:
    """The times in microseconds of `count` frames, from frame number `first` on."""
    if not (math.isfinite(fps) and 0 < fps <= 1e6):
        raise SynthError(f"The frame rate must be above 0 and at most 1,000,000 a second, and is {fps}.")
    return np.round(np.arange(first, first + count) * 1e6 / fps).astype(np.int64)


class Emulation:
    """One sensor watching one sequence, which may come in blocks of any length."""

    def __init__(self, config: EmulationConfig) -> None:
        if config.emulator == "v2e":
            from synth_emulators.v2e_adapter import check_v2e

            check_v2e(dict(config.sensor))
        self.config = config
        self.sensor = draw_sensor(config.sensor, Draws(config.seed, "sensor"))
        self.code_values = takes_code_values(config.emulator, self.sensor)
        self.frames = 0  # how many so far
        self.last_us = 0
        self._frame_size = (0, 0)  # height and width
        self._backend = get_backend(config.device)
        self._previous: tuple[Buffer, np.ndarray | None] = None, None  # the last frame so far, and its table

    def run(self, blocks: Iterable[TimedFrames]) -> Iterator[Events]:
        """Events for each block of (frames, t_us), in order of time, and last those that the sensor held back."""
        emulator: Emulator | None = None
        interpolator: Interpolator | None = None
        for frames, t_us in blocks:
            frames = frames if is_tensor(frames) else np.asarray(frames)
            t_us = self._checked(frames, t_us)
            if not len(frames):
                continue
            quiet_step = self._frames_within_noise_limit(t_us)
            if emulator is None:
                emulator, interpolator = self._open()
            frames = frames[:, self._window.rows, self._window.columns]
            # Frames that need no conversion take no memory, so more can go at once.
            is_gray_float = frames.ndim == 3 and type_name(frames) == "float32"
            as_they_are = is_gray_float or self._value_table(emulator, frames) is not None
            step = min(quiet_step, frames_per_block(self._window.size, self._backend.name, 4 if as_they_are else 1))
            for first in range(0, len(frames), step):
                part, part_us = frames[first : first + step], t_us[first : first + step]
                table = self._value_table(emulator, part)
                values = self._values(part) if table is None else self._backend.put(part)
                if interpolator is None:
                    yield from self._push(emulator, values, part_us, table)
                else:
                    yield from self._push_interpolated(emulator, interpolator, values, part_us, table)
                self.frames += len(part)
                self.last_us = int(part_us[-1])
        if emulator is None or self.frames < 2:
            raise SynthError(f"Events come from change, so two frames or more are needed, and there are {self.frames}.")
        if interpolator is not None:
            interpolator.report()
        yield emulator.finish()

    @functools.cached_property
    def _window(self) -> SensorWindow:
        return sensor_window(self._frame_size, self.config.input)

    def _open(self) -> tuple[Emulator, Interpolator | None]:
        size, threads = self._window.size, loky.cpu_count()
        emulator = open_emulator(self.config.emulator, self.sensor, size, self._backend, threads)
        if not self.config.input.interpolate or math.prod(size) < FEWEST_PIXELS:
            return emulator, None
        whole_frames = not isinstance(emulator, NativeEmulator)
        return emulator, Interpolator(size, self.config.input.step_px, whole_frames, threads)

    def _values(self, frames: Buffer) -> Buffer:
        """Cropped frames as the sensor takes them. They are resized after decoding, since it is light that adds up."""
        encoding = self.config.input.transfer, self.code_values
        if not self._window.resizes:
            return to_sensor_values(frames, *encoding, self._backend)
        resized = [self._window.resized(to_sensor_values(frame[None], *encoding, CPU)[0]) for frame in frames]
        return self._backend.put(np.stack(resized))

    def _value_table(self, emulator: Emulator, frames: Buffer) -> np.ndarray | None:
        """The table with which the emulator takes these frames as they are, if there is one."""
        if not isinstance(emulator, NativeEmulator) or self._window.resizes:
            return None
        return value_table(frames, self.config.input.transfer, self.code_values, self._backend)

    def _push(self, emulator: Emulator, values: Buffer, t_us: np.ndarray, table: np.ndarray | None) -> Iterable[Events]:
        """The events of frames that are the sensor's values, or else indices into `table`."""
        if not len(values):
            return []
        if not isinstance(emulator, NativeEmulator):
            return [emulator.push(values, t_us)]
        return emulator.push_in_parts(values, t_us, _EVENTS_IN_A_BLOCK, table)

    def _push_interpolated(
        self, emulator: Emulator, interpolator: Interpolator, values: Buffer, t_us: np.ndarray, table: np.ndarray | None
    ) -> Iterator[Events]:
        """As `_push`, with new frames where the motion needs them. Stretches that need none go at once."""

        def on_host(frame: Buffer, frame_table: np.ndarray | None) -> np.ndarray:
            return to_numpy(frame) if frame_table is None else cv2.LUT(frame, frame_table)

        def pair_ending_at(index: int) -> list[np.ndarray]:
            before = on_host(values[index - 1], table) if index else on_host(*self._previous)
            return [before, on_host(values[index], table)]

        pushed = 0
        edges_us = [self.last_us, *t_us.tolist()]
        for index in range(0 if self.frames else 1, len(values)):
            all_steps = interpolator.steps(functools.partial(pair_ending_at, index), *edges_us[index : index + 2])
            if all_steps is None:
                continue
            yield from self._push(emulator, values[pushed:index], t_us[pushed:index], table)
            for steps in all_steps:
                yield emulator.push(self._backend.put(steps.frames), steps.t_us, self._backend.put(steps.tiles))
            pushed = index + 1
        yield from self._push(emulator, values[pushed:], t_us[pushed:], table)
        self._previous = values[-1] * 1, table  # A copy, as the caller may fill the same buffer again.

    def _frames_within_noise_limit(self, t_us: np.ndarray) -> int:
        """How many of these frames can go at once. Raises if their noise is past a limit."""
        pixels = math.prod(self._window.size)
        longest_gap_s = np.diff(t_us, prepend=self.last_us if self.frames else t_us[0]).max() / 1e6
        check_noise(self.sensor, pixels, longest_gap_s, MOST_NOISE_BETWEEN_FRAMES, "between two frames")
        duration_s = (t_us[-1] - t_us[0]) / 1e6
        check_noise(self.sensor, pixels, duration_s, MOST_NOISE_IN_A_CALL, f"for {len(t_us)} frames given at once")
        noise_per_frame = noise_hz(self.sensor) * pixels * longest_gap_s
        return max(1, int(_NOISE_IN_A_BLOCK / max(noise_per_frame, 1)))

    def _checked(self, frames: Buffer, times: Any) -> np.ndarray:
        """The times as whole microseconds. Raises unless they and the frames fit each other, and those before."""
        shape = tuple(frames.shape)
        if len(shape) < 3 or shape[3:] not in ((), (3,)) or 0 in shape[1:]:
            raise SynthError(f"Frames must be (N, H, W), or RGB (N, H, W, 3), and are {shape}.")
        if self.frames and shape[1:3] != self._frame_size:
            height, width = self._frame_size
            raise SynthError(
                f"Frame {self.frames} is {shape[2]}x{shape[1]}, and those before it are {width}x{height}. "
                "All must be of one size."
            )
        self._frame_size = shape[1], shape[2]
        times = np.atleast_1d(to_numpy(times))
        if times.shape != shape[:1] or not (np.abs(times) < 2**62).all():
            raise SynthError(
                f"{shape[0]} frames need {shape[0]} finite times in microseconds; those given are {times.shape}."
            )
        t_us = (np.round(times) if times.dtype.kind == "f" else times).astype(np.int64)
        earlier_us = np.concatenate([[self.last_us] if self.frames else t_us[:1] - 1, t_us[:-1]])
        if len(backwards := np.flatnonzero(t_us <= earlier_us[: len(t_us)])):
            at = backwards[0]
            raise SynthError(
                f"Times must increase by a microsecond or more, and frame {self.frames + at} is at {t_us[at]} us, "
                f"after one at {earlier_us[at]} us. Check their order and their unit."
            )
        return t_us


def emulate_blocks(
    blocks: Iterable[TimedFrames],
    sensor: Sensor = None,
    seed: int = 0,
    transfer: str = "auto",
    device: str | None = None,
    emulator: str = "native",
    *,
    interpolate: bool = True,
    size: Numbers = None,
    crop: Numbers = None,
) -> Iterator[Events]:
    """Events for each (frames, t_us) of an input of any length. How it is split changes nothing. See `emulate`."""
    blocks = iter(blocks)
    head = list(itertools.islice(blocks, 1))
    on_gpu = any(getattr(frames, "is_cuda", False) for frames, _ in head)
    frames_device = str(head[0][0].device) if on_gpu else "cpu"
    options: dict[str, Any] = {"seed": seed, "device": device or frames_device, "emulator": emulator}
    options |= {"input.transfer": transfer, "input.interpolate": interpolate, "input.size": size, "input.crop": crop}
    config = make_emulation_config(options | ({"sensor": sensor} if sensor else {}))
    results = Emulation(config).run(itertools.chain(head, blocks))
    return results if on_gpu else map(events_to_host, results)


def _timed(frames: Any, t_us: Any, fps: float | None) -> Iterator[TimedFrames]:
    """Blocks of (frames, t_us): one for an array, and one for each frame of any other iterable."""
    if hasattr(frames, "shape"):
        yield frames, times_at_rate(fps, 0, len(frames)) if fps is not None else t_us
        return
    times = iter(t_us) if fps is None else (times_at_rate(fps, index, 1)[0] for index in itertools.count())
    for index, frame in enumerate(frames):
        if (time := next(times, None)) is None:
            raise SynthError(f"There are more frames than the {index} times in t_us.")
        yield (frame if is_tensor(frame) else np.asarray(frame))[None], time
    if fps is None and next(times, None) is not None:
        raise SynthError("There are more times in t_us than frames.")


def emulate(
    frames: Any,
    t_us: Any = None,
    *,
    fps: float | None = None,
    sensor: Sensor = None,
    seed: int | Sequence[int] = 0,
    transfer: str = "auto",
    device: str | None = None,
    emulator: str = "native",
    interpolate: bool = True,
    size: Numbers = None,
    crop: Numbers = None,
) -> Events | list[Events]:
    """The events that a sensor gives for these frames, sorted by time.

    `frames` is an array or tensor (N, H, W), RGB (N, H, W, 3), or any iterable of frames, at the times `t_us` or the
    rate `fps`. A batch (B, N, H, W) gives a list, and takes one `seed` and one `t_us` for all, or B of them.
    `sensor` is a preset's name, or keys such as `{"name": "ideal", "threshold_on": 0.3}`. The work is done where the
    frames are, unless `device` says otherwise. Tensors on a GPU give a dict of tensors, and all else an array.

    Where things move by more than a pixel a frame, frames are added along the motion, unless `interpolate` is false.
    `crop` is (x, y, width, height). `size` is the sensor's (width, height) or a camera's name: the frames are cut to
    its shape about their middle, and resized.
    """
    if isinstance(frames, str | os.PathLike):
        raise SynthError("synth.emulate takes frames in memory. For a video or a folder, use synth.emulate_file.")
    options: dict[str, Any] = {"sensor": sensor, "transfer": transfer, "device": device, "emulator": emulator}
    options |= {"interpolate": interpolate, "size": size, "crop": crop}
    if (t_us is None) == (fps is None):
        raise SynthError("Give either t_us, each frame's time in microseconds, or fps.")
    shape = tuple(getattr(frames, "shape", ()))
    gray_shape = shape[:-1] if shape[-1:] == (3,) else shape
    if len(gray_shape) == 4:  # a batch
        seeds = [seed] * len(frames) if np.ndim(seed) == 0 else list(np.asarray(seed))
        times = t_us if t_us is not None and np.ndim(t_us[0]) else [t_us] * len(frames)
        if not len(seeds) == len(times) == len(frames):
            raise SynthError(f"A batch of {len(frames)} takes one seed and one t_us, or {len(frames)} of them.")
        return [
            emulate(clip, clip_us, fps=fps, seed=clip_seed, **options)
            for clip, clip_us, clip_seed in zip(frames, times, seeds)
        ]
    blocks = _timed(frames, t_us, fps)
    return join_events(list(emulate_blocks(blocks, seed=np.asarray(seed).item(), **options)))
