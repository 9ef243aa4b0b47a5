import csv
import os
import subprocess
import tracemalloc
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import torch
from fitting import TINY, new_model
from scipy.spatial.transform import Rotation

import synth
from synth_core.drawing.video import write_video
from synth_core.events import make_events
from synth_core.joints import JOINT_NAMES
from synth_motions.body import smpl_to_poses
from synth_motions.body_files import load_body_model
from synth_motions.landmarks import SKELETONS
from synth_motions.skinning import skin_points
from synth_renderers.blender import blender_python
from synth_training.events.intervals import intervals
from synth_training.keypoints.brightness import surface_of
from synth_training.keypoints.points import POINTS
from synth_training.keypoints.search import Look
from synth_training.layers.body import pose_labels
from synth_training.models.silhouette.examples import example
from synth_training.models.silhouette.labels import PoseAndCamera
from synth_training.models.silhouette.masks import read_masks
from synth_training.models.silhouette_pose.prediction import paper_numbers
from synth_training.prediction.animation import write_animations
from synth_training.prediction.request import Lenses
from synth_training.prediction.tracks import at_rate, body_track, keypoints2d

ALL_FILES = {"poses.npz", "overlay.mp4", "poses.bvh", "poses.glb"}
ABOUT_PELVIS_PX = np.r_[np.zeros((1, 2)), np.random.default_rng(0).uniform(-12, 12, (POINTS - 1, 2))]


@pytest.fixture(autouse=True)
def finds_what_is_bright(monkeypatch):
    """In the network's place: the pelvis is at the middle of the bright pixels, if there are any."""

    def look(image):
        bright = np.argwhere(surface_of(image) > 0)[:, ::-1]
        points = ABOUT_PELVIS_PX + (bright.mean(0) if len(bright) else 0)
        return Look(points, np.full(POINTS, 0.2), np.zeros(24), 5.0 if len(bright) else -5.0, -5.0)

    monkeypatch.setattr("synth_training.keypoints.tracker.find_person", lambda _, images, __: list(map(look, images)))


@pytest.fixture(scope="module")
def event_pose():
    return new_model("event-pose")


@pytest.fixture(scope="module")
def clip(dataset):
    return synth.open(dataset)[0]


def flickering_square(path, centre, seconds, size=(64, 48), side=9, start_us=10**12):
    """All of a square's pixels fire every 10 ms."""
    x, y = (np.indices((side, side)).reshape(2, -1) - side // 2 + np.c_[list(centre)]).astype(int)
    t_us = start_us + np.arange(0, round(seconds * 1e6) + 1, 10_000)
    columns = {"x": np.tile(x, len(t_us)), "y": np.tile(y, len(t_us)), "t": t_us.repeat(len(x))}
    synth.write_events(path, make_events(columns | {"p": columns["t"] > 0}), *size)
    return path


def squares(centres):
    images = np.zeros((len(centres), 48, 64), np.uint8)
    for image, centre in zip(images, centres):
        if centre is not None:
            image[centre[1] - 4 : centre[1] + 5, centre[0] - 4 : centre[0] + 5] = 255
    return images


def frames_of(path):
    with av.open(str(path)) as video:
        return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]


def true_track(clip, rows=slice(None)):
    labels = {name: values.numpy() for name, values in pose_labels(clip, rows).items()}
    pose = Rotation.from_matrix(labels["rotations"].reshape(-1, 3, 3)).as_rotvec().reshape(-1, 24, 3)
    body, lenses = load_body_model(), Lenses([clip.lens(frame) for frame in range(len(clip.t_us))], clip.t_us)
    transl = labels["pelvis"] - body.shaped(clip.betas).joints[0]
    return body_track(body, lenses, clip.t_us[rows], clip.betas, pose, transl), body, lenses


