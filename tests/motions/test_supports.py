"""Seats under people who sit."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from synth_core.joints import JOINT
from synth_motions.body import smpl_to_poses
from synth_motions.body_files import load_body_model
from synth_motions.library import Excerpt
from synth_motions.procedural import PROCEDURAL_IDS, procedural_motion
from synth_motions.retarget import retarget
from synth_motions.skinning import skin_points
from synth_motions.supports import seat_under

BODY = load_body_model().shaped(np.zeros(10))


@pytest.mark.parametrize("heading_rad", [0.0, 2.0, -1.0])
def test_a_seat_stands_on_the_floor_and_meets_the_skin(heading_rad):
    pose = np.zeros((1, 24, 3))
    pose[0, 0, 1] = heading_rad
    for side in "left", "right":
        pose[0, JOINT[f"{side}_hip"], 0], pose[0, JOINT[f"{side}_knee"], 0] = -1.45, 1.45
    poses = smpl_to_poses(BODY, pose, np.array([[2.0, 0, -1]]))
    skin = skin_points(BODY.vertices, BODY.model.weights, BODY.joints, poses.rotations, poses.joints)[0]
    lift = [0, -skin[:, 1].min(), 0]
    seat = seat_under(poses.joints + lift)
    assert seat.centre_m[1] == seat.size_m[1] / 2 and seat.heading_rad == pytest.approx(heading_rad, abs=0.01)
    in_seat = Rotation.from_euler("y", -seat.heading_rad).apply(skin + lift - seat.centre_m)
    is_above = (np.abs(in_seat) < np.divide(seat.size_m, 2))[:, ::2].all(1)
    assert -0.03 < in_seat[is_above, 1].min() - seat.size_m[1] / 2 < 0.01


@pytest.mark.parametrize("motion_id", PROCEDURAL_IDS[::24])
def test_nobody_who_squats_jumps_or_walks_gets_a_seat(motion_id):
    animation = retarget(Excerpt("", procedural_motion(motion_id, 3), 0, 1), BODY, 3, 0)
    joints = animation.poses(BODY, np.linspace(0, 3, 45)).joints
    assert not any(seat_under(joints[first : first + 5]) for first in range(40))
