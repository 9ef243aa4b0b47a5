import json

import cv2
import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

import synth
from synth import Lens, SynthError
from synth.config import make_config
from synth.sampling.rigs import with_plain_cameras
from synth_core.joints import JOINT
from synth_renderers.scene_checks import check_scene

from support import (
    BUSY_ROOM,
    DAVIS,
    FISHEYE,
    SMALL,
    angle_deg,
    clip_files,
    clip_of,
    opencv_pixels,
    scene_of,
    warp_errors,
)

LABELS = {"clip.outputs": ["silhouette"], "clip.frames": 3}
K = np.array([[281.3, 0, 165.2], [0, 279.1, 138.7], [0, 0, 1]])
COEFFICIENTS = np.array([[-0.38, 0.17, 0.002, -0.001, -0.02]])
T_SECOND_FIRST = np.eye(4)
T_SECOND_FIRST[:3] = np.column_stack([Rotation.from_euler("y", 4, degrees=True).as_matrix(), [-0.2, 0.01, 0.005]])


def cameras_of(keys):
    return with_plain_cameras(make_config(keys))


def kalibr(cameras=2, **changes):
    camera = {"camera_model": "pinhole", "intrinsics": DAVIS["camera.intrinsics"], "resolution": [346, 260]}
    camera |= {"distortion_model": "radtan", "distortion_coeffs": [-0.38, 0.17, 0.002, -0.001]} | changes
    chain = {"T_cn_cnm1": T_SECOND_FIRST.tolist()}
    return yaml.safe_dump({f"cam{n}": (chain if n else {}) | camera for n in range(cameras)})


def write_opencv(path, **values):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in values.items():
        storage.write(name, value)
    storage.release()
    return str(path)


@pytest.mark.parametrize("lens", [DAVIS, FISHEYE])
def test_joints_are_where_opencv_projects_them(lens):
    for index in range(4):
        clip = clip_of(LABELS | lens | {"camera.fill": [1, 2]}, index)
        points = synth.keypoints(clip, "smpl")
        in_view = points.visibility[1] > 0
        assert in_view.any() and np.array_equal(clip.K[1].ravel()[[0, 4, 2, 5]], np.float32(lens["camera.intrinsics"]))
        assert np.abs(opencv_pixels(points.joints3d[1], clip, 1) - points.joints2d[1])[in_view].max() < 0.005


@pytest.mark.parametrize("seed", range(20))
def test_a_lens_s_rays_come_back_to_their_pixels(seed):
    rng = np.random.default_rng(seed)
    coefficients = rng.uniform([-0.3, 0.05, -0.004, -0.004], [0.1, 0.15, 0.004, 0.004])
    lens = Lens.from_intrinsics([280, 275, 170, 128], coefficients, fisheye=seed % 2)
    pixels = rng.uniform(0, [346, 260], (500, 2))
    assert np.abs(lens.to_pixels(lens.to_rays(pixels) * rng.uniform(0.5, 9, (500, 1))) - pixels).max() < 0.002


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_opencv_s_own_files_give_its_cameras(tmp_path, suffix):
    size = {"image_width": 346, "image_height": 260}
    one = write_opencv(tmp_path / f"one.{suffix}", camera_matrix=K, distortion_coefficients=COEFFICIENTS.T, **size)
    assert cameras_of({"camera.calibration": one}).model_dump() == cameras_of(DAVIS).model_dump()
    placement = {"R": T_SECOND_FIRST[:3, :3].copy(), "T": T_SECOND_FIRST[:3, 3:].copy()}
    pair = write_opencv(
        tmp_path / f"pair.{suffix}", M1=K, D1=COEFFICIENTS, M2=K, D2=0 * COEFFICIENTS, **placement, **size
    )
    (second,) = cameras_of({"camera.rig": pair}).camera.others
    assert np.allclose(second.T_camera_first, T_SECOND_FIRST) and not any(second.distortion_coeffs)
    assert not cameras_of({"camera.calibration": pair}).camera.others


