"""Requests that between them reach every GPU kernel. They are small, and their sizes fit no tile."""

import functools
import importlib
import pkgutil
from dataclasses import replace

import numpy as np

from synth import Box, Glow, Mesh, Pattern, Trajectory
from synth.config import make_config
from synth.gpu.request import Request
from synth.sampling.props.prop import sphere
from synth.sampling.scenes import SceneSampler
from synth_core.gpu.kernel import GpuKernel

SIZE = {"clip.width": 75, "clip.height": 50, "clip.frames": 4, "clip.depth": True, "clip.parts": True}
FISHEYE = {
    "camera.intrinsics": [20, 20, 37, 25],
    "camera.distortion_coeffs": [-0.03, 0.01, -0.004, 0.0005],
    "camera.model": "equidistant",
}
RADTAN = {"camera.intrinsics": [63, 62, 35, 26], "camera.distortion_coeffs": [-0.38, 0.17, 0.002, -0.001, -0.02]}
CONFIGS = {
    "standard, in two blocks": {"preset": "standard", "clip.frames": 6},
    "a lively place": {
        "camera.path": "orbit",
        "camera.speed": 3,
        "scene.occluders": 1,
        "scene.patches": 3,
        "scene.shadow": 0.5,
        "scene.outdoor_share": 0,
        "sensor": {"name": "dvxplorer", "label_noise": True},
        "clip.blank_columns": 3,
        "render.exposure_ms": 5,
    },
    "three people through a lens": RADTAN | {"scene.people": 3, "camera.fill": 1.3, "camera.path": "orbit"},
    "a fisheye outdoors": FISHEYE
    | {"scene.outdoor_share": 1, "sensor": "v2e", "render.rate_hz": 100, "scene.flicker": 0.2},
    "nobody": {"scene.people": 0, "scene.props": 0, "clip.outputs": ["gray", "flow"]},
    "masks, in two blocks": {
        "clip.outputs": ["silhouette", "bare_silhouette"],
        "clip.frames": 132,
        "clip.fps": 100,
        "clip.depth": False,
        "clip.parts": False,
        "clip.joint_rate_hz": 250,
        "mask.holes": 0.1,
    },
    "joints alone": {"clip.outputs": [], "clip.depth": False, "clip.parts": False, "scene.people": 2, "camera.fill": 2},
}


def with_lively_place(scene):
    """A glossy floor, and a flickering screen and a tumbling mesh in the upper corners of the view."""
    views = scene.cameras[0].views(np.zeros(1))
    pixels = np.array([[0.15, 0.2], [0.85, 0.2]]) * [views.width, views.height]
    left, right = views.positions[0] + 1.5 * views.lens.to_rays(pixels) @ views.T_camera_world[0, :3, :3]
    glow = Glow(flicker_depth=0.5, flicker_hz=30, picture_s=0.05, pan_per_s=0.5)
    screen = Box(left, (0.2, 0.2, 0.2), patterns=(Pattern("clutter", contrast=0.6),), glow=glow)
    tumbling = Trajectory(np.array([0.0, 1.0]), np.array([right, right + 0.2]), np.eye(4)[[3, 0]])
    ball = Mesh(*sphere(0.12, sides=6), trajectory=tumbling)
    camera = scene.cameras[0]
    zooming = replace(camera, zoom=np.linspace(1, 1.1, len(camera.trajectory.t_s)))
    return replace(scene, cameras=[zooming], props=[*scene.props, screen], meshes=[ball], floor_gloss=0.5)


def with_blend_shapes(model):
    directions = np.random.default_rng(0).normal(0, 3e-3, (len(model.template), 3, 207)).astype(np.float32)
    return replace(model, pose_directions=directions)


def request_of(*layers, index=1, changed_model=lambda model: model):
    sampler = SceneSampler(make_config(SIZE, *layers))
    sampler.model = changed_model(sampler.model)
    return Request(sampler.config, [sampler.sample("train", index)])


@functools.cache
def all_kinds():
    requests = {name: request_of(config) for name, config in CONFIGS.items()}
    lively = requests["a lively place"]
    requests["a lively place"] = replace(lively, scenes=[with_lively_place(lively.scenes[0])])
    bending = {"clip.outputs": ["silhouette", "flow"], "scene.people": 2}
    return requests | {"blend shapes": request_of(bending, changed_model=with_blend_shapes)}


def every_kernel():
    modules = ["synth_core.gpu.memory"]
    for package in ("synth_renderers.kernels.gpu", "synth_emulators.kernels.gpu"):
        modules += [own.name for own in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")]
    values = [value for module in modules for value in vars(importlib.import_module(module)).values()]
    return {value for value in values if isinstance(value, GpuKernel)}
