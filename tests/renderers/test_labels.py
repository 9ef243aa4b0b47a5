import pickle

import cv2
import numba
import numpy as np
import pytest

import synth
from synth_core.color import srgb_to_linear
from synth_motions.body_files import load_body_model, write_smpl_pickle
from synth_renderers.kernels.mesh import set_up_triangle

from support import (
    DAVIS,
    FISHEYE,
    PERFECT_CAMERA,
    SMALL,
    STILL_PLACE,
    angle_deg,
    clip_of,
    opencv_pixels,
    radiance_of,
    scene_of,
    smpl_arrays,
    through_smplx,
    warp_errors,
)

GEOMETRY = {"clip.frames": 3, "clip.outputs": ["gray", "silhouette", "flow", "depth", "parts"], "camera.path": "orbit"}
GEOMETRY |= {"camera.fill": [0.75, 1], "camera.front_share": 0}  # Person and room are both in view.


def rasterised(points, faces, clip, frame):
    """The nearest depth at each pixel's centre, by the book."""
    pixels = opencv_pixels(points, clip, frame)
    depth = np.full((clip.height, clip.width), np.inf)
    for corners, z in zip(pixels[faces], points[faces, 2]):
        low, high = (
            np.ceil(corners.min(0)).astype(int).clip(0),
            np.minimum(corners.max(0).astype(int) + 1, [clip.width, clip.height]),
        )
        if (low < high).all():
            y, x = np.mgrid[low[1] : high[1], low[0] : high[0]].reshape(2, -1)
            weights = np.linalg.solve(np.vstack([corners.T, np.ones(3)]), [x, y, np.ones_like(x)])
            inside = (weights >= 0).all(0)
            np.minimum.at(depth, (y[inside], x[inside]), 1 / (1 / z @ weights[:, inside]))
    return depth


@pytest.mark.parametrize(
    ("own_model", "lens"),
    [(False, {}), (True, {}), (False, {"camera.distortion": -0.1}), (False, DAVIS), (True, FISHEYE)],
)
def test_stored_parameters_through_smplx_give_the_joints_silhouette_and_depth(tmp_path, smpl_file, own_model, lens):
    reference = tmp_path / "model.pkl"
    reference.write_bytes(pickle.dumps(smpl_arrays())) if own_model else write_smpl_pickle(load_body_model(), reference)
    config = (
        GEOMETRY
        | {"n": 1, "clip.width": 200, "body.clothes": "painted"}
        | lens
        | ({"body_model": smpl_file} if own_model else {})
    )
    clip = synth.open(synth.generate(config, tmp_path / "data"))[0]
    vertices, joints, faces = through_smplx(reference, clip["body/betas"], clip["body/pose"], clip["body/transl"])
    R, t = clip.T_camera_world[:, :3, :3], clip.T_camera_world[:, None, :3, 3]
    assert np.abs(joints @ R.mT + t - clip.joints3d).max() < 1e-4
    pixels = opencv_pixels(clip.joints3d[2], clip, 2)
    assert np.abs(pixels - clip.joints2d[2]).max() < 0.01
    depth = rasterised((vertices @ R.mT + t)[2].astype(float), faces, clip, 2)
    under_floor = depth > clip.depth[2] + 1e-3
    assert np.count_nonzero(np.isfinite(depth) & under_floor) < 0.02 * clip.silhouette[2].sum()
    assert (
        np.count_nonzero((np.isfinite(depth) & ~under_floor) != clip.silhouette[2]) <= 3
        and clip.silhouette[2].sum() > 500
    )
    assert np.median(np.abs(depth - clip.depth[2])[clip.silhouette[2] > 0]) < 1e-4


@pytest.mark.parametrize(
    ("index", "more"),
    [
        (0, {}),
        (1, {"camera.distortion": 0.15, "camera.path": "handheld"}),
        (2, {"scene.occluders": 2}),
        (3, DAVIS),
        (4, FISHEYE),
    ],
)
def test_warping_by_the_flow_gives_the_gray_frame(index, more):
    clip = clip_of(
        GEOMETRY
        | {"motion.include": "*_run_*", "scene.contrast": 0.4, "scene.shadow": 0, "scene.brightness": 0.8}
        | STILL_PLACE
        | {"scene.plain_share": 0, "scene.glossy_share": 0}
        | more,
        index,
    )
    warped, unwarped = warp_errors(clip.gray[0], clip.gray[1], clip.flow[0])
    for region in (clip.silhouette[0], 1 - clip.silhouette[0]):
        valid = (cv2.erode(region, np.ones((3, 3))) & clip.flow_valid[0]) > 0
        assert warped[valid].mean() < 0.4 * unwarped[valid].mean() and np.median(warped[valid]) < 4
    assert warped[clip.flow_valid[0] == 0].mean() > 2 * warped[clip.flow_valid[0] == 1].mean()


