"""People stay on the floor, with their planted feet still."""

from dataclasses import replace

import numpy as np
import pytest
from floor_measures import CLIP_S, floats, measure, summary

from synth_core.draws import Draws
from synth_motions.body_files import load_body_model
from synth_motions.config import MotionConfig, SplitConfig
from synth_motions.easing import ease
from synth_motions.floor import levelled, without_furniture
from synth_motions.library import Excerpt, open_library
from synth_motions.procedural import procedural_motion
from synth_motions.retarget import retarget

from support import SHARED, needs_shared

BODY = load_body_model().shaped(np.linspace(-1, 1, 10))
WALK = procedural_motion("procedural_walk_00", 4)
T_S = np.arange(len(WALK.hips)) / WALK.fps


def shifted(motion, x=0.0, y=0.0):
    return replace(motion, hips=motion.hips + np.stack(np.broadcast_arrays(x, y, 0.0), -1))


def cmu(**config):
    config = MotionConfig(source=str(SHARED / "cmu-subset.zip"), gestures=0, mixed_arms=0, **config)
    return open_library(config, SplitConfig(), CLIP_S)


def test_a_tilted_floor_at_any_height_is_levelled():
    tilted = shifted(WALK, y=3 + 0.025 * WALK.hips[:, 2])
    assert np.ptp(tilted.hips[:, 1] - WALK.hips[:, 1]) > 0.15
    np.testing.assert_allclose(levelled(tilted).hips, WALK.hips, atol=0.01)


def test_a_stay_on_a_step_is_cut_out_and_a_jump_is_not():
    on_step = shifted(WALK, y=0.25 * (ease((T_S - 3) / 0.4) - ease((T_S - 5) / 0.4)))
    (_, leaves_s), (returns_s, _) = without_furniture(levelled(on_step)).segments / WALK.fps
    assert 2.5 < leaves_s < 3 and 5.4 < returns_s < 6
    jump = procedural_motion("procedural_jump_00", 4)
    assert (without_furniture(levelled(jump)).segments == jump.segments).all()


def test_drift_is_taken_out_smoothly():
    drifting = shifted(WALK, x=0.15 * T_S, y=0.05 * np.sin(3 * T_S))
    before, after = (measure(Excerpt("", drifting, 1, 1, grounded=grounded), BODY, 2) for grounded in (False, True))
    assert floats(before["lowest_m"]) and np.percentile(before["slides_m_s"], 90) > 0.12
    assert np.abs(after["lowest_m"]).max() < 0.015 and np.percentile(after["slides_m_s"], 90) < 0.05
    assert after["limb_deg"] < 2
    assert after["pelvis_m_s2"] < before["pelvis_m_s2"] + 10  # A kink of 5 cm/s between two frames would add more.


def test_a_held_pose_is_on_the_floor():
    animation = retarget(Excerpt("", shifted(WALK, y=0.06), 1, 0, grounded=True), BODY, 1, 0)
    on_floor = retarget(Excerpt("", WALK, 1, 1, grounded=True), BODY, 1, 0)
    assert len(animation.t_s) == 1
    assert animation.positions[0, 1] == pytest.approx(on_floor.positions_at(np.zeros(1))[0, 1], abs=0.005)


def test_gestures_are_on_the_floor():
    library = open_library(MotionConfig(include="*_wave_00", gestures=1), SplitConfig(), CLIP_S)
    for index in range(12):
        assert np.abs(measure(library.draw("train", Draws(index)), BODY)["lowest_m"]).max() < 0.01


@needs_shared
def test_real_trials_stay_on_the_floor_with_still_feet():
    trials = ["07_05", "08_01", "09_02", "16_22", "35_01", "05_05", "135_09"]
    before, after = (summary(cmu(include=trials, grounded=grounded), "train", 14) for grounded in (False, True))
    assert before["off_floor_share"] > 0 and before["slide_p90_m_s"] > 0.15
    assert after["off_floor_share"] == 0 and after["slide_p90_m_s"] < 0.05 and after["limb_deg"] < 2


@needs_shared
@pytest.mark.parametrize("trial", ["127_21", "127_25", "90_05"])
def test_a_real_jump_keeps_its_flight(trial):
    library = cmu(include=trial)
    motion = library.usable(library.sides["train"][0])
    start_s = motion.hips[:, 1].argmax() / motion.fps - 0.5
    before, after = (measure(Excerpt("", motion, start_s, 1, grounded=on), BODY)["lowest_m"] for on in (False, True))
    assert before.max() > 0.3 and after.max() == pytest.approx(before.max(), abs=0.05)


@needs_shared
def test_a_ladder_is_left_out_unless_it_is_named():
    def highest_hips(library):
        motion = library.usable(next(each for each in library.sides["train"] if each.id == "14_33"))
        return motion.hips[motion.kept_frames, 1].max()

    assert highest_hips(cmu(subjects=14)) < 1.15 and highest_hips(cmu(include="14_33")) > 1.8
