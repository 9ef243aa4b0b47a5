"""What the default cameras see."""

import numpy as np
import pytest

from synth.config import make_config
from synth.pipeline import make_clip
from synth.sampling.scenes import SceneSampler
from synth_core.backend import CPU
from synth_core.joints import JOINT

from support import SHARED, needs_shared, scene_of


def clips_of(config, count):
    sampler = SceneSampler(make_config({"clip.outputs": [], "scene.props": 0}, config))
    return [make_clip(sampler.config, sampler.sample("train", index), CPU) for index in range(count)]


def turned_deg(clip):
    """How far the person is turned from the camera at the start. One who faces it has their left at its right."""
    x, _, z = clip.joints3d[0, JOINT["left_hip"]] - clip.joints3d[0, JOINT["right_hip"]]
    return np.degrees(np.arctan2(z, x))


@needs_shared
def test_people_are_large_and_some_are_cut_off_but_few_are_lost():
    clips = clips_of({"motions": SHARED / "cmu-subset.zip"}, 200)
    heights = [np.median(np.nan_to_num(clip.person_box[:, 3] - clip.person_box[:, 1])) / clip.height for clip in clips]
    in_view = np.array([(np.abs(clip.joints2d - 127.5) < 128).all(-1).mean() for clip in clips])
    assert np.median(heights) >= 0.6
    assert 0.15 <= np.mean(in_view < 1) <= 0.35 and np.mean(in_view < 0.5) <= 0.02


def test_half_of_the_cameras_stand_still_and_most_see_the_front():
    clips = clips_of({"clip.frames": 2}, 150)
    assert np.mean(
        [np.ptp(clip.T_camera_world, axis=0).max() == 0 and np.ptp(clip.K, axis=0).max() == 0 for clip in clips]
    ) == pytest.approx(0.5, abs=0.1)
    quarters = np.round([turned_deg(clip) / 90 for clip in clips]).astype(int) % 4
    front, *other_sides = np.bincount(quarters) / len(clips)
    assert 0.55 < front < 0.8 and len(other_sides) == 3 and min(other_sides) > 0.04


def test_the_default_fill_suits_the_widest_fisheye():
    scene = scene_of({"camera.intrinsics": [90, 90, 128, 128], "camera.model": "equidistant", "camera.path": "static"})
    views, pelvis = scene.cameras[0].views(np.zeros(1)), scene.people[0].poses(np.zeros(1)).joints[:, :1]
    assert views.in_image(views.to_camera(pelvis)).all()