@pytest.mark.parametrize("path", ["orbit", "zoom", "static"])
def test_the_room_s_flow_follows_from_depth_and_cameras(path):
    clip = clip_of(GEOMETRY | STILL_PLACE | {"camera.path": path, "scene.props": 8}, 3)
    y, x = np.nonzero(clip.silhouette[0] == 0)
    points = np.linalg.inv(clip.K[0].astype(float)) @ [x, y, np.ones_like(x)] * clip.depth[0, y, x]
    moved = (
        clip.K[1]
        @ (clip.T_camera_world[1] @ np.linalg.inv(clip.T_camera_world[0].astype(float)) @ [*points, np.ones_like(x)])[
            :3
        ]
    )
    expected = (moved[:2] / moved[2] - [x, y]).T
    assert (np.abs(clip.flow[0, y, x] - expected) <= np.maximum(0.05, np.abs(expected) / 1024)).all()
    assert (np.abs(expected).max() > 0.5) == (path != "static")


def test_flow_between_any_two_label_times(dataset):
    clips = synth.open(dataset)
    flow, valid = clips.flow_between(1, 4, 5)
    np.testing.assert_allclose(flow, clips[1].flow[4], atol=0.02, rtol=2e-3)
    assert (valid != clips[1].flow_valid[4]).mean() < 0.002
    (forward, seen), (backward, _) = clips.flow_between(1, 2, 7), clips.flow_between(1, 7, 2)
    round_trip = warp_errors(-forward[..., 0], backward[..., 0], forward)[0]
    assert np.median(round_trip[seen > 0]) < 0.02 < np.abs(forward).max() / 50


def test_occluders_hide_joints_and_shrink_the_silhouette():
    base = SMALL | {"clip.outputs": ["silhouette"], "camera.path": "static"}
    clear, hidden = ([clip_of(base | {"scene.occluders": count}, index) for index in range(6)] for count in (0, 4))
    assert all((a.silhouette >= b.silhouette).all() for a, b in zip(clear, hidden))
    assert sum(c.joints_visible.sum() for c in hidden) < 0.95 * sum(c.joints_visible.sum() for c in clear)


@pytest.mark.parametrize("path", ["orbit", "static"])
@pytest.mark.parametrize("tolerance", [0, 0.02])
def test_ideal_events_sum_to_the_change_in_log_radiance(path, tolerance):
    config = SMALL | PERFECT_CAMERA | {"render.tolerance": tolerance}
    config |= {"sensor": "ideal", "camera.path": path, "motion.include": "*_jumping_*", "scene.brightness": 0.5}
    clip, scene = clip_of(config), scene_of(config)
    radiance = radiance_of(scene, clip.t_us / 1e6, tolerance=tolerance)
    np.testing.assert_allclose(srgb_to_linear(clip.gray / 255), radiance.clip(0, 1), atol=0.005)
    counts = synth.count_frames(clip.events, clip.t_us, (64, 64)).cumsum(0)
    change = np.log(radiance[1:] + 0.01) - np.log(radiance[0] + 0.01)
    assert np.abs(0.2 * (counts[:, 1] - counts[:, 0]) - change).max() < 0.2001 < np.abs(change).max() / 3


@pytest.mark.parametrize("distortion", [-0.12, -0.03, 0, 0.3])
def test_a_point_out_of_view_lands_outside_the_image(distortion):
    views = scene_of({"camera.distortion": distortion, "camera.fov_deg": 60}).cameras[0].views(np.zeros(1))
    points = np.random.default_rng(0).normal(size=(1, 20_000, 3))
    off_axis_deg = angle_deg(points, np.array([0, 0, 1]))
    inside = (np.abs(views.to_pixels(points) - 127.5) < 128).all(-1)
    assert inside[off_axis_deg < 25].all() and not inside[off_axis_deg > 46].any()


def test_a_face_that_crosses_the_camera_s_plane_is_tried_only_if_it_can_show():
    """Against rays cast in NumPy: each such face either has its pixels or is hit by none, and many have none."""
    rng, size = np.random.default_rng(0), 16
    points = rng.uniform(-1, 1, (400, 3, 3)) * [0.6, 0.6, 0.8] + rng.uniform(-1, 1, (400, 1, 3)) * [1, 1, 0]
    points = points[(points[..., 2].min(1) < 0) & (points[..., 2].max(1) > 0) & (np.linalg.det(points) < 0)]
    pixels = size * points[..., :2] / points[..., 2:] + size / 2
    vertices = np.dstack([pixels, 1 / points[..., 2], np.zeros(points.shape[:2])]).astype(np.float32).reshape(1, -1)
    corners = np.arange(3 * len(points), dtype=np.int32).reshape(-1, 3).T.copy()

    @numba.njit
    def is_tried(vertices, corners, face):
        triangle = set_up_triangle(vertices, corners, 0, face, (size, size), np.float32(0))
        return triangle.top < triangle.bottom

    tried = np.array([is_tried(vertices, corners, face) for face in range(len(points))])
    rays = np.vstack([np.indices((size, size)).reshape(2, -1) / size - 0.5, np.ones(size**2)])
    is_hit = (np.linalg.solve(points.mT, rays[None]) > 0).all(1).any(1)
    assert is_hit.sum() > 10 and tried[is_hit].all()
    assert tried[~is_hit].mean() < 0.5
