"""Run as a script, since the CUDA simulator has to be chosen before Numba is imported."""

import contextlib
import io
import sys
from dataclasses import replace
from unittest import mock

import numba
import numpy as np
import torch

from synth import Box, Glow, Mesh, Pattern, Trajectory
from synth.cli import app
from synth.config import make_config
from synth.doctor import report
from synth.doctor.agreement import disagreements
from synth.doctor.trials import Trial
from synth.pipeline import make_clip
from synth.sampling.props.prop import sphere
from synth.sampling.scenes import SceneSampler
from synth_core import cuda_backend
from synth_core.backend import CPU
from synth_core.draws import Draws
from synth_core.events import events_to_host, join_events
from synth_core.tiles import tile_grid
from synth_emulators.config import SensorConfig, draw_sensor
from synth_emulators.kernels import gpu as emulator_kernels
from synth_emulators.native import NativeEmulator

CONFIG = {
    "clip.depth": True,
    "clip.parts": True,
    "camera.path": "orbit",
    "camera.speed": 3,
    "camera.distortion": -0.08,
    "scene.occluders": 1,
    "camera.fill": 1,
    "motion.include": "procedural_box_05",
}
CROWD = {"scene.people": 2, "scene.occluders": 0, "camera.distortion": 0, "camera.fill": 1.3}
LENSES = {
    "radtan": {"camera.distortion_coeffs": [-0.38, 0.17, 0.002, -0.001, -0.02]},
    "equidistant": {"camera.distortion_coeffs": [-0.03, 0.01, -0.004, 0.0005], "camera.model": "equidistant"},
}
NO_IMAGES = {"clip.outputs": [], "clip.depth": False, "clip.parts": False}
TINY = {"clip.width": 24, "clip.height": 20, "clip.frames": 2, "render.rate_hz": 15}
IN_STEPS = {"render.rate_hz": 60, "render.tolerance": 0.1, "render.step_px": 10}  # Four steps, so two rounds.


def with_lively_place(scene):
    """A glossy floor, and a screen and a tumbling mesh in the upper corners of the view."""
    views = scene.cameras[0].views(np.zeros(1))
    pixels = np.array([[0.15, 0.2], [0.85, 0.2]]) * [views.width, views.height]
    left, right = views.positions[0] + 1.5 * views.lens.to_rays(pixels) @ views.T_camera_world[0, :3, :3]
    glow = Glow(flicker_depth=0.5, flicker_hz=3, picture_s=0.05, pan_per_s=0.5)
    screen = Box(left, (0.2, 0.2, 0.2), patterns=(Pattern("clutter", contrast=0.6),), glow=glow)
    tumbling = Trajectory(np.array([0.0, 1.0]), np.array([right, right + 0.2]), np.eye(4)[[3, 0]])
    ball = Mesh(*sphere(0.12, sides=6), trajectory=tumbling)
    return replace(scene, props=[*scene.props, screen], meshes=[ball], floor_gloss=0.5)


def trial_of(config):
    config = make_config(config)
    sampler = SceneSampler(config)
    if numba.config.ENABLE_CUDASIM:  # It runs each triangle in Python, so the body gets fewer and larger ones.
        model = sampler.model
        cells = np.unique(np.floor(model.template / 0.07), axis=0, return_index=True, return_inverse=True)
        faces = cells[2].ravel()[model.faces]
        faces = faces[(faces != np.roll(faces, 1, 1)).all(1)].astype(np.int32)
        kept = cells[1]
        regressor = np.zeros((len(kept), 24), np.float32)
        np.add.at(regressor, cells[2].ravel(), model.joint_regressor.T)
        bends = np.full((len(kept), 3, 207), 1e-4, np.float32)
        sampler.model = type(model)(
            "coarse", model.template[kept], model.shape_directions[kept], bends, regressor.T, model.weights[kept], faces
        )
    return Trial("lively", sampler.config, with_lively_place(sampler.sample("train", 1)))


def clip_on(backend, config):
    trial = trial_of(config)
    return make_clip(trial.config, trial.scene, backend)


def emulated(backend, size, share_of_tiles=None):
    sensor = draw_sensor(
        SensorConfig(name="dvxplorer", shot_hz=50, threshold_on=0.05, refractory_us=20, label_noise=True), Draws(0)
    )
    frames = np.exp(np.random.default_rng(0).normal(-1, 0.6, (7, *size))).astype(np.float32)
    emulator, t_us = NativeEmulator(sensor, *size, backend), np.arange(7) * 3000
    tiles = (np.random.default_rng(1).random((7, *tile_grid(*size))) < (share_of_tiles or 0)).astype(np.uint8)
    blocks = [
        emulator.push(backend.put(frames[part]), t_us[part], backend.put(tiles[part]) if share_of_tiles else None)
        for part in (slice(3), slice(3, 7))
    ]
    return events_to_host(join_events([*blocks, emulator.finish()]))


