"""Gray frames and events on the CPU. High-rate frames are made in blocks, and dropped once they are sensed."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from synth.config import Config
from synth.plugins import Plugins
from synth_core.backend import CPU, Buffer
from synth_core.color import linear_to_srgb
from synth_core.draws import Draws
from synth_core.errors import SynthError
from synth_core.events import Events, join_events
from synth_emulators.custom import CustomEmulator
from synth_emulators.factory import Emulator, frames_per_block, open_emulator, takes_code_values
from synth_emulators.light import with_gray_noise
from synth_renderers.cameras import Camera
from synth_renderers.filming import Renderer, film
from synth_renderers.frame_rates import Moments, exposure_times, high_rate_moments
from synth_renderers.optics import Optics
from synth_renderers.scene import Scene

MOST_EVENTS_IN_A_CLIP = 500_000_000
_EVENTS_ALWAYS_KEPT = 1 << 24  # About 200 MB. Up to here, a clip may gather events at any pace.


def too_many_events() -> SynthError:
    """The error for a clip that passes the limit."""
    return SynthError(
        f"A clip has more than the limit of {MOST_EVENTS_IN_A_CLIP:,} events. "
        "Shorten it, raise the thresholds or lower the noise rates."
    )


def moments_to_film(config: Config, scene: Scene, camera: Camera) -> Moments:
    """The high-rate moments, or with no events just the label times."""
    if config.clip.makes("events"):
        return high_rate_moments(scene, camera, config.render.rate_hz, config.render.step_px)
    return Moments.all_whole(scene.t_us)


def gray_noise_generator(sensor: dict[str, Any], t_us: int) -> np.random.Generator:
    """The source of one gray frame's noise."""
    return Draws(sensor["seed"], int(t_us)).generator("gray")


@dataclass(frozen=True)
class Recording:
    """What a camera recorded. What the config does not ask for is None."""

    gray: Buffer
    events: list[Events]  # for each sensor
    rendered_frames: int


@dataclass(frozen=True)
class Recorder:
    """Films a scene with one of its cameras."""

    config: Config
    scene: Scene
    camera: Camera
    renderer: Renderer
    plugins: Plugins

    @property
    def _size(self) -> tuple[int, int]:
        return self.camera.height, self.camera.width

    @property
    def _columns(self) -> slice:
        return slice(self.camera.blank_columns, self.camera.width - self.camera.blank_columns)

    @functools.cached_property
    def _optics(self) -> Optics:
        return Optics(self.scene, self.camera)

    def _open_emulator(self, sensor: dict[str, Any]) -> Emulator:
        if self.plugins.sensor_model:
            return CustomEmulator(self.plugins.sensor_model, sensor["seed"], self._size)
        return open_emulator(self.config.emulator, sensor, self._size, CPU)

    def _as_input(self, sensor: dict[str, Any], radiance: Buffer) -> Buffer:
        coded = not self.plugins.sensor_model and takes_code_values(self.config.emulator, sensor)
        return 255 * linear_to_srgb(radiance) if coded else radiance

    def _exposed(self, t_us: int, instant: Buffer, sensor: dict[str, Any]) -> Buffer:
        """The columns of a gray frame that are not blank."""
        radiance, exposure_s = instant, self.camera.exposure_s
        if exposure_s > 0:
            moments = self.renderer.render(exposure_times(self.scene, self.camera, t_us / 1e6))
            radiance = self._optics.apply(moments.mean(0)[None])[0]
        if self.camera.gray_noise:
            radiance = with_gray_noise(
                radiance, self.scene.lighting.lux, exposure_s, gray_noise_generator(sensor, t_us)
            )
        return CPU.cast(linear_to_srgb(radiance[:, self._columns]) * 255 + 0.5, np.uint8)

    def _finished(self, emulator: Emulator, blocks: list[Events]) -> Events:
        events = join_events([*blocks, emulator.finish()])
        # Latency can stamp an event after the last label time, which belongs to no interval.
        events = events[: int((events["t"] <= int(self.scene.t_us[-1])).sum())]
        if self.camera.blank_columns:
            events = events[(events["x"] >= self._columns.start) & (events["x"] < self._columns.stop)]
        return events

    def record(self, sensors: Sequence[dict[str, Any]], known_to_fit: bool = False) -> Recording:
        """The gray frames, and the events of each of several sensors behind the same lens.

        Events that come at a pace that would pass the limit are only counted, so that a refusal costs no memory.
        If the pace slows and the clip fits after all, it is filmed again.
        """
        clip, label_us = self.config.clip, self.scene.t_us
        gray = CPU.zeros((len(label_us), *self._size), np.uint8) if clip.makes("gray") else None
        emulators = [self._open_emulator(sensor) for sensor in sensors] if clip.makes("events") else []
        moments = moments_to_film(self.config, self.scene, self.camera)
        blocks: list[list[Events]] = [[] for _ in emulators]
        frames_at_once = frames_per_block(self._size, "cpu")
        for block_us, sharp, tiles in film(self.renderer, moments, frames_at_once):
            radiance = self._optics.apply(sharp)
            if self.scene.lighting.flicker_depth > 0:  # The sensor sees it in the tiles that were not drawn too.
                tiles = None
            if gray is not None:
                for t_us, in_block, label in zip(*np.intersect1d(block_us, label_us, return_indices=True)):
                    gray[label, :, self._columns] = self._exposed(t_us, radiance[in_block], sensors[0])
            share_of_limit = 1 if known_to_fit else int(block_us[-1]) / int(label_us[-1])
            for emulator, sensor, events in zip(emulators, sensors, blocks):
                emulator.budget.most_kept = max(_EVENTS_ALWAYS_KEPT, share_of_limit * MOST_EVENTS_IN_A_CLIP)
                events.append(emulator.push(self._as_input(sensor, radiance), block_us, tiles))
            if any(emulator.budget.count > MOST_EVENTS_IN_A_CLIP for emulator in emulators):
                raise too_many_events()
        if any(emulator.budget.exceeded for emulator in emulators):
            blocks.clear()
            return self.record(sensors, known_to_fit=True)
        return Recording(gray, list(map(self._finished, emulators, blocks)) or [None] * len(sensors), len(moments.t_us))
