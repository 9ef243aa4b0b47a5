"""What several test files share: small configs, and files in other people's formats."""

import contextlib
import pickle
import sys
import types
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import pytest
import scipy.sparse
import torch

from synth.config import make_config
from synth.pipeline import make_clip
from synth.sampling.scenes import SceneSampler
from synth_core.backend import CPU
from synth_core.joints import PARENTS
from synth_motions.body_files import load_body_model
from synth_renderers.filming import open_renderer
from synth_renderers.labels import Labels
from synth_renderers.stage import Stage

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason=f"the real data in {SHARED} is absent")
SMALL = {"clip.width": 64, "clip.height": 64, "clip.frames": 4, "workers": 1, "device": "cpu"}
PERFECT_CAMERA = {"camera.blur_px": 0, "camera.pupil_mm": 0, "camera.vignetting": 0, "render.gray_noise": False}
STILL_PLACE = {"scene.moving_share": 0, "scene.screen_share": 0, "scene.flickering_share": 0}
BUSY_ROOM = {"scene.plain_share": 0, "scene.outdoor_share": 0}
DAVIS = {
    "clip.width": 346,
    "clip.height": 260,
    "camera.intrinsics": [281.3, 279.1, 165.2, 138.7],
    "camera.distortion_coeffs": [-0.38, 0.17, 0.002, -0.001, -0.02],
}
FISHEYE = {
    "clip.width": 320,
    "clip.height": 240,
    "camera.intrinsics": [150.0, 151.0, 163.0, 117.0],
    "camera.distortion_coeffs": [-0.03, 0.01, -0.004, 0.0005],
    "camera.model": "equidistant",
}
COMMAND = [sys.executable, "-m", "synth"]


def as_flags(config):
    return [
        word
        for key, value in config.items()
        for word in ("--set", f"{key}={str(value).lower() if isinstance(value, bool) else value}")
    ]


def scene_of(config, index=0):
    return SceneSampler(make_config(config)).sample("train", index)


def clip_of(config, index=0, view=0):
    sampler = SceneSampler(make_config(config))
    return make_clip(sampler.config, sampler.sample("train", index), CPU, view=view)


def radiance_of(scene, t_s, renderer="native", tolerance=0):
    with contextlib.closing(open_renderer(renderer, scene, scene.cameras[0], tolerance=tolerance)) as opened:
        return opened.render(np.asarray(t_s))


def labels_of(scene, t_s):
    return Labels(Stage(scene, scene.cameras[0]), np.asarray(t_s))


def warp_errors(before, after, flow):
    """How far `after` is from `before`, warped back by the flow and as it is."""
    grid = np.dstack(np.meshgrid(np.arange(flow.shape[1]), np.arange(flow.shape[0]))).astype(np.float32)
    warped = cv2.remap(after.astype(np.float32), grid + flow, None, cv2.INTER_CUBIC)
    return np.abs(warped - before), np.abs(after.astype(float) - before)


def opencv_pixels(points, clip, frame):
    """Points of the camera's frame, through a clip's lens by OpenCV."""
    points, K, coefficients = (values.astype(float) for values in (points, clip.K[frame], clip.distortion[frame]))
    if clip.lens_model == "equidistant":
        return cv2.fisheye.projectPoints(points[None], np.zeros(3), np.zeros(3), K, coefficients[:4])[0][0]
    return cv2.projectPoints(points, np.zeros(3), np.zeros(3), K, coefficients)[0][:, 0]


def clip_files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in sorted(folder.glob("t*/*/*"))}


def angle_deg(a, b):
    cosine = (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)
    return np.degrees(np.arccos(cosine.clip(-1, 1)))


def smpl_arrays():
    """SMPL's layout with all that the open body lacks: pose blend shapes, and 300 shape components."""
    model, rng = load_body_model(), np.random.default_rng(0)
    waves = np.sin(model.template @ rng.normal(0, 6, (3, 3 * 207))).reshape(-1, 3, 207)
    return {
        "v_template": model.template.astype(float) + [0, 0.1, 0.02],
        "shapedirs": np.dstack([model.shape_directions, rng.normal(0, 1e-3, (len(model.template), 3, 290))]),
        "posedirs": 0.002 * waves,
        "J_regressor": model.joint_regressor.astype(float),
        "weights": model.weights.astype(float),
        "f": model.faces.astype(np.uint32),
        "kintree_table": np.stack([PARENTS, np.arange(24)]).astype(np.uint32),
    }


def write_smpl_like(path):
    """As the real files are: protocol 2, with chumpy objects and a sparse regressor."""
    module = types.ModuleType("chumpy.ch")
    module.Ch = type("Ch", (), {"__module__": "chumpy.ch"})
    arrays = smpl_arrays()
    for key in ("shapedirs", "v_template"):
        wrapped = module.Ch()
        wrapped.x, wrapped._dirty_vars = arrays[key], set()
        arrays[key] = wrapped
    arrays |= {"J_regressor": scipy.sparse.csc_matrix(arrays["J_regressor"]), "bs_style": "lbs"}
    with mock.patch.dict(sys.modules, {"chumpy": types.ModuleType("chumpy"), "chumpy.ch": module}):
        path.write_bytes(pickle.dumps(arrays, protocol=2))
    return path


def through_smplx(model_file, betas, pose, transl):
    """Vertices and the 24 joints, by the reference."""
    import smplx

    layer = smplx.SMPL(str(model_file), num_betas=10, batch_size=len(pose))
    pose, transl = torch.tensor(pose).reshape(len(pose), 72), torch.tensor(transl)
    with torch.no_grad():
        posed = layer(torch.tensor(betas).expand(len(pose), 10), pose[:, 3:], pose[:, :3], transl)
    return posed.vertices.numpy(), posed.joints[:, :24].numpy(), layer.faces.astype(int)


class RunsCode:
    """Unpickling it creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")
