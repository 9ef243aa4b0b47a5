from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from synth import Lens, SynthError, Trajectory, look_at
from synth_renderers.frame_rates import high_rate_moments

from support import BUSY_ROOM, SMALL, STILL_PLACE, clip_of, labels_of, radiance_of, scene_of

PATHS = ["static", "orbit", "pan", "dolly", "follow", "handheld", "zoom", "waist"]
T_S = np.linspace(0, 16 / 15, 33)


@pytest.mark.parametrize("path", PATHS)
def test_the_person_stays_in_view_and_the_camera_out_of_everything(path):
    for index in range(8):
        size = {"clip.width": 160, "clip.height": 256} if index % 2 else {}
        scene = scene_of(
            {
                "camera.path": path,
                "camera.fill": [0.75, 1],
                "camera.speed": [4, 8],
                "camera.shake": [0, 1],
                "scene.props": 12,
                "scene.occluders": 1,
            }
            | size,
            index,
        )
        views, joints = scene.cameras[0].views(T_S), scene.people[0].poses(T_S).joints
        assert views.in_image(views.to_camera(joints)).all()
        assert np.linalg.norm(joints - views.positions[:, None], axis=2).min() > 0.3
        for number, box in enumerate(scene.boxes):
            outside = np.abs(Rotation.from_euler("y", -box[6]).apply(views.positions - box[:3])) - box[3:6]
            assert (outside.max(1) > 0.05).all() if number else outside.max() < -0.05


@pytest.mark.parametrize("path", PATHS)
def test_speed_scales_the_camera_s_own_motion_and_nothing_else(path):
    still, usual, fast = (scene_of({"camera.path": path, "camera.speed": speed}, 1) for speed in (0, 1, 2))
    assert (still.room, still.props) == (fast.room, fast.props) and np.array_equal(still.boxes, fast.boxes)
    projections = [scene.cameras[0].views(T_S).projections for scene in (still, usual, fast)]
    paths = [scene.cameras[0].trajectory for scene in (still, fast)]
    np.testing.assert_array_equal(*(np.c_[path.positions, path.quats][path.t_s == 0] for path in paths))
    np.testing.assert_allclose(projections[0][0], projections[2][0], rtol=1e-12)
    assert (np.ptp(projections[1], axis=0).max() > 1e-6) == (path != "static")
    if path not in ("follow", "waist"):
        assert np.ptp(projections[0], axis=0).max() == 0
        np.testing.assert_allclose(projections[1][::2], projections[2][:17], atol=1e-6)


def test_the_waist_camera_aims_at_the_waist():
    clip = clip_of({"preset": "silhouette"}, 2)
    assert (
        clip.silhouette.shape == (10, 100, 100)
        and clip.events is None
        and np.abs(clip.joints2d[:, 0] - 49.5).max() < 1e-3
    )


def test_a_camera_file_is_followed_and_the_near_plane_clips(tmp_path):
    looking_back = Rotation.from_matrix(np.diag([1, -1, -1])).as_quat()
    rows = [[t, 0.2 * t, 1.0, 3.0, *looking_back] for t in np.linspace(0, 2, 9)]
    np.savetxt(path := tmp_path / "path.txt", rows, header="t x y z qx qy qz qw")
    clip = clip_of(SMALL | {"camera.file": str(path)})
    np.testing.assert_allclose(
        np.linalg.inv(clip.T_camera_world)[:, :3, 3], [[0.2 * t / 1e6, 1, 3] for t in clip.t_us], atol=1e-5
    )
    with pytest.raises(SynthError, match="lasts 2 s"):
        scene_of({"camera.file": str(path), "camera.speed": 4})
    scene = scene_of(SMALL | {"camera.file": str(path)})
    through_the_body = scene.people[0].poses(T_S[:8]).joints[:, 0] + np.linspace(-0.1, 0.4, 8)[:, None] * [0, 0, 1]
    trajectory = Trajectory.from_matrices(look_at(through_the_body, through_the_body - [0, 0, 1]), T_S[:8])
    for lens in (scene.cameras[0].lens, Lens.from_intrinsics([40, 40, 32, 32], [-0.2, 0.05, 0, 0])):
        scene = replace(scene, cameras=[replace(scene.cameras[0], trajectory=trajectory, lens=lens)])
        labels = labels_of(scene, T_S[:8])
        assert labels.silhouette.any() and labels.depth.min() >= 0.05
        assert np.isfinite(radiance_of(scene, T_S[:8])).all()


