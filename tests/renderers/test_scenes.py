import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from synth import SynthError
from synth_core.backend import CPU
from synth_renderers.filming import film, frame_times_us, open_renderer
from synth_renderers.labels import Labels

from support import SMALL, clip_of, sample_of

PATHS = ["static", "orbit", "pan", "dolly", "follow", "handheld", "zoom", "waist"]
T_S = np.linspace(0, 16 / 15, 33)


@pytest.mark.parametrize("path", PATHS)
def test_the_person_stays_in_view_and_the_camera_out_of_everything(path):
    for index in range(8):
        size = {"clip.width": 160, "clip.height": 256} if index % 2 else {}
        scene = sample_of(
            {
                "camera.path": path,
                "camera.speed": [4, 8],
                "camera.shake": [0, 1],
                "scene.props": 12,
                "scene.occluders": 1,
            }
            | size,
            index,
        ).scene
        views, joints = scene.camera.views(T_S), scene.performance.poses(T_S).joints
        assert views.in_image(views.to_camera(joints)).all()
        assert np.linalg.norm(joints - views.positions[:, None], axis=2).min() > 0.3
        for number, box in enumerate(scene.boxes):
            outside = np.abs(Rotation.from_euler("y", -box[6]).apply(views.positions - box[:3])) - box[3:6]
            assert (outside.max(1) > 0.05).all() if number else outside.max() < -0.05


@pytest.mark.parametrize("path", PATHS)
def test_speed_scales_the_camera_s_own_motion_and_nothing_else(path):
    still, usual, fast = (sample_of({"camera.path": path, "camera.speed": speed}, 1).scene for speed in (0, 1, 2))
    assert still.looks.surfaces == fast.looks.surfaces and np.array_equal(still.boxes, fast.boxes)
    projections = [scene.camera.views(T_S).projections for scene in (still, usual, fast)]
    np.testing.assert_array_equal(projections[0][0], projections[2][0])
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
        sample_of({"camera.file": str(path), "camera.speed": 4})
    scene = sample_of(SMALL | {"camera.file": str(path)}).scene
    views, poses = scene.camera.views(T_S[:8]), scene.performance.poses(T_S[:8])
    views.T_camera_world[:, 2, 3] = np.linspace(-0.1, 0.4, 8)  # through the body
    labels = Labels(scene.performance.body, scene.boxes, poses, views, CPU)
    assert labels.silhouette.any() and labels.depth.min() >= 0.05
    assert np.isfinite(open_renderer("native", scene, CPU, 1).render(poses, views, np.ones(8))).all()


@pytest.mark.parametrize("index", range(3))
def test_nothing_moves_over_a_pixel_between_frames(index):
    scene = sample_of({"camera.speed": 2, "camera.path": PATHS[1:], "clip.width": 128, "clip.height": 96}, index).scene
    t_us = frame_times_us(scene, np.array([0, 66_667, 133_333]), None, 0.6)
    assert 66_667 in t_us
    labels = Labels(
        scene.performance.body, scene.boxes, scene.performance.poses(t_us / 1e6), scene.camera.views(t_us / 1e6), CPU
    )
    flow, valid = labels.flow(np.arange(len(t_us) - 1)[:, None] + [0, 1])
    assert 0.3 < np.linalg.norm(flow, axis=-1)[valid > 0].max() <= 1


def test_edges_and_textures_change_smoothly():
    """Aliasing would make some pixels jump while the image moves by a fraction of one."""
    scene = sample_of({"camera.path": "orbit", "scene.contrast": 0.5, "scene.tile_m": 0.5, "scene.props": 6}).scene
    frames = np.log(film(scene, open_renderer("native", scene, CPU, 1), CPU, np.arange(20) / 20_000) + 0.05)
    assert np.quantile(np.abs(np.diff(frames, axis=0)), 0.9999) < 0.1


def test_flicker_exposure_shadow_and_images_show(tmp_path):
    still = SMALL | {"camera.path": "static", "motion.speed": 0, "sensor": "ideal"}
    assert len(clip_of(still).events) == 0
    flickering = clip_of(still | {"scene.flicker": 0.4}).events
    spectrum = np.abs(np.fft.rfft(np.bincount(flickering["t"] // 1000, 2.0 * flickering["p"] - 1, 200)))
    assert spectrum.argmax() * 5 == 100
    moving = SMALL | {"camera.path": "orbit", "camera.speed": 4, "clip.outputs": ["gray"]}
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
