"""Free fall is a clock: a trial that is played at twice its speed falls at 4 g."""

import numpy as np
import pytest
from scipy import ndimage

from synth_core.joints import HIPS, JOINT, leg_length
from synth_motions.body import pose_body
from synth_motions.body_files import load_body_model
from synth_motions.config import MotionConfig
from synth_motions.loading import load_motion
from synth_motions.retarget import _rest_to_t_pose
from synth_motions.rotations import quat_to_matrix
from synth_motions.sources import list_sources

from support import SHARED, needs_shared

BODY = load_body_model().shaped(np.zeros(10))
G_M_S2 = 9.81
# Each segment's ends, and its rough share of the body's mass.
SEGMENTS = [("pelvis", "neck", 0.5), ("head", "head", 0.08)] + [
    (f"{side}_{start}", f"{side}_{end}", share)
    for side in ("left", "right")
    for start, end, share in (
        ("hip", "knee", 0.1),
        ("knee", "ankle", 0.06),
        ("shoulder", "elbow", 0.028),
        ("elbow", "wrist", 0.022),
    )
]
HANDS = [JOINT["left_hand"], JOINT["right_hand"]]
FINGERS_M = 0.2  # A cartwheel is no flight, though the joints of its hands stay well above the floor.
CLEARANCE_M = 0.05
FEWEST_FRAMES = 12


def joints_of(motion):
    rotations = quat_to_matrix(motion.quats) @ _rest_to_t_pose(BODY, motion.from_smpl)
    joints = pose_body(BODY, rotations, np.zeros((len(rotations), 3))).joints
    hips_m = motion.hips * leg_length(BODY.joints)
    return joints + (hips_m - joints[:, HIPS].mean(1))[:, None]


def falls_in_g(motion):
    """The fall of the centre of mass in each flight. Flights are found without the frame rate."""
    joints = joints_of(motion)
    height_m = sum(share * (joints[:, JOINT[a], 1] + joints[:, JOINT[b], 1]) / 2 for a, b, share in SEGMENTS)
    lowest_m = np.minimum(joints[..., 1].min(1), joints[:, HANDS, 1].min(1) - FINGERS_M)
    floor_m = np.percentile(joints[motion.kept_frames, :, 1].min(1), 10)
    runs, _ = ndimage.label(lowest_m > floor_m + CLEARANCE_M)
    falls = []
    for (run,) in ndimage.find_objects(runs):
        frames = np.arange(run.stop - run.start)
        if len(frames) < FEWEST_FRAMES:
            continue
        # Someone on tiptoe or on a step is clear of the floor too, but their height is no parabola.
        parabola = np.polyfit(frames, height_m[run], 2)
        misfit = np.std(height_m[run] - np.polyval(parabola, frames)) / np.std(height_m[run])
        rises_and_falls = 0.2 < height_m[run].argmax() / len(frames) < 0.8
        if rises_and_falls and misfit < 0.08:
            falls.append(-2 * parabola[0] * motion.fps**2 / G_M_S2)
    return falls


@needs_shared
def test_every_flight_in_the_cmu_subset_falls_at_one_g():
    config = MotionConfig(source=str(SHARED / "cmu-subset.zip"))
    falls = {source.id: falls_in_g(load_motion(source, config)) for source in list_sources(config)}
    # A touch of the floor only slows a fall, so a trial's fastest is its freest.
    fastest = {trial: max(flights) for trial, flights in falls.items() if flights}
    assert len(fastest) >= 40 and {"87_03", "90_05", "90_08", "90_11"} <= set(fastest)
    assert {trial: fall for trial, fall in fastest.items() if not 0.7 < fall < 1.4} == {}


@needs_shared
def test_a_wrong_rate_would_be_noticed():
    for trial, wrong_fps, expected_g in (("90_08", 120, 4), ("90_05", 60, 0.25)):
        config = MotionConfig(source=str(SHARED / "cmu-subset.zip"), include=trial, fps=wrong_fps)
        falls = falls_in_g(load_motion(list_sources(config)[0], config))
        assert max(falls) == pytest.approx(expected_g, rel=0.1)