@pytest.mark.parametrize(("size", "centre", "side"), [((64, 48), (40, 20), 9), ((1280, 720), (901, 301), 21)])
def test_a_recording_gives_keypoints_in_its_own_pixels(event_pose, tmp_path, caplog, size, centre, side):
    caplog.set_level("INFO", "synth")
    recording = flickering_square(tmp_path / "events.npz", centre, 0.5, size, side)
    poses = np.load(synth.predict(event_pose, recording, tmp_path / "out"))
    assert {path.name for path in (tmp_path / "out").iterdir()} == ALL_FILES
    np.testing.assert_array_equal(poses["t_us"], 10**12 + np.round(np.arange(1, 16) * 1e6 / 30))
    np.testing.assert_allclose(poses["keypoints2d"][:, 0], np.tile(centre, (15, 1)), atol=size[0] / 640 + 0.5)
    assert poses["joints3d"].shape == poses["pose"].shape == (15, 24, 3) and poses["confidences"].shape == (15, 24)
    assert "55 degrees" in caplog.text and "in 15 of 15 rows" in caplog.text
    frames = frames_of(tmp_path / "out" / "overlay.mp4")
    coloured = np.argwhere(np.ptp(frames[-1], axis=2) > 60)[:, ::-1] * size[0] / frames[-1].shape[1]
    assert len(frames) == 15 and np.abs(coloured.mean(0) - centre).max() < size[0] / 64 + 3


def test_a_span_has_the_whole_run_s_rows_and_a_warm_surface(event_pose, tmp_path):
    events = synth.read_events(flickering_square(tmp_path / "square.npz", (40, 20), 0.3, start_us=0)).events
    lone_event = make_events({"x": [0], "y": [0], "t": [2_000_000], "p": [True]})
    synth.write_events(tmp_path / "still.h5", np.r_[events, lone_event], 64, 48)
    options = {"fps": 10, "from_s": 1, "to_s": 1.5, "skeleton": "dhp19", "fov": 60}
    poses = np.load(synth.predict(event_pose, tmp_path / "still.h5", tmp_path / "out", **options))
    assert poses["t_us"].tolist() == list(range(1_000_000, 1_500_001, 100_000)) and poses["found"].all()
    assert poses["keypoints2d"].shape == (6, 13, 2) and poses["keypoint_names"][:2].tolist() == [
        "head",
        "left_shoulder",
    ]
    cropped = synth.predict(event_pose, tmp_path / "still.h5", tmp_path / "cropped", crop=(0, 0, 30, 48), **options)
    assert not np.load(cropped)["found"].any()


def test_surface_images_have_a_row_each_in_natural_order(event_pose, tmp_path):
    centres = [None] * 5 + [(10 + 2 * number, 20) for number in range(7)]
    for number, image in enumerate(squares(centres)):
        cv2.imwrite(str(tmp_path / f"{number}.png"), image)
    poses = np.load(synth.predict(event_pose, tmp_path, tmp_path / "out"))
    assert poses["t_us"].tolist() == list(range(0, 1_200_000, 100_000))
    assert poses["found"].tolist() == [centre is not None for centre in centres]
    np.testing.assert_allclose(poses["keypoints2d"][5:, 0], centres[5:], atol=0.3)
    for name in ("keypoints2d", "joints3d", "pose", "transl"):
        assert np.isnan(poses[name][:5]).all() and np.isfinite(poses[name][5:]).all()
    assert "nan" not in (tmp_path / "out" / "poses.bvh").read_text()


def test_nobody_and_nothing_are_clean_results_that_leave_no_older_animation(event_pose, tmp_path):
    np.save(tmp_path / "nobody.npy", squares([None] * 3))
    synth.write_events(tmp_path / "empty.h5", make_events(dict.fromkeys("xytp", np.empty(0))), 64, 48)
    out = tmp_path / "out"
    assert (
        len(np.load(synth.predict(event_pose, flickering_square(tmp_path / "a.npz", (9, 9), 0.02), out))["t_us"]) == 1
    )
    for name, rows in (("nobody.npy", 3), ("empty.h5", 0)):
        poses = np.load(synth.predict(event_pose, tmp_path / name, out, overwrite=True))
        assert poses["found"].tolist() == [False] * rows and poses["keypoints2d"].shape == (rows, 24, 2)
        assert {path.name for path in out.iterdir()} == {"poses.npz", "overlay.mp4"}
    for model in (new_model("dhp19", **TINY), new_model("start-pose", side_px=48, crop_px=32)):
        poses = np.load(synth.predict(model, tmp_path / "empty.h5", out, fov=50, fps=5, overwrite=True))
        assert poses["keypoints2d"].shape == (0, 24, 2)


