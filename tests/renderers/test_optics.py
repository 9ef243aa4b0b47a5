"""Blur, defocus and vignetting."""

from dataclasses import replace

import numpy as np
import pytest

import synth
from synth_renderers.optics import Optics

from support import PERFECT_CAMERA, SMALL, clip_of, scene_of

STILL = SMALL | PERFECT_CAMERA | {"camera.path": "static", "motion.speed": 0, "camera.distance_m": 3}


def optics_of(**fields):
    scene = scene_of(STILL)
    return Optics(scene, replace(scene.cameras[0], **fields))


@pytest.mark.parametrize("blur_px", [0.3, 1.0, 2.5])
def test_a_point_spreads_by_the_blur_and_keeps_its_light_and_place(blur_px):
    point = np.zeros((1, 64, 64), np.float32)
    point[0, 30, 30] = 1
    spot, offsets_px = optics_of(blur_px=blur_px).apply(point)[0], np.arange(64) - 30
    for profile in (spot.sum(0), spot.sum(1)):
        assert (profile.sum(), profile @ offsets_px) == pytest.approx((1, 0), abs=1e-5)
        assert np.sqrt(profile @ offsets_px**2) == pytest.approx(blur_px, rel=0.03)


def test_defocus_is_the_thin_lens_s():
    scene = scene_of(STILL | {"camera.intrinsics": [400, 400, 32, 32]})
    pelvis = scene.people[0].poses(np.zeros(1)).joints[0, 0]
    distance_m = np.linalg.norm(pelvis - scene.cameras[0].trajectory.positions[0])
    focal_m, pixel_m, pupil_m, focus_m = 0.008, 0.008 / 400, 0.005, 0.8
    sensor_m, image_m = (1 / (1 / focal_m - 1 / each) for each in (focus_m, distance_m))
    disc_px = pupil_m * abs(sensor_m - image_m) / image_m / pixel_m
    out_of_focus, in_focus = (
        Optics(scene, replace(scene.cameras[0], pupil_mm=5, focus_m=each)) for each in (focus_m, distance_m)
    )
    assert out_of_focus.sigma_px == pytest.approx(disc_px / 4, rel=0.02) and in_focus.sigma_px < 1e-3


def test_vignetting_takes_its_share_in_the_corners():
    lit = optics_of(vignetting=0.4, blur_px=1).apply(np.ones((1, 64, 64), np.float32))[0]
    assert (lit[32, 32], lit[0, 0], lit[-1, -1]) == pytest.approx((1, 0.6, 0.6), abs=1e-3)
    assert (np.diff(lit[32, 32:]) < 0).all()


@pytest.mark.parametrize("exposure_ms", [0, 5])
def test_blur_softens_gray_frames_and_events_and_no_label(exposure_ms):
    config = SMALL | PERFECT_CAMERA | {"camera.path": "orbit", "sensor": "ideal", "render.exposure_ms": exposure_ms}
    sharp, soft = clip_of(config), clip_of(config | {"camera.blur_px": 1.5})
    steepest = [np.abs(np.diff(clip.gray.astype(int))).max() for clip in (sharp, soft)]
    assert steepest[1] < 0.7 * steepest[0] and len(soft.events) < 0.9 * len(sharp.events)
    for name in ("silhouette", "flow", "flow_valid", "joints2d", "joints_visible", "person_box"):
        np.testing.assert_array_equal(getattr(sharp, name), getattr(soft, name))


@pytest.mark.parametrize("field", [{"blur_px": -1}, {"blur_px": 1e9}, {"focus_m": 0}, {"vignetting": np.nan}])
def test_impossible_optics_are_refused(field):
    scene = scene_of(STILL)
    with pytest.raises(synth.SynthError, match=next(iter(field))):
        synth.render(replace(scene, cameras=[replace(scene.cameras[0], **field)]), SMALL)