@pytest.mark.parametrize("index", range(3))
def test_nothing_moves_over_a_pixel_between_frames(index):
    scene = scene_of({"camera.speed": 2, "camera.path": PATHS[1:], "clip.width": 128, "clip.height": 96}, index)
    t_us = high_rate_moments(replace(scene, t_us=scene.t_us[:3]), scene.cameras[0], None, 0.6).t_us
    assert 66_667 in t_us
    labels = labels_of(scene, t_us / 1e6)
    flow, valid = labels.flow(np.arange(len(t_us) - 1)[:, None] + [0, 1])
    steps_px = np.linalg.norm(flow, axis=-1) * (valid > 0)
    of_person, of_place = (steps_px[labels.silhouette[:-1] == side].max() for side in (1, 0))
    assert 0.3 < max(of_person, 5 * of_place) <= 1  # The place takes steps of a fifth.


def test_edges_and_textures_change_smoothly():
    """Aliasing would make some pixels jump while the image moves by a fraction of one."""
    scene = scene_of({"camera.path": "orbit", "scene.contrast": 0.5, "scene.tile_m": 0.5, "scene.props": 6})
    frames = np.log(radiance_of(scene, np.arange(20) / 20_000) + 0.05)
    assert np.quantile(np.abs(np.diff(frames, axis=0)), 0.9999) < 0.1


def test_flicker_exposure_shadow_and_images_show(tmp_path):
    still = SMALL | STILL_PLACE | {"camera.path": "static", "motion.speed": 0, "sensor": "ideal"}
    assert len(clip_of(still).events) == 0
    flickering = clip_of(still | {"scene.flicker": 0.4}).events
    spectrum = np.abs(np.fft.rfft(np.bincount(flickering["t"] // 1000, 2.0 * flickering["p"] - 1, 200)))
    assert spectrum.argmax() * 5 == 100
    moving = SMALL | BUSY_ROOM | {"camera.path": "orbit", "camera.speed": 4, "clip.outputs": ["gray"]}
    sharp, blurred = (
        np.abs(np.diff(clip_of(moving | {"render.exposure_ms": ms}).gray.astype(float))).mean() for ms in (0, 60)
    )
    assert blurred < 0.9 * sharp
    lit, shaded = (clip_of(moving | {"scene.shadow": depth}).gray for depth in (0, 0.8))
    assert (shaded <= lit).all() and (shaded < 0.9 * lit).any()
    cv2.imwrite(str(tmp_path / "black.png"), np.zeros((20, 30), np.uint8))
    assert clip_of(moving | {"scene.textures": str(tmp_path), "scene.texture_share": 1}).gray.mean() < 0.5 * lit.mean()


@pytest.mark.parametrize("size", [(1280, 800), (17, 45)])
def test_any_image_size(size):
    clip = clip_of({"clip.width": size[0], "clip.height": size[1], "clip.frames": 2, "clip.fps": 200})
    assert clip.gray.shape == (2, *size[::-1]) and clip.silhouette.any() and clip.gray.std() > 1


def test_the_mmhpsd_preset_has_that_dataset_s_camera():
    clip = clip_of({"preset": "mmhpsd", "clip.frames": 3})
    assert clip.K[0, 0, 0] == pytest.approx(335.86, abs=0.1) and np.ptp(clip.T_camera_world, axis=0).max() == 0
    assert (clip.events["x"].min(), clip.events["x"].max()) == (48, 207)


def test_the_mmhpsd_preset_shows_a_walker_large_and_under_less_noise_than_that_dataset_has_events():
    clip = clip_of({"preset": "mmhpsd", "clip.frames": 9, "motion.include": "procedural_walk_03"})
    assert clip.silhouette.any(2).sum(1).min() > 0.6 * clip.height
    nobody = clip_of({"preset": "mmhpsd", "clip.frames": 3, "scene.people": 0})
    assert len(nobody.events) / (160 * 256) / (nobody.t_us[-1] / 1e6) < 0.5  # MMHPSD has 1 Hz a pixel, with people.