def test_a_recording_s_layout_can_be_given_and_an_npy_of_events_is_no_stack_of_images(event_pose, tmp_path):
    recording = flickering_square(tmp_path / "events.npz", (40, 20), 0.1, start_us=0)
    events = synth.read_events(recording).events
    np.save(tmp_path / "odd.npy", np.column_stack([events["y"], events["p"], events["x"], 1000 * events["t"]]))
    layout = {"columns": "y,p,x,t", "time_unit": "ns", "size": (64, 48)}
    poses = np.load(synth.predict(event_pose, tmp_path / "odd.npy", tmp_path / "odd", **layout))
    expected = np.load(synth.predict(event_pose, recording, tmp_path / "usual"))
    assert poses["found"].any() and np.array_equal(poses["keypoints2d"], expected["keypoints2d"], equal_nan=True)


def test_mistakes_are_named_and_nothing_is_replaced(event_pose, tmp_path):
    recording, out = flickering_square(tmp_path / "events.npz", (9, 9), 0.1), tmp_path / "out"
    for options, message in (
        ({"skeleton": "coco"}, "coco17"),
        ({"fps": float("nan")}, "--fps"),
        ({"from_s": 2, "to_s": 1}, "later than --from"),
        ({"from_s": 5}, "no row between"),
        ({"start": recording}, "--from"),
        ({"size": (8, 8)}, "within the size"),
    ):
        with pytest.raises(synth.SynthError, match=message):
            synth.predict(event_pose, recording, out, **options)
        assert not out.exists()
    out.mkdir()
    for name in ALL_FILES:
        (out / name).write_text("the user's own")
        with pytest.raises(synth.SynthError, match=name):
            synth.predict(event_pose, recording, out)
        assert [path.read_text() for path in out.iterdir()] == ["the user's own"]
        (out / name).unlink()


def test_no_image_is_kept_in_memory(event_pose, tmp_path):
    def peak_bytes(seconds):
        recording = flickering_square(tmp_path / f"{seconds}.npz", (40, 20), seconds, (346, 260), side=3)
        tracemalloc.start()
        synth.predict(event_pose, recording, tmp_path / str(seconds))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    shorter, longer = peak_bytes(2), peak_bytes(5)
    assert longer - shorter < 0.5 * 90 * 346 * 260


def test_masks_of_a_video_or_clip_give_a_body_and_the_paper_s_numbers(dataset, clip, tmp_path):
    model, path = new_model("silhouette-pose"), synth.open(dataset).path(0)
    poses = np.load(synth.predict(model, path, tmp_path / "clip"))
    np.testing.assert_array_equal(poses["t_us"], clip.t_us)
    np.testing.assert_allclose(poses["joints3d"], model(clip)["joints3d"], atol=1e-4)
    frames = squares([(8 + 2 * number, 20) for number in range(24)])
    write_video(tmp_path / "video.mp4", np.stack([frames.clip(80)] * 3, -1), 30)
    poses = np.load(synth.predict(model, tmp_path / "video.mp4", tmp_path / "video", fps=10, from_s=0.2))
    rows = list(csv.DictReader((tmp_path / "video" / "poses.csv").read_text().splitlines()))
    assert [int(row["frame"]) for row in rows] == list(range(6, 24, 3)) and len(rows[0]) == 25
    np.testing.assert_allclose(poses["keypoints2d"][:, 0, 0], range(20, 56, 6), atol=1.5)
    distances_m = [float(row["camera_distance_m"]) for row in rows]
    np.testing.assert_allclose(distances_m, np.linalg.norm(poses["joints3d"][:, 0], axis=1), atol=1e-3)


def test_a_video_of_masks_keeps_someone_who_stands_still(tmp_path):
    masks = squares([None, *[(20, 20)] * 5])
    write_video(tmp_path / "masks.mp4", np.stack([masks] * 3, -1), 30)
    np.testing.assert_array_equal([mask for mask, _, _ in read_masks(tmp_path / "masks.mp4")], masks > 0)


def test_a_true_body_gives_the_clip_s_keypoints_and_the_paper_s_labels(clip):
    track, body, _ = true_track(clip)
    for skeleton in SKELETONS:
        np.testing.assert_allclose(
            keypoints2d(track, skeleton, body), synth.keypoints(clip, skeleton).joints2d, atol=0.02
        )
    labels = example(new_model("silhouette", width=2, hidden=8).config, clip, None)
    true_numbers = PoseAndCamera.from_outputs(labels["targets"], labels["zoom"]).to_numbers()
    np.testing.assert_allclose(paper_numbers(track)[: len(true_numbers)], true_numbers, atol=0.05)


