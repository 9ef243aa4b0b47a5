"""From a scene to a clip. High-rate frames are made in blocks, and dropped as soon as the sensor has seen them."""

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np

from synth.config import Config
from synth.mask_damage import damaged
from synth.sampling.scenes import Sample
from synth_core.backend import Backend, Buffer, to_numpy
from synth_core.clip import Clip
from synth_core.color import linear_to_srgb
from synth_core.errors import SynthError
from synth_core.events import Events, join_events
from synth_emulators.custom import CustomEmulator
from synth_emulators.factory import Emulator, frames_per_block, open_emulator, takes_code_values
from synth_emulators.limits import check_noise
from synth_motions.body import poses_to_smpl
from synth_renderers.filming import Renderer, exposure_times, film, frame_times_us, open_renderer
from synth_renderers.labels import Labels
from synth_renderers.scene import Scene

MOST_EVENTS_IN_A_CLIP = 500_000_000
_EVENTS_ALWAYS_KEPT = 1 << 24  # About 200 MB. Up to here, a clip may gather events at any pace.


def check_expected_events(config: Config) -> None:
    """Refuse a sensor whose noise alone would put a clip past the limit."""
    clip = config.clip
    if clip.makes("events"):
        check_noise(dict(config.sensor), clip.width * clip.height, clip.duration_s, MOST_EVENTS_IN_A_CLIP, "in a clip")


def make_clip(config: Config, sample: Sample, backend: Backend) -> Clip:
    """Images and events stay on the backend's device. The small labels are NumPy arrays."""
    return make_variants(config, [sample], backend)[0]


def make_variants(config: Config, samples: list[Sample], backend: Backend) -> list[Clip]:
    """Samples that differ in their sensor and mask damage alone share one rendering."""
    sample = samples[0]
    scene, clip = sample.scene, config.clip
    t_us = np.round(np.arange(clip.frames) * 1e6 / clip.fps).astype(np.int64)
    body, poses, views = scene.performance.body, scene.performance.poses(t_us / 1e6), scene.camera.views(t_us / 1e6)
    pose, transl = poses_to_smpl(body, poses)
    joints3d = views.to_camera(poses.joints)
    made = _label_images(config, scene, t_us, backend)
    events: list[Events] = [None] * len(samples)
    if clip.makes("gray") or clip.makes("events"):
        with contextlib.closing(
            open_renderer(config.render.renderer, scene, backend, config.render.samples)
        ) as renderer:
            made["gray"], events = _film_clip(config, samples, renderer, t_us, backend)
    shared = Clip(
        width=clip.width,
        height=clip.height,
        motion=sample.params["motion"]["id"],
        motion_start_s=sample.params["motion"]["start_s"],
        backend=backend.name,
        params=sample.params,
        t_us=t_us,
        betas=body.betas,
        pose=pose,
        transl=transl,
        joints3d=joints3d.astype(np.float32),
        joints2d=views.to_pixels(joints3d).astype(np.float32),
        K=views.K.astype(np.float32),
        T_camera_world=views.T_camera_world.astype(np.float32),
        distortion=views.opencv_distortion().astype(np.float32),
        boxes=scene.boxes,
        **made,
    )
    return [
        replace(
            shared, params=own.params, events=own_events, silhouette=_mask(shared.silhouette, own.mask_damage, backend)
        )
        for own, own_events in zip(samples, events)
    ]


def _mask(silhouette: Buffer, damage: dict[str, Any], backend: Backend) -> Buffer:
    if silhouette is None or not any(amount for key, amount in damage.items() if key != "seed"):
        return silhouette
    return backend.put(damaged(to_numpy(silhouette), **damage))


