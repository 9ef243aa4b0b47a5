import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from synth_core.joints import JOINT
from synth_motions.config import MotionConfig
from synth_motions.glitches import bridged
from synth_motions.loading import load_motion
from synth_motions.motion import screened_motion
from synth_motions.procedural import procedural_motion
from synth_motions.rotations import angle_between_deg
from synth_motions.sources import list_sources

from support import SHARED, needs_shared

WALK = procedural_motion("procedural_walk_00", 1)


def damaged(frames, joint, rotvec_deg):
    quats = WALK.quats.copy()
    flip = Rotation.from_rotvec(rotvec_deg, degrees=True)
    quats[frames, joint] = (flip * Rotation.from_quat(quats[frames, joint])).as_quat()
    motion = screened_motion(WALK.fps, quats, WALK.hips)
    assert len(motion.segments) > 1
    return motion


def random_flips(count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        axis = rng.normal(size=3)
        joint = JOINT[rng.choice(["head", "left_shoulder", "right_elbow", "left_hip"])]
        yield int(rng.integers(20, 400)), joint, axis / np.linalg.norm(axis) * rng.uniform(50, 180)


def test_a_short_flip_is_replaced_by_what_it_hid_and_nothing_else_changes():
    for index, (start, joint, rotvec_deg) in enumerate(random_flips(40)):
        motion = bridged(damaged(slice(start, start + 1 + index % 4), joint, rotvec_deg), 0.15)
        assert motion.segments.tolist() == WALK.segments.tolist()
        assert angle_between_deg(motion.quats, WALK.quats).max() < 1
        assert ((motion.quats[1:] * motion.quats[:-1]).sum(-1) > 0).all()
        assert (motion.hips == WALK.hips).all()
        assert (np.abs(motion.quats) == np.abs(WALK.quats))[:, JOINT["spine1"]].all()


@pytest.mark.parametrize("frames", [12, 1000])
def test_a_flip_that_lasts_stays_cut(frames):
    for start, joint, rotvec_deg in random_flips(40):
        motion = damaged(slice(start, start + frames), joint, rotvec_deg)
        assert bridged(motion, 0.15).segments.tolist() == motion.segments.tolist()


def test_a_dropout_is_bridged_and_a_jump_to_another_place_is_not():
    lost = np.isin(np.arange(len(WALK.hips)), [200, 201, 202])
    motion = bridged(screened_motion(WALK.fps, WALK.quats, WALK.hips * ~lost[:, None], lost), 0.15)
    assert len(motion.segments) == 1 and np.abs(motion.hips - WALK.hips).max() < 0.005
    hips = WALK.hips.copy()
    hips[200:, 0] += 0.4
    assert len(bridged(screened_motion(WALK.fps, WALK.quats, hips), 0.15).segments) == 2


@needs_shared
def test_cmu_s_86_01_plays_whole():
    config = MotionConfig(source=str(SHARED / "cmu-subset.zip"), include="86_01")
    [source] = list_sources(config)
    assert len(load_motion(source, config.model_copy(update={"bridge_s": 0})).segments) == 2
    motion = load_motion(source, config)
    assert motion.segments.tolist() == [[0, 4578]]
    assert angle_between_deg(motion.quats[2160:2190], motion.quats[2161:2191])[:, JOINT["right_elbow"]].max() < 10