def test_ros_s_camera_info_gives_its_camera(tmp_path):
    info = {"image_width": 346, "image_height": 260, "distortion_model": "plumb_bob"}
    info |= {"camera_matrix": {"rows": 3, "cols": 3, "data": K.ravel().tolist()}}
    info |= {"distortion_coefficients": {"rows": 1, "cols": 5, "data": COEFFICIENTS[0].tolist()}}
    (path := tmp_path / "info.yaml").write_text(yaml.safe_dump(info), "utf-8-sig", newline="\r\n")
    assert cameras_of({"camera.calibration": str(path)}).model_dump() == cameras_of(DAVIS).model_dump()


def test_kalibr_s_chain_is_followed_from_camera_to_camera(tmp_path):
    (path := tmp_path / "camchain.yaml").write_text(kalibr(3))
    first, _, third = (camera.views(np.array([0.2])) for camera in scene_of({"camera.rig": str(path)}).cameras)
    T_third_first = third.T_camera_world[0] @ np.linalg.inv(first.T_camera_world[0])
    np.testing.assert_allclose(T_third_first, T_SECOND_FIRST @ T_SECOND_FIRST, atol=1e-6)
    assert (third.width, third.height) == (346, 260)


@pytest.mark.parametrize(
    ("contents", "keys", "cause"),
    [
        (kalibr(camera_model="omni"), {}, "camera_model is omni"),
        (kalibr(distortion_model="fov"), {}, "distortion model is fov"),
        (kalibr(resolution=[1280, 2000]), {}, "does not suit an image"),
        (kalibr(intrinsics=[4.5, 4.5, 170, 130]), {}, "Focal lengths are in pixels"),
        (kalibr(intrinsics=[280, 280, 170]), {}, "intrinsics needs 4"),
        (kalibr(distortion_coeffs=[-2, 0, 0, 0]), {}, "folds back"),
        (kalibr(T_cn_cnm1=np.diag([2.0, 1, 1, 1]).tolist()), {}, "must be a rotation"),
        (kalibr(T_cn_cnm1=(np.eye(4) + 120 * np.eye(4, k=3)).tolist()), {}, "Use metres"),
        (kalibr(), {"clip.width": 256}, "Unset one of them"),
        (kalibr(), {"camera.path": "zoom"}, "cannot zoom"),
        (kalibr()[:60], {}, "Cannot read the calibration"),
        ("cam0: !!python/object/apply:os.getcwd []", {}, "Cannot read the calibration"),
        ("%YAML:1.0\n---\nM1: [1, ", {}, "OpenCV finds it damaged"),
        ("", {}, "no named values"),
        (None, {"camera.rig": "sterio"}, "no file sterio"),
        (None, {"camera.distortion_coeffs": [-0.3, 0, 0, 0]}, "needs intrinsics"),
        (None, DAVIS | {"camera.distortion_coeffs": [-0.03, 0.01, 0.2, 0]}, "equidistant"),
        (None, {"camera.fill": 4, "camera.fov_deg": 110}, "inside the person"),
        (None, {"camera.framing": "enter", "camera.path": "follow"}, "does not track"),
        (None, {"camera.framing": "enter", "motion.include": "*_box_*"}, "from their start"),
        (None, {"camera.others": [{"sensor": "davis999"}]}, "not a sensor preset"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 35 else "",
)
def test_bad_calibrations_and_framings_are_refused_before_any_work(tmp_path, contents, keys, cause):
    if contents is not None:
        (path := tmp_path / "calibration.yaml").write_text(contents)
        keys = keys | {"camera.rig": str(path)}
    with pytest.raises(SynthError, match=cause):
        synth.generate(keys | {"n": 1}, tmp_path / "data")
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("rig", ["stereo", "dhp19", "file"])
def test_two_views_triangulate_to_the_joints(tmp_path, rig):
    (path := tmp_path / "camchain.yaml").write_text(kalibr())
    config = LABELS | {"camera.rig": str(path) if rig == "file" else rig}
    views = [clip_of(config, 2, view) for view in (0, 1)]
    criteria = cv2.TERM_CRITERIA_COUNT, 50, 0
    undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
    rays = [
        undistort(v.joints2d[2, :, None].astype(float), v.K[2], v.distortion[2], R=None, P=None, criteria=criteria)
        for v in views
    ]
    T_second_first = views[1].T_camera_world[2].astype(float) @ np.linalg.inv(views[0].T_camera_world[2].astype(float))
    points = cv2.triangulatePoints(np.eye(3, 4), T_second_first[:3], rays[0][:, 0].T, rays[1][:, 0].T)
    assert np.abs((points[:3] / points[3]).T - views[0].joints3d[2]).max() < 1e-3


def test_the_dhp19_rig_stands_round_the_person_s_front():
    scene = scene_of({"camera.rig": "dhp19", "motion.include": "*_box_*"})
    joints = scene.people[0].poses(np.array([0.5])).joints[0]
    left = (joints[JOINT["left_hip"]] - joints[JOINT["right_hip"]]) * [1, 0, 1]
    positions = np.array([camera.views(np.zeros(1)).positions[0] for camera in scene.cameras])
    np.testing.assert_allclose(angle_deg(positions * [1, 0, 1], left), [135, 45, 0, 180], atol=20)
    np.testing.assert_allclose(
        np.column_stack([np.hypot(*positions[:, ::2].T), positions[:, 1]]), [[4, 2]] * 4, atol=0.3
    )


def test_two_cameras_share_no_events_even_at_one_place():
    config = SMALL | {"camera.path": "static", "sensor": "davis346", "sensor.shot_hz": 20, "camera.others": [{}]}
    config["render.gray_noise"] = False
    first, second = (clip_of(config, 0, view) for view in (0, 1))
    assert np.array_equal(first.gray, second.gray) and len(first.events) > 2000
    assert len(set(first.events.tolist()) & set(second.events.tolist())) < 0.01 * len(first.events)


def test_disparity_warps_one_view_onto_the_other():
    config = BUSY_ROOM | {
        "camera.rig": "stereo",
        "camera.baseline_m": 0.3,
        "clip.outputs": ["gray", "depth"],
        "clip.frames": 2,
    }
    left, right = (clip_of(config | {"scene.contrast": 0.5}, 1, view) for view in (0, 1))
    shift = synth.disparity(left, right)[1]
    warped, unwarped = warp_errors(left.gray[1], right.gray[1], np.dstack([-shift, 0 * shift]))
    assert np.median(warped) < 2 and np.median(unwarped) > 4 * np.median(warped)
    with pytest.raises(SynthError, match="side by side"):
        synth.disparity(right, left)


def test_a_rig_s_dataset_is_whole_without_its_calibration_file(cli, tmp_path):
    (path := tmp_path / "camchain.yaml").write_text(kalibr(resolution=[64, 48], intrinsics=[60, 60, 31, 24]))
    own = {"width": 48, "height": 40, "intrinsics": [40, 40, 24, 20], "sensor": "dvxplorer"}
    config = {"n": 2, "n_test": 0, "workers": 1, "clip.frames": 3, "camera.rig": str(path), "camera.others": [own]}
    folder = synth.generate(config, tmp_path / "data")
    second, files = synth.open(folder, view=1)[1], clip_files(folder)
    assert second.gray.shape == (3, 40, 48) and second.view == 1 and not (second.events["t"] % 200).any()
    assert np.array_equal(second.pose, synth.open(folder)[1].pose) and len(files) == 4
    with pytest.raises(SynthError, match="no view 2"):
        synth.open(folder, view=2)
    path.unlink()
    synth.open(folder, view=1).path(0).unlink()
    status, said = cli("verify", folder)
    assert status == 1 and "view 1: missing" in said
    assert cli("verify", folder, "--repair")[0] == 0 and clip_files(folder) == files
    assert clip_files(synth.generate(folder / "dataset.json", tmp_path / "again", settings={"workers": 1})) == files
    assert cli("preview", folder)[0] == 0 and "2 cameras" in cli("info", folder)[1]
    assert json.loads((folder / "dataset.json").read_text())["config"]["clip"]["width"] == 64


def test_a_wide_rig_stays_above_the_floor_and_inside_the_room():
    below = np.eye(4) + 3 * np.outer([-1, -1, 0, 0], [0, 0, 0, 1])
    for index in range(6):
        scene = scene_of({"camera.others": [{"T_camera_first": below.tolist()}], "camera.shake": 2}, index)
        check_scene(scene)
        assert scene.cameras[1].trajectory.positions[:, 1].min() > 0.09


@pytest.mark.parametrize("angle_deg", [0, 90, 180])
def test_a_camera_is_placed_by_distance_height_and_angle(angle_deg):
    keys = {"camera.path": "static", "camera.distance_m": 3, "camera.height_m": 1.2, "camera.angle_deg": angle_deg}
    clip = clip_of(LABELS | keys | {"motion.include": "*_walk_*", "clip.frames": 17})
    x, _, z = np.diff(clip.joints3d[[0, -1], 0], axis=0)[0]
    walks_towards = {0: [0, -1], 90: [-1, 0], 180: [0, 1]}[angle_deg]
    assert np.array([x, z]) @ walks_towards > 0.97 * np.hypot(x, z)
    assert clip.joints3d[8, 0, 2] == pytest.approx(3, abs=0.2)
    assert np.linalg.inv(clip.T_camera_world[0])[1, 3] == pytest.approx(1.2, abs=1e-4)


def test_at_a_fill_of_two_about_half_the_person_is_in_view():
    config = {"clip.outputs": [], "clip.frames": 5, "camera.fill": 2}
    shares = [(synth.keypoints(clip_of(config, index), "dhp19").visibility > 0).mean() for index in range(30)]
    assert 0.4 < np.mean(shares) < 0.65


@pytest.mark.parametrize("framing", ["enter", "leave"])
def test_people_enter_and_leave(framing):
    for index in range(8):
        clip = clip_of(SMALL | {"clip.frames": 17, "clip.outputs": ["silhouette"], "camera.framing": framing}, index)
        areas = clip.silhouette.sum((1, 2))[:: 1 if framing == "enter" else -1]
        assert areas[0] == 0 and areas[-1] > 5


def test_a_tripod_is_one_line_whichever_axis_is_up(tmp_path):
    (y_up := tmp_path / "y.txt").write_text("0 0 1.2 3 1 0 0 0\n")
    (z_up := tmp_path / "z.txt").write_text(f"0 0 -3 1.2 {-(0.5**0.5)} 0 0 {0.5**0.5}\n")
    first, second = (clip_of(LABELS | {"camera.file": str(path)}) for path in (y_up, z_up))
    np.testing.assert_allclose(first.joints2d, second.joints2d, atol=1e-3)
    assert np.ptp(first.T_camera_world, axis=0).max() == 0 and first.silhouette.any()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 0 1.2 3 0 0 0 1", "never sees the person"),
        ("0 0 -1 3 1 0 0 0", "above the floor"),
        ("0 0 3 1.2 0 0.70711 -0.70711 0", "camera.up_axis"),
    ],
)
def test_a_camera_file_that_cannot_be_right_is_refused(tmp_path, line, cause):
    (path := tmp_path / "path.txt").write_text(line)
    with pytest.raises(SynthError, match=cause):
        scene_of({"camera.file": str(path)})


@pytest.mark.parametrize("lines", [["0 0 1.2 0.8"], ["0 0 1.6 4", "0.3 0 0.3 4", "1 0 0.3 4", "1.3 0 1.6 4"]])
def test_a_camera_file_never_goes_under_the_floor_or_into_a_runner(tmp_path, lines):
    (path := tmp_path / "path.txt").write_text("".join(f"{line} 1 0 0 0\n" for line in lines))
    t_s = np.linspace(0, 16 / 15, 200)
    for index in range(20):
        scene = scene_of({"camera.file": str(path), "motion.include": "*_run_*", "scene.props": 0}, index)
        positions = scene.cameras[0].views(t_s).positions
        assert positions[:, 1].min() > 0.299
        assert np.linalg.norm(scene.people[0].poses(t_s).joints - positions[:, None], axis=2).min() > 0.25
