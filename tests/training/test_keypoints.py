"""The parts of `event-pose` and `silhouette-pose` that need no trained weights."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from synth_core.events import EVENT_DTYPE
from synth_motions.body_files import load_body_model
from synth_motions.skinning import place_joints
from synth_training.keypoints.bodies import _pelvis_in_view, steady_presence
from synth_training.keypoints.examples import make_example
from synth_training.keypoints.finder import Sighting
from synth_training.keypoints.frames import mask_frames, surface_frames
from synth_training.keypoints.losses import seen_joints
from synth_training.keypoints.points import JOINTS, OTHER_SIDE, POINTS
from synth_training.keypoints.smoothing import smoothed, true_readings
from synth_training.keypoints.views import view_towards
from synth_training.keypoints.windows import INPUT_PX, Window

from support import SMALL, clip_of

T_S = np.arange(90) / 30


@pytest.fixture(scope="module")
def clip():
    return clip_of(
        SMALL | {"clip.outputs": ["silhouette"], "camera.path": "static", "camera.fill": 0.9, "camera.fov_deg": 40}
    )


def centre_of(image):
    moments = cv2.moments(image.astype(np.float32))
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("half_side_px", [20, 90, 280])
def test_a_window_cuts_what_its_coordinates_say(half_side_px, is_mirrored):
    rng = np.random.default_rng(half_side_px)
    window = Window(*rng.uniform(280, 320, 2), half_side_px, rng.uniform(-1, 1), is_mirrored)
    point = rng.uniform(0.2, 0.6, 2) * [1, -1]
    np.testing.assert_allclose(window.from_image(window.to_image(point)), point)
    from_point_px = np.dstack(np.meshgrid(np.arange(600), np.arange(600))) - window.to_image(point)
    spot = np.round(255 * np.exp(-(from_point_px**2).sum(2) / (0.1 * half_side_px) ** 2)).astype(np.uint8)
    np.testing.assert_allclose(centre_of(window.cut(spot)), (point + 1) * INPUT_PX / 2 - 0.5, atol=0.05)


def test_a_view_turns_the_axis_to_its_ray_by_the_shortest_way():
    rays = np.random.default_rng(0).uniform([-2, -2, 0.3], [2, 2, 3], (8, 3))
    shortest = [Rotation.align_vectors(ray, [0, 0, 1])[0].as_matrix() for ray in rays]
    np.testing.assert_allclose(view_towards(rays), shortest, atol=1e-9)


def test_an_example_s_body_projects_onto_its_points(clip):
    rng, mirrored = np.random.default_rng(0), set()
    rest_joints = load_body_model().shaped(clip.betas).joints
    for frame in mask_frames(clip, 24, rng):
        example = make_example(frame, rng, None)
        joints, points = example["joints"], example["points"][:JOINTS]
        on_plane, about_pelvis = joints[:, :2] / joints[:, 2:], points - points[0]
        scale = np.linalg.norm(on_plane) / np.linalg.norm(about_pelvis)
        # A view's perspective is not quite the image's. A roll of the usual size would be off by more.
        assert np.abs(on_plane - scale * about_pelvis).max() < 0.04 * np.abs(on_plane).max()
        np.testing.assert_allclose(np.linalg.det(example["rotations"]), 1, atol=1e-4)
        np.testing.assert_allclose(place_joints(rest_joints, example["rotations"], joints[0]), joints, atol=0.01)
        true_depths_m = frame.points3d[:JOINTS] @ frame.points3d[0] / np.linalg.norm(frame.points3d[0])
        mirrored.add(not np.allclose(joints[:, 2], true_depths_m, atol=1e-4))
    assert mirrored == {False, True}


@pytest.mark.parametrize("varies", [False, True])
def test_a_surface_s_labels_are_of_the_moment_that_it_shows(clip, varies):
    """A bar sweeps to the right. The labels follow it, and its newest place is the brightest."""
    size, frames = 64, len(clip.t_us)
    places_px = 14 + 12 * np.arange(frames)
    x, _, y = np.mgrid[places_px[0] : places_px[-1], :3, 12:52].reshape(3, -1)
    events = np.zeros(len(x), EVENT_DTYPE)
    events["x"], events["y"], events["t"] = (
        x,
        y,
        np.interp(np.linspace(x[0], x[-1] + 0.99, len(x)), places_px, clip.t_us),
    )
    joints2d = np.stack(np.broadcast_arrays(places_px[:, None], np.linspace(12, 52, JOINTS)), -1).astype(np.float32)
    swept, labelled = replace(clip, events=events, joints2d=joints2d, landmarks2d=None), set()
    for seed in range(6):
        for frame in surface_frames(swept, 9, np.random.default_rng(seed), varies):
            assert frame.image.shape == (size, size, 3)
            assert abs(frame.image[12:52, :, 0].mean(0).argmax() - frame.points2d[0, 0]) <= 3
            labelled.add(frame.points2d[0, 0])
    assert labelled == set(places_px[0 if varies else 1 :])  # Only a reversed order ends at the first.


def test_unknown_joints_reach_the_lift_where_the_finder_sees_them(clip):
    rng = np.random.default_rng(1)
    example = make_example(mask_frames(clip, 1, rng)[0], rng, None)
    full = {name: torch.tensor(values)[None] for name, values in example.items()}
    partial = {name: values.clone() for name, values in full.items()}
    partial["points"][:, 3:12] = partial["joints"][:, 3:12] = torch.nan
    sighting = Sighting(None, full["points"], torch.ones(1, POINTS), torch.zeros(1, JOINTS), None, None)
    true, seen = (seen_joints(sighting, batch).on_plane for batch in (full, partial))
    assert (seen - true).abs().max() < 0.04 * true.abs().max()


def test_smoothing_takes_out_noise_and_keeps_a_real_jump():
    true_m = 0.3 * np.sin(3 * T_S)[:, None, None] * np.ones((1, 4, 2))
    spreads_m, noise = np.full((len(T_S), 4), 0.03), np.random.default_rng(0).normal(0, 0.03, true_m.shape)
    assert (smoothed(true_m + noise, spreads_m, T_S) - true_m).std() < 0.6 * noise.std()
    jumping_m = true_m + (T_S >= 1.5)[:, None, None]
    assert np.abs(smoothed(jumping_m, spreads_m, T_S) - jumping_m).max() < 0.1


def test_an_unsure_point_follows_its_neighbours():
    seen_m, spreads_m = np.zeros((len(T_S), 1, 2)), np.full((len(T_S), 1), 0.02)
    seen_m[40], spreads_m[40] = 0.5, 0.5
    assert np.abs(smoothed(seen_m, spreads_m, T_S)).max() < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_true_readings_are_found_from_weak_odds(seed):
    rng = np.random.default_rng(seed)
    points_m = rng.normal(0, 0.3, (POINTS, 2)) + rng.normal(0, 0.01, (len(T_S), POINTS, 2)).cumsum(0)
    is_swapped = rng.random(len(T_S)) < 0.4
    points_m[is_swapped] = points_m[is_swapped][:, OTHER_SIDE]
    logits = rng.normal(np.where(is_swapped, 0.5, -0.5), 1)
    assert ((logits > 0) != is_swapped).mean() > 0.15
    np.testing.assert_array_equal(true_readings(points_m, logits, T_S), is_swapped)


def test_nobody_comes_or_goes_for_only_a_moment():
    is_there = (T_S < 1) | (T_S >= 2.5)
    logits = np.where(is_there, 3.0, -3.0)
    logits[10:15], logits[50:52] = -3, 3
    np.testing.assert_array_equal(steady_presence(logits, T_S), is_there)


def test_the_pelvis_is_where_the_joints_meet_their_rays():
    rng = np.random.default_rng(0)
    about_pelvis, pelvis = rng.normal(0, 0.3, (5, JOINTS, 3)), rng.uniform([-1, -1, 2], [1, 1, 8], (5, 3))
    joints, spreads = about_pelvis + pelvis[:, None], np.full((5, JOINTS), 0.005)
    on_plane = joints[..., :2] / joints[..., 2:]
    np.testing.assert_allclose(_pelvis_in_view(about_pelvis, on_plane, spreads), pelvis, atol=1e-6)
    on_plane[:, 7], spreads[:, 7] = 0.5, 1  # One that is far off, and known to be, hardly counts.
    np.testing.assert_allclose(_pelvis_in_view(about_pelvis, on_plane, spreads), pelvis, atol=0.01)