def agree_on(gpu, config):
    ours, theirs = (clip_on(backend, config) for backend in (CPU, gpu))
    assert theirs.backend == "cuda"
    assert not (found := disagreements(ours, theirs.numpy())), found
    return ours


def doctor_on(gpu, config, launch=cuda_backend.launch):
    """The status and output of `synth doctor`, with one trial of this config."""
    with (
        mock.patch.object(report, "sample_trials", lambda: [trial_of(config)]),
        mock.patch.object(report, "gpu_count", lambda: 1),
        mock.patch.object(report, "get_backend", {"cpu": CPU, "cuda:0": gpu}.get),
        mock.patch.object(report.machine, "optional_parts", dict),
        mock.patch.object(cuda_backend, "launch", launch),
        contextlib.redirect_stdout(io.StringIO()) as printed,
    ):
        status = app(["doctor"], standalone_mode=False)
    return status, printed.getvalue()


def doctor_finds_broken_kernels(gpu):
    def without_the_sensor(kernel, items, job, launch=cuda_backend.launch):
        if kernel is not emulator_kernels.emulate_pixels:
            launch(kernel, items, job)

    config = CONFIG | TINY | {"clip.width": 16, "clip.height": 16}
    status, said = doctor_on(gpu, config, without_the_sensor)
    assert status == 1 and "events: 0 in place of" in said, said
    status, said = doctor_on(gpu, config, mock.Mock(side_effect=RuntimeError("no kernel image")))
    assert status == 1 and "no kernel image" in said, said


def agree():
    gpu, simulated = cuda_backend.CudaBackend("cuda"), numba.config.ENABLE_CUDASIM
    size = (7, 9) if simulated else (200, 300)
    ours, theirs = emulated(CPU, size), emulated(gpu, size)
    assert len(ours) > 10 * size[0] * size[1], "the buffer must have had to grow"
    assert len(set(ours.tolist()) ^ set(theirs.tolist())) <= 0.01 * len(ours)
    ours, theirs = (emulated(backend, (3, 37) if simulated else size, share_of_tiles=0.3) for backend in (CPU, gpu))
    assert len(set(ours.tolist()) ^ set(theirs.tolist())) <= 0.01 * len(ours)
    config = CONFIG | (TINY | IN_STEPS if simulated else {})
    assert clip_on(CPU, config).silhouette.sum() > 10
    status, said = doctor_on(gpu, config)
    assert status == 0 and "agrees with the CPU" in said, said
    doctor_finds_broken_kernels(gpu)


def agree_through_a_lens(model):
    """Two people, through a calibrated lens, with images and without."""
    gpu, simulated = cuda_backend.CudaBackend("cuda"), numba.config.ENABLE_CUDASIM
    config = CONFIG | CROWD | LENSES[model] | (TINY if simulated else {})
    config["camera.intrinsics"] = [20, 19.5, 11, 10] if simulated else [215, 213, 120, 131]
    assert np.unique(agree_on(gpu, config).instances).tolist() == [0, 1, 2]
    assert agree_on(gpu, config | NO_IMAGES).joints_visible.any()


def compile_to_ptx():
    """Runs a clip with launches that only compile, to meet each kernel with its real argument types."""
    from synth_renderers.kernels import gpu as renderer_kernels

    compiled = set()

    def launch(kernel, items, job):
        if kernel not in compiled:
            signature = (numba.typeof(cuda_backend.map_tensors(job, torch.Tensor.numpy)),)
            ptx = cuda_backend.cuda.compile_ptx(kernel.py_func, signature, cc=(9, 0))[0]
            assert ".entry" in ptx and ".f64" not in ptx, f"{kernel.py_func.__name__} uses doubles"
            compiled.add(kernel)

    backend = cuda_backend.CudaBackend("cpu")
    uninitialised = backend.empty  # No kernel runs here, and the host reads which faces they found in view.
    backend.empty = lambda shape, dtype: uninitialised(shape, dtype).zero_()
    with (
        mock.patch.object(cuda_backend, "launch", launch),
        mock.patch("numba.cuda.dispatcher.get_current_device", lambda: mock.Mock(compute_capability=(9, 0))),
    ):
        clip_on(backend, CONFIG | TINY | IN_STEPS)
        clip_on(backend, CONFIG | TINY | NO_IMAGES)
    kernels = {
        value
        for module in (emulator_kernels, renderer_kernels)
        for value in vars(module).values()
        if type(value).__name__ == "CUDADispatcher"
    }
    assert compiled == kernels and len(kernels) == 12


if __name__ == "__main__":
    {"agree": agree, "lens": agree_through_a_lens, "ptx": compile_to_ptx}[sys.argv[1]](*sys.argv[2:])