def test_another_rate_keeps_the_rows_and_turns_halfway_between_them(clip):
    track, body, lenses = true_track(clip, slice(5))
    track.pose[3], track.transl[3] = np.nan, np.nan
    doubled = at_rate(track, 30, body, lenses)
    assert doubled.found.tolist() == [True] * 5 + [False] * 3 + [True]
    np.testing.assert_allclose(doubled.joints3d[[0, 2, 4, 8]], clip.joints3d[[0, 1, 2, 4]], atol=1e-4)
    first, middle, last = (Rotation.from_rotvec(pose) for pose in doubled.pose[:3])
    for end in (first, last):
        np.testing.assert_allclose((middle.inv() * end).magnitude(), (first.inv() * last).magnitude() / 2, atol=1e-4)


@torch.no_grad()
@pytest.mark.parametrize(
    ("name", "keys", "field", "rows"),
    [
        ("dhp19", TINY, "joints2d", slice(1, None)),
        ("start-pose", {"side_px": 48, "crop_px": 32}, "joints3d", slice(-1)),
        ("start-pose", {"side_px": 48, "crop_px": 32, "input": "gray"}, "joints3d", slice(None)),
        ("silhouette", {"width": 2, "hidden": 8}, "joints3d", slice(None)),
    ],
)
def test_the_other_models_write_what_they_give_for_a_clip(dataset, clip, tmp_path, name, keys, field, rows):
    model = new_model(name, **keys).eval()
    synth.predict(model, synth.open(dataset).path(0), tmp_path, skeleton="smpl" if name == "dhp19" else "coco17")
    poses = np.load(tmp_path / "poses.npz")
    np.testing.assert_allclose(poses["t_us"], clip.t_us[rows], atol=10)
    written = poses["keypoints2d" if field == "joints2d" else field]
    assert np.median(np.abs(written - model(clip)[field][rows].numpy())) < 1e-3
    assert np.isnan(poses["keypoints2d"][:, 0]).all() == (name == "silhouette")  # It has no nose.
    assert np.isfinite(poses["keypoints2d"][:, 5:]).all() and ("pose" in poses) == (name == "start-pose")


def test_late_events_are_kept_and_a_clock_that_jumps_back_is_refused():
    def block(*t_us):
        return make_events({"x": 0, "y": 0, "t": t_us, "p": True})

    steps = intervals([block(0, 90, 40), block(80, 190)], [0, 100, 200, 300])
    assert [step.events["t"].tolist() for step in steps] == [[0, 40, 90, 90], [190]]
    with pytest.raises(synth.SynthError, match="jumps back"):
        list(intervals([block(9_000_000), block(0)], [0, 10_000_000]))


def test_blender_opens_both_animations_upright_with_the_right_pose(clip, tmp_path):
    try:
        python = blender_python()
    except synth.SynthError as error:
        if os.environ.get("SYNTH_TEST_ALL_RENDERERS"):
            raise
        pytest.skip(str(error))
    track, body, lenses = true_track(clip, slice(6))
    pose, transl = track.pose + np.random.default_rng(0).normal(0, 0.3, track.pose.shape), track.transl.copy()
    transl[[0, 3]] = np.nan
    track = replace(body_track(body, lenses, track.t_us, track.betas, pose, transl), t_us=track.t_us + 10**12)
    write_animations(tmp_path / "poses.bvh", tmp_path / "poses.glb", track, body)
    script = Path(__file__).with_name("joints_in_blender.py")
    subprocess.run([python, "-I", script, tmp_path, "15", "6"], check=True, capture_output=True)
    seen = np.load(tmp_path / "blender.npz")

    def in_blender(points):  # Its z is up, where the camera's y is down.
        return points[..., [0, 2, 1]] * [1, 1, -1]

    for kind in ("bvh", "glb"):
        order = [JOINT_NAMES.index(name) for name in seen[f"{kind}_names"]]
        assert len(order) == 24
        np.testing.assert_allclose(seen[kind], in_blender(track.joints3d[[1, 1, 2, 2, 4, 5]][:, order]), atol=5e-4)
    person = body.shaped(track.betas)
    last = smpl_to_poses(person, pose[-1:], transl[-1:])
    vertices = skin_points(person.vertices, body.weights, person.joints, last.rotations, last.joints)[0]
    misses_m = np.linalg.norm(seen["last_vertices"] - in_blender(vertices), axis=1)
    assert misses_m.mean() < 0.001 and misses_m.max() < 0.02
