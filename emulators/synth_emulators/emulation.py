"""`synth.emulate`: users' frames in, events out."""

import itertools
import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import loky
import numpy as np

from synth_core.backend import Buffer, is_tensor, to_numpy
from synth_core.devices import get_backend
from synth_core.draws import Draws
from synth_core.errors import SynthError
from synth_core.events import Events, events_to_host, join_events
from synth_emulators import undersampling
from synth_emulators.config import EmulationConfig, draw_sensor, make_emulation_config
from synth_emulators.factory import Emulator, frames_per_block, open_emulator, takes_code_values
from synth_emulators.limits import check_noise, noise_hz
from synth_emulators.native import NativeEmulator
from synth_emulators.transfer import to_sensor_values, type_name, value_table

log = logging.getLogger("synth")

TimedFrames = tuple[Buffer, Any]  # (N, H, W) or RGB (N, H, W, 3), and N times in microseconds
Sensor = str | Mapping[str, Any] | None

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

    def __init__(self, config: EmulationConfig, watch_motion: bool = True) -> None:
        if config.emulator == "v2e":
            from synth_emulators.v2e_adapter import check_v2e

            check_v2e(dict(config.sensor))
        self.config = config
        self.sensor = draw_sensor(config.sensor, Draws(config.seed, "sensor"))
        self.code_values = takes_code_values(config.emulator, self.sensor)
        self.frames = 0  # how many so far
        self.last_us = 0
        self.size = (0, 0)  # height and width
        self._backend = get_backend(config.device)
        self._previous: Buffer = None
        self._watching = watch_motion

    def run(self, blocks: Iterable[TimedFrames]) -> Iterator[Events]:
        """Events for each block of (frames, t_us), in order of time, and last those that the sensor held back."""
        emulator: Emulator | None = None
        for frames, t_us in blocks:
            frames = frames if is_tensor(frames) else np.asarray(frames)
            t_us = self._checked(frames, t_us)
            if not len(frames):
                continue
            quiet_step = self._frames_within_noise_limit(t_us)
            emulator = emulator or open_emulator(
                self.config.emulator, self.sensor, self.size, self._backend, loky.cpu_count()
            )
            # Frames that need no conversion take no memory, so more can go at once.
            is_gray_float = frames.ndim == 3 and type_name(frames) == "float32"
            as_they_are = is_gray_float or self._value_table(emulator, frames) is not None
            step = min(quiet_step, frames_per_block(self.size, self._backend, 4 if as_they_are else 1))
            for first in range(0, len(frames), step):
                part = frames[first : first + step]
                yield from self._push(emulator, part, t_us[first : first + step])
                self._watch_motion(part)
                self.frames += len(part)
            self.last_us = int(t_us[-1])
        if emulator is None or self.frames < 2:
            raise SynthError(f"Events come from change, so two frames or more are needed, and there are {self.frames}.")
        yield emulator.finish()

    def _values(self, frames: Buffer) -> Buffer:
        return to_sensor_values(frames, self.config.input.transfer, self.code_values, self._backend)

    def _value_table(self, emulator: Emulator, frames: Buffer) -> np.ndarray | None:
        """The table with which the emulator takes these frames as they are, if there is one."""
        if not isinstance(emulator, NativeEmulator):
            return None
        return value_table(frames, self.config.input.transfer, self.code_values, self._backend)

    def _push(self, emulator: Emulator, frames: Buffer, t_us: np.ndarray) -> Iterable[Events]:
        if not isinstance(emulator, NativeEmulator):
            return [emulator.push(self._values(frames), t_us)]
        table = self._value_table(emulator, frames)
        values = self._values(frames) if table is None else self._backend.put(frames)
        return emulator.push_in_parts(values, t_us, _EVENTS_IN_A_BLOCK, table)

    def _frames_within_noise_limit(self, t_us: np.ndarray) -> int:
        """How many of these frames can go at once. Raises if their noise is past a limit."""
        pixels = self.size[0] * self.size[1]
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
        if self.frames and shape[1:3] != self.size:
            raise SynthError(
                f"Frame {self.frames} is {shape[2]}x{shape[1]}, and those before it are {self.size[1]}x{self.size[0]}. "
                "All must be of one size."
            )
        self.size = shape[1], shape[2]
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

    def _watch_motion(self, frames: Buffer) -> None:
        """Warn, once, if things move by more than a pixel a frame."""
        first_with_predecessor = 0 if self.frames else 1
        for index in range(first_with_predecessor, len(frames)):
            if self._watching and undersampling.is_checked(self.frames + index):
                before = self._values(frames[index - 1 : index]) if index else self._previous
                after = self._values(frames[index : index + 1])
                if (moved_px := undersampling.motion_px(to_numpy(before[0]), to_numpy(after[0]))) > 1:
                    self._watching = False
                    log.warning(
                        "The input is too slow for its motion: things move about %d px or more at frame %d, so events "
                        "will come in stripes. Use a frame rate at which nothing moves over 1 px a frame.",
                        moved_px, self.frames + index,
                    )  # fmt: skip
        if self._watching and undersampling.is_checked(self.frames + len(frames)):
            self._previous = self._values(frames[-1:]) * 1  # A copy, as the caller may fill the same buffer again.


def emulate_blocks(
    blocks: Iterable[TimedFrames],
    sensor: Sensor = None,
    seed: int = 0,
    transfer: str = "auto",
    device: str | None = None,
    emulator: str = "native",
) -> Iterator[Events]:
    """Events for each (frames, t_us) of an input of any length. How it is split changes nothing. See `emulate`."""
    blocks = iter(blocks)
    head = list(itertools.islice(blocks, 1))
    on_gpu = any(getattr(frames, "is_cuda", False) for frames, _ in head)
    frames_device = str(head[0][0].device) if on_gpu else "cpu"
    options = {"seed": seed, "device": device or frames_device, "emulator": emulator, "input.transfer": transfer}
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
) -> Events | list[Events]:
    """The events that a sensor gives for these frames, sorted by time.

    `frames` is an array or tensor (N, H, W), RGB (N, H, W, 3), or any iterable of frames, at the times `t_us` or the
    rate `fps`. A batch (B, N, H, W) gives a list, and takes one `seed` and one `t_us` for all, or B of them.
    `sensor` is a preset's name, or keys such as `{"name": "ideal", "threshold_on": 0.3}`. The work is done where the
    frames are, unless `device` says otherwise. Tensors on a GPU give a dict of tensors, and all else an array.
    """
    if (t_us is None) == (fps is None):
        raise SynthError("Give either t_us, each frame's time in microseconds, or fps.")
    shape = tuple(getattr(frames, "shape", ()))
    gray_shape = shape[:-1] if shape[-1:] == (3,) else shape
    if len(gray_shape) == 4:  # a batch
        seeds = [seed] * len(frames) if np.ndim(seed) == 0 else list(np.asarray(seed))
        times = t_us if t_us is not None and np.ndim(t_us[0]) else [t_us] * len(frames)
        if not len(seeds) == len(times) == len(frames):
            raise SynthError(f"A batch of {len(frames)} takes one seed and one t_us, or {len(frames)} of them.")
        options: dict[str, Any] = {
            "fps": fps,
            "sensor": sensor,
            "transfer": transfer,
            "device": device,
            "emulator": emulator,
        }
        return [
            emulate(clip, clip_us, seed=clip_seed, **options) for clip, clip_us, clip_seed in zip(frames, times, seeds)
        ]
    blocks = _timed(frames, t_us, fps)
    return join_events(list(emulate_blocks(blocks, sensor, np.asarray(seed).item(), transfer, device, emulator)))
