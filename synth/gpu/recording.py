"""The steps that make gray frames and events. `synth.recording` is the CPU's way."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from synth.config import Config
from synth.recording import gray_noise_generator, moments_to_film
from synth_core.gpu.arrays import DeviceArray
from synth_core.gpu.plan import Steps
from synth_emulators import light
from synth_emulators.factory import frames_per_block, takes_code_values
from synth_emulators.gpu.sensor import PlannedSensor
from synth_emulators.kernels.gpu import encoding
from synth_renderers.bisection import blocks_of
from synth_renderers.frame_rates import Moments, exposure_times
from synth_renderers.gpu.optics import plan_optics
from synth_renderers.gpu.renderer import PlannedRenderer
from synth_renderers.gpu.stage import PlannedStage
from synth_renderers.kernels.gpu import lenses
from synth_renderers.optics import Optics


class PlannedRecording:
    """A camera's `gray` frames, if they are wanted, and its `sensors`, each with room for `capacity` events."""

    def __init__(self, stage: PlannedStage, config: Config, sensors: Sequence[dict[str, Any]], capacity: int) -> None:
        self._plan, self._stage, self._config, self._settings = stage.plan, stage, config, sensors
        self._scene, self._camera = scene, camera = stage.stage.scene, stage.stage.camera
        self._optics = Optics(scene, camera)
        self._size = size = camera.height, camera.width
        self.gray: Any = self._plan.output((len(scene.t_us), *size), np.uint8) if config.clip.makes("gray") else None
        columns = slice(camera.blank_columns, camera.width - camera.blank_columns)
        self.sensors = [
            PlannedSensor(self._plan, sensor, size, capacity, int(scene.t_us[-1]), columns)
            for sensor in (sensors if config.clip.makes("events") else ())
        ]
        self.moments = moments_to_film(config, scene, camera)
        is_noisy = self.gray is not None and camera.gray_noise
        self._quantiles = self._plan.resident(light.normal_quantiles()) if is_noisy else np.zeros(0, np.float32)

    def add_to(self, steps: Steps) -> None:
        """Add all the steps."""
        plan, tolerance = self._plan, self._config.render.drawing_tolerance
        frames_at_once = frames_per_block(self._size, "cuda")
        is_exposed = self.gray is not None and self._camera.exposure_s > 0
        moments = self.moments if tolerance else Moments.all_whole(self.moments.t_us)
        blocks = list(blocks_of(moments, frames_at_once)) if self.sensors or not is_exposed else []
        exposures = self._exposures(frames_at_once) if is_exposed else []
        with plan.scope():
            renderer = PlannedRenderer(steps, self._stage, tolerance, [*blocks, *(own for own, _ in exposures)])
            filming, exposing = steps.group(), steps.group()
            for block in blocks:
                with plan.scope():
                    self._film(filming.group(), renderer, block, makes_gray=self.gray is not None and not is_exposed)
            for block, frames_of_labels in exposures:
                with plan.scope():
                    self._expose(exposing.group(), renderer, block, frames_of_labels)

    def _film(self, steps: Steps, renderer: PlannedRenderer, block: Moments, makes_gray: bool) -> None:
        radiance, tiles = renderer.draw(steps, block)
        plan_optics(self._plan, steps, self._optics, radiance)
        _, in_block, labels = np.intersect1d(block.t_us, self._scene.t_us, return_indices=True)
        # A block's first frame was the last of the one before.
        new = {int(label): radiance[int(frame)] for frame, label in zip(in_block, labels) if frame or not label}
        self._add_gray(steps, new if makes_gray else {})

        are_coded = [takes_code_values("native", sensor) for sensor in self._settings[: len(self.sensors)]]
        coded = self._plan.temporary(radiance.shape) if any(are_coded) else radiance
        job = encoding.Encoding(radiance.view((radiance.size,)), coded.view((radiance.size,)))
        steps.add(encoding.encode_value, radiance.size * any(are_coded), job)
        if self._scene.lighting.flicker_depth > 0:  # The sensor sees it in the tiles that were not drawn too.
            tiles = tiles[:0]
        sensing = steps.group()
        for sensor, is_coded in zip(self.sensors, are_coded):
            sensor.push(sensing.beside(), coded if is_coded else radiance, block.t_us, tiles)

    def _exposures(self, frames_at_once: int) -> list[tuple[Moments, dict[int, slice]]]:
        """Blocks of the moments whose means are the gray frames, each with the frames of its labels."""
        times_s = [exposure_times(self._scene, self._camera, t_us / 1e6) for t_us in self._scene.t_us]
        labels_at_once, blocks = max(1, frames_at_once // max(map(len, times_s))), []
        for first in range(0, len(times_s), labels_at_once):
            own_s = times_s[first : first + labels_at_once]
            edges = np.cumsum([0, *map(len, own_s)]).tolist()
            frames_of_labels = dict(enumerate(map(slice, edges, edges[1:]), first))
            blocks.append((Moments.all_whole(np.round(1e6 * np.concatenate(own_s)).astype(np.int64)), frames_of_labels))
        return blocks

    def _expose(self, steps: Steps, renderer: PlannedRenderer, block: Moments, frames_of: dict[int, slice]) -> None:
        sharp, _ = renderer.draw(steps, block)
        means = self._plan.temporary((len(frames_of), *self._size))
        jobs = {
            label: lenses.Exposing(sharp[own], means[place]) for place, (label, own) in enumerate(frames_of.items())
        }
        steps.add_all(lenses.expose_pixel, [(job.mean.size, job) for job in jobs.values()])
        plan_optics(self._plan, steps, self._optics, means)
        self._add_gray(steps, {label: job.mean for label, job in jobs.items()})

    def _add_gray(self, steps: Steps, radiance_of_labels: dict[int, DeviceArray]) -> None:
        camera, jobs = self._camera, []
        for label, radiance in radiance_of_labels.items():
            numbers, electrons = np.zeros((0, 0), np.uint16), 0.0
            if camera.gray_noise:
                rng = gray_noise_generator(self._settings[0], self._scene.t_us[label])
                numbers = light.noise_numbers(rng, self._size)
                electrons = light.electrons_at_white(self._scene.lighting.lux, camera.exposure_s)
            noise = numbers, self._quantiles, np.float32(electrons)
            jobs.append(encoding.GrayFrame(radiance, *noise, camera.blank_columns, self.gray[label]))
        steps.add_all(encoding.gray_pixel, [(math.prod(self._size), job) for job in jobs])