def _label_images(config: Config, scene: Scene, t_us: np.ndarray, backend: Backend) -> dict[str, Any]:
    clip = config.clip
    size = clip.height, clip.width
    types = {"silhouette": np.uint8, "parts": np.uint8, "depth": np.float32}
    made = {name: backend.empty((clip.frames, *size), dtype) for name, dtype in types.items() if clip.makes(name)}
    per_frame = list(made)
    if clip.makes("flow"):
        made["flow"] = backend.empty((clip.frames - 1, *size, 2), np.float16)
        made["flow_valid"] = backend.empty((clip.frames - 1, *size), np.uint8)
    made["joints_visible"] = np.empty((clip.frames, len(scene.performance.body.joints)), np.uint8)
    step = frames_per_block(size, backend) // 2
    for first in range(0, clip.frames - 1, step):
        t_s = t_us[first : first + step + 1] / 1e6
        performance = scene.performance
        labels = Labels(performance.body, scene.boxes, performance.poses(t_s), scene.camera.views(t_s), backend)
        for name in (*per_frame, "joints_visible"):
            made[name][first : first + len(t_s)] = getattr(labels, name)
        if clip.makes("flow"):
            starts = np.arange(len(t_s) - 1)
            pairs = slice(first, first + len(starts))
            made["flow"][pairs], made["flow_valid"][pairs] = labels.flow(np.stack([starts, starts + 1], 1))
    return made


def _open_emulator(config: Config, sample: Sample, backend: Backend) -> Emulator:
    size = config.clip.height, config.clip.width
    if sample.plugins.sensor_model:
        return CustomEmulator(sample.plugins.sensor_model, sample.sensor["seed"], size, backend)
    return open_emulator(config.emulator, sample.sensor, size, backend)


def _film_clip(
    config: Config, samples: list[Sample], renderer: Renderer, t_us: np.ndarray, backend: Backend, fits: bool = False
) -> tuple[Buffer, list[Events]]:
    """The gray frames, and each sample's events. Either is None if the config does not ask for it.

    Events that come at a pace that would pass the limit are only counted, so that a refusal costs no memory.
    If the pace slows and the clip `fits` after all, it is filmed again.
    """
    clip, sample, scene = config.clip, samples[0], samples[0].scene
    size = clip.height, clip.width
    gray = backend.zeros((clip.frames, *size), np.uint8)
    shown = slice(clip.blank_columns, clip.width - clip.blank_columns)

    def expose(label: int, sharp: Buffer) -> None:
        if sample.exposure_s > 0:
            sharp = film(scene, renderer, backend, exposure_times(scene, t_us[label] / 1e6, sample.exposure_s)).mean(0)
        gray[label, :, shown] = backend.cast(linear_to_srgb(sharp[:, shown]) * 255 + 0.5, np.uint8)

    emulators = [_open_emulator(config, own, backend) for own in samples if clip.makes("events")]
    moments_us = frame_times_us(scene, t_us, config.render.rate_hz, config.render.step_px) if emulators else t_us
    for own in samples:
        own.params["render"] = {"frames": len(moments_us)}
    parts: list[list[Events]] = [[] for _ in emulators]
    step = frames_per_block(size, backend)
    for first in range(0, len(moments_us), step):
        block_us = moments_us[first : first + step]
        radiance = film(scene, renderer, backend, block_us / 1e6)
        if clip.makes("gray"):
            for _, in_block, label in zip(*np.intersect1d(block_us, t_us, return_indices=True)):
                expose(label, radiance[in_block])
        share_of_limit = MOST_EVENTS_IN_A_CLIP * int(block_us[-1]) / int(t_us[-1])
        for number, (emulator, own) in enumerate(zip(emulators, samples)):
            emulator.budget.most_kept = MOST_EVENTS_IN_A_CLIP if fits else max(_EVENTS_ALWAYS_KEPT, share_of_limit)
            coded = not own.plugins.sensor_model and takes_code_values(config.emulator, own.sensor)
            parts[number].append(emulator.push(255 * linear_to_srgb(radiance) if coded else radiance, block_us))
        if any(emulator.budget.count > MOST_EVENTS_IN_A_CLIP for emulator in emulators):
            raise SynthError(
                f"A clip has more than the limit of {MOST_EVENTS_IN_A_CLIP:,} events. "
                "Shorten it, raise the thresholds or lower the noise rates."
            )
    if any(emulator.budget.exceeded for emulator in emulators):
        parts.clear()
        return _film_clip(config, samples, renderer, t_us, backend, fits=True)

    def finished(emulator: Emulator, blocks: list[Events]) -> Events:
        events = join_events([*blocks, emulator.finish()])
        # Latency can stamp an event after the last label time, which belongs to no interval.
        events = events[: int((events["t"] <= int(t_us[-1])).sum())]
        return events[(events["x"] >= shown.start) & (events["x"] < shown.stop)] if clip.blank_columns else events

    return gray if clip.makes("gray") else None, list(map(finished, emulators, parts)) or [None] * len(samples)
