"""From a scene to a clip. High-rate frames are made in blocks, and dropped as soon as the sensor has seen them."""

import contextlib
from typing import Any

import numpy as np

from emulators.factory import frames_per_block, open_emulator, takes_code_values
from motions.body import poses_to_smpl
from renderers.filming import Renderer, exposure_times, film, frame_times_us, open_renderer
from renderers.labels import Labels
from renderers.scene import Scene
from synth.config import Config
from synth.sampling.scenes import Sample
from synth_core.backend import Backend, Buffer
from synth_core.clip import Clip
from synth_core.color import linear_to_srgb
from synth_core.errors import SynthError
from synth_core.events import Events, join_events, select_events

MOST_EVENTS_IN_A_CLIP = 500_000_000


def make_clip(config: Config, sample: Sample, backend: Backend) -> Clip:
    """Images and events stay on the backend's device. The small labels are NumPy arrays."""
    scene, clip = sample.scene, config.clip
    t_us = np.round(np.arange(clip.frames) * 1e6 / clip.fps).astype(np.int64)
    body, poses, views = scene.performance.body, scene.performance.poses(t_us / 1e6), scene.camera.views(t_us / 1e6)
    pose, transl = poses_to_smpl(body, poses)
    joints3d = views.to_camera(poses.joints)
    made = _label_images(config, scene, t_us, backend)
    if clip.makes("gray") or clip.makes("events"):
        with contextlib.closing(open_renderer(config.render.renderer, scene, backend, config.render.samples)) as renderer:
            made |= _film_clip(config, sample, renderer, t_us, backend)
    return Clip(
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


def _film_clip(config: Config, sample: Sample, renderer: Renderer, t_us: np.ndarray, backend: Backend) -> dict[str, Any]:
    clip, scene = config.clip, sample.scene
    size = clip.height, clip.width
    gray = backend.zeros((clip.frames, *size), np.uint8)
    shown = slice(clip.blank_columns, clip.width - clip.blank_columns)

    def expose(label: int, sharp: Buffer) -> None:
        if sample.exposure_s > 0:
            sharp = film(scene, renderer, backend, exposure_times(scene, t_us[label] / 1e6, sample.exposure_s)).mean(0)
        gray[label, :, shown] = backend.cast(linear_to_srgb(sharp[:, shown]) * 255 + 0.5, np.uint8)

    emulator = open_emulator(config.emulator, sample.sensor, size, backend) if clip.makes("events") else None
    moments_us = frame_times_us(scene, t_us, config.render.rate_hz, config.render.step_px) if emulator else t_us
    sample.params["render"] = {"frames": len(moments_us)}
    parts: list[Events] = []
    step = frames_per_block(size, backend)
    for first in range(0, len(moments_us), step):
        block_us = moments_us[first : first + step]
        radiance = film(scene, renderer, backend, block_us / 1e6)
        if clip.makes("gray"):
            for _, in_block, label in zip(*np.intersect1d(block_us, t_us, return_indices=True)):
                expose(label, radiance[in_block])
        if emulator:
            coded = takes_code_values(config.emulator, sample.sensor)
            parts.append(emulator.push(255 * linear_to_srgb(radiance) if coded else radiance, block_us))
            if sum(len(part["t"]) for part in parts) > MOST_EVENTS_IN_A_CLIP:
                raise SynthError(
                    f"A clip has more than the limit of {MOST_EVENTS_IN_A_CLIP:,} events. "
                    "Shorten it, raise the thresholds or lower the noise rates."
                )
    made = {"gray": gray} if clip.makes("gray") else {}
    if emulator:
        events = join_events([*parts, emulator.finish()])
        # Latency can stamp an event after the last label time, which belongs to no interval.
        events = select_events(events, slice(int((events["t"] <= int(t_us[-1])).sum())))
        if clip.blank_columns:
            events = select_events(events, (events["x"] >= shown.start) & (events["x"] < shown.stop))
        made["events"] = events
    return made
