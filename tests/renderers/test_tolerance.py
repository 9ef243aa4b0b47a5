"""What the native renderer leaves out, beside what it draws with no tolerance."""

from dataclasses import replace

import numpy as np
import pytest

import synth
from synth import Box, Glow, Mesh, Pattern, Trajectory
from synth.sampling.props.prop import sphere
from synth_core.tiles import TILE_COLUMNS, TILE_ROWS
from synth_renderers.bisection import rounds_of_spans
from synth_renderers.filming import film
from synth_renderers.frame_rates import high_rate_moments
from synth_renderers.native import NativeRenderer

from support import BUSY_ROOM, PERFECT_CAMERA, STILL_PLACE, scene_of

# No whole number of tiles fits either way.
SHORT = {"clip.width": 90, "clip.height": 70, "clip.frames": 3, "motion.include": "procedural_box_05"} | PERFECT_CAMERA
LENS = {"camera.intrinsics": [80, 79, 44, 36], "camera.distortion_coeffs": [-0.38, 0.17, 0.002, -0.001, -0.02]}
NO_NOISE = {"sensor": "ideal", "sensor.warm_start": False}
EMPTY_AND_STILL = SHORT | STILL_PLACE | {"camera.path": "static", "scene.people": 0, "scene.props": 0}


def filmed(scene, frames_at_once=64, tolerance=0.02, rate_hz=None):
    """The frames in steps, the mask of the pixels that were drawn, and the same frames with every tile drawn."""
    moments = high_rate_moments(scene, scene.cameras[0], rate_hz, 0.6)
    renderer = NativeRenderer(scene, scene.cameras[0], tolerance)
    t_us, frames, tiles = map(np.concatenate, zip(*film(renderer, moments, frames_at_once)))
    np.testing.assert_array_equal(t_us, moments.t_us)
    drawn = tiles.repeat(TILE_ROWS, 1).repeat(TILE_COLUMNS, 2)[:, : frames.shape[1], : frames.shape[2]] > 0
    assert drawn[np.isin(t_us, scene.t_us)].all()
    return frames, drawn, renderer.render(t_us / 1e6)


def in_front_of_camera(scene, x_m=0.0):
    views = scene.cameras[0].views(np.zeros(1))
    return views.positions[0] + np.array([x_m, 0, 1.5]) @ views.T_camera_world[0, :3, :3]


@pytest.mark.parametrize("seed", range(5))
def test_bisection_reaches_each_frame_once_and_after_its_ends(seed):
    anchors = np.cumsum(np.r_[0, np.random.default_rng(seed).integers(1, 40, 6)])
    done, promised = set(anchors.tolist()), None
    for spans in rounds_of_spans(anchors):
        middles = set(spans[:, 0].tolist())
        assert set(spans[:, 1:3].ravel().tolist()) <= done and not middles & done and promised in (None, middles)
        done, promised = done | middles, set(spans[:, 3:].ravel().tolist()) - {-1}
    assert done == set(range(anchors[-1] + 1)) and not promised


@pytest.mark.parametrize(
    "config",
    [{"camera.path": "static"}, {"camera.path": "orbit"} | LENS, {"camera.path": "static", "scene.flicker": 0.5}],
)
def test_drawn_tiles_are_exact_and_the_others_close(config):
    frames, drawn, whole = filmed(scene_of(SHORT | BUSY_ROOM | config), rate_hz=1500)
    errors = np.abs(np.log((frames + 0.01) / (whole + 0.01)))
    assert 0.03 < drawn.mean() < 0.5
    assert np.quantile(errors[drawn], 0.999) < 0.01  # A run of pixels shares the choice of one lookup or two.
    assert 0 < np.sqrt(np.square(errors).mean()) < 0.01


def test_the_size_of_a_block_changes_nothing():
    scene = scene_of(SHORT | {"camera.path": "orbit"})
    np.testing.assert_allclose(filmed(scene, 8, rate_hz=900)[0], filmed(scene, 256, rate_hz=900)[0], atol=1e-5)


def test_a_lamp_that_flickers_in_step_with_the_whole_frames_is_still_seen():
    scene = scene_of(EMPTY_AND_STILL)
    anchors_us = np.diff(np.take(*high_rate_moments(scene, scene.cameras[0], 1920, 0.6)[:2]))[0]
    glow = Glow(flicker_depth=0.5, flicker_hz=2e6 / anchors_us)
    lamp = Box(in_front_of_camera(scene), (0.2, 0.2, 0.2), glow=glow)
    frames, drawn, whole = filmed(replace(scene, props=[lamp]), rate_hz=1920)
    assert np.ptp(whole, axis=0).max() > 0.1 and drawn.mean() < 0.3
    np.testing.assert_allclose(frames, whole, atol=1e-3)


def test_a_small_fast_ball_crosses_no_tile_unseen():
    scene = scene_of(EMPTY_AND_STILL)
    start = in_front_of_camera(scene) + [0, 0.5, 0]
    falling = Trajectory(np.array([0.0, 0.13]), np.array([start, start - [0, 1, 0]]), np.eye(4)[[3, 3]])
    ball = Mesh(*sphere(0.03, sides=8), trajectory=falling, pattern=Pattern(albedo=0.02, contrast=0))
    frames, _, whole = filmed(replace(scene, meshes=[ball]))
    true_path, our_path = (np.log(np.median(whole, 0) / each.min(0)) > 0.5 for each in (whole, frames))
    assert true_path.sum() > 40 and (our_path & true_path).sum() > 0.95 * true_path.sum()


@pytest.mark.parametrize("path", ["static", "orbit"])
def test_events_are_within_two_percent_of_those_at_a_fine_rate(path):
    config = SHORT | BUSY_ROOM | NO_NOISE | {"camera.path": path, "clip.width": 160, "clip.height": 160}
    scene = scene_of(config | {"camera.blur_px": 0.5})
    ours, fine = (synth.render(scene, config | keys).events for keys in ({}, {"render.rate_hz": 2000}))
    assert len(fine) > 1000 and len(ours) == pytest.approx(len(fine), rel=0.02)


@pytest.mark.parametrize("index", range(2))
def test_two_samples_on_smooth_surfaces_give_nearly_the_same_image(index):
    scene = scene_of(SHORT | STILL_PLACE | {"camera.path": "static", "camera.fill": 0.9, "scene.props": 0}, index)
    ours, full, empty = (
        NativeRenderer(each, scene.cameras[0], tolerance).render(np.array([0.0, 0.1]))
        for each, tolerance in ((scene, 0.02), (scene, 0), (replace(scene, people=[]), 0))
    )
    assert 0 < np.abs(ours - full).sum() < 0.03 * np.abs(full - empty).sum()
