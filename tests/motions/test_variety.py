"""Gestures made in code, and one trial's arms on another's legs."""

import functools

import numpy as np
import pytest
import rigs
from scipy.spatial import ConvexHull

from synth_core.draws import Draws
from synth_core.joints import ANKLES, JOINT, limb_vectors
from synth_motions.body_files import load_body_model
from synth_motions.config import MotionConfig, SplitConfig
from synth_motions.library import open_library
from synth_motions.retarget import retarget
from synth_motions.rotations import quat_to_matrix, unit
from synth_motions.supports import seat_under

from support import angle_deg

BODY = load_body_model().shaped(np.zeros(10))
T_S = np.arange(181) / 120
FEW = {"exclude": ["*_[12]?", "*_0[1-9]"]}  # One variant of each action, without picking any.


def library_of(**config):
    return open_library(MotionConfig(**FEW | config), SplitConfig(), T_S[-1])


def records(library, split="train", count=25, **options):
    streams = [Draws(index) for index in range(count)]
    for draws in streams:
        library.draw(split, draws, **options)
    return [draws.record for draws in streams]


def is_varied(record):
    return "gesture" in record or "arms" in record


@functools.cache
def gestures():
    library, clips = library_of(gestures=1), []
    for index in range(120):
        excerpt = library.draw("train", draws := Draws(index))
        if not draws.record.get("over_trial"):
            clips.append((draws.record, retarget(excerpt, BODY, T_S[-1], 0).poses(BODY, T_S)))
    return clips


def test_training_clips_vary_and_name_their_trials_and_test_clips_never_do():
    library = library_of()
    drawn, training_ids = records(library, count=80), {source.id for source in library.sides["train"]}
    assert 0.3 < np.mean(["gesture" in record for record in drawn]) < 0.6
    mixed = [record for record in drawn if "arms" in record]
    assert mixed and all(record["ids"] == [record["id"], record["arms"]["id"]] for record in mixed)
    assert {each for record in drawn for each in record.get("ids", [record["id"]])} <= training_ids
    assert not any(map(is_varied, records(library_of(gestures=1, mixed_arms=1), "test")))


@pytest.mark.parametrize(
    "config",
    [{"include": "*_walk_*"}, {"subjects": 0}, {"start_s": 1}, {"speed": 0}, {"travel_m": (0, 9)}, {"in_place": True},
     {"chain": True}, {"gestures": 0, "mixed_arms": 0}],
)  # fmt: skip
def test_picked_motions_play_as_they_are(config):
    assert not any(map(is_varied, records(library_of(**config), count=12)))


def test_a_single_file_plays_as_it_is_unless_gestures_are_asked_for(tmp_path):
    (tmp_path / "a.bvh").write_text(rigs.bvh_text())
    for share, expected in (None, False), (1, True):
        library = open_library(MotionConfig(source=str(tmp_path), gestures=share), SplitConfig(), 0.5)
        assert {is_varied(record) for record in records(library)} == {expected}


def test_someone_who_must_travel_keeps_their_legs():
    library = library_of(gestures=1)
    for index in range(10):
        excerpt = library.draw("train", Draws(index), least_travel_m=1)
        start, end = retarget(excerpt, BODY, T_S[-1], 0).positions_at(T_S[[0, -1]])
        assert np.linalg.norm(end - start) > 0.9


def test_mixed_arms_are_the_donors_as_its_chest_sees_them():
    mixing, plain = (library_of(gestures=0, mixed_arms=share) for share in (1, 0))
    index = next(index for index, record in enumerate(records(mixing)) if "arms" in record)
    mixed, legs = mixing.draw("train", draws := Draws(index)), plain.draw("train", Draws(index))
    donor = mixing.usable(next(each for each in mixing.sides["train"] if each.id == mixed.ids[1]))
    at_start = round(mixed.start_s * 60)
    ours = quat_to_matrix(mixed.motion.quats[at_start])
    theirs = quat_to_matrix(donor.quats[int(draws.record["arms"]["start_s"] * 60) + at_start])
    chest = JOINT["spine3"]
    np.testing.assert_allclose(ours[chest].T @ ours[16:], theirs[chest].T @ theirs[16:], atol=1e-4)
    np.testing.assert_allclose(ours[:13], quat_to_matrix(legs.motion.quats[round(legs.start_s * 60), :13]), atol=1e-6)


def test_gestures_cover_the_directions_of_arms_and_legs():
    limbs = unit(np.concatenate([limb_vectors(poses.joints[::10]) for record, poses in gestures()]))
    for direction in [1, 0, 0], [0, 0, 1], [0.3, 1, 0], [0, -1, 0], [1, 1, 1], [1, -1, 0]:
        is_straight_that_way = (angle_deg(limbs[:, [4, 6]], unit(np.array(direction, float))) < 30).all(1)
        assert is_straight_that_way.any(), direction
    assert max(poses.joints[:, ANKLES, 1].max() for _, poses in gestures()) > 0.5
    assert min(np.ptp(poses.joints, axis=0).max() for _, poses in gestures()) < 0.02


def test_gestures_are_smooth_and_within_the_joints_limits():
    for record, poses in gestures():
        assert np.abs(np.diff(poses.joints, 2, axis=0)).max() * 120**2 < 150, record
        local = poses.local_rotations()
        knee_deg = np.degrees(np.arctan2(local[:, 3:5, 2, 1], local[:, 3:5, 1, 1]))
        assert knee_deg.min() > -10 and knee_deg.max() < 150, record
        limbs = limb_vectors(poses.joints)
        assert angle_deg(limbs[:, 4:6], limbs[:, 6:]).max() < 152, record


def test_hands_stay_out_of_the_torso_and_head():
    hands = [JOINT[f"{side}_{part}"] for side in ("left", "right") for part in ("wrist", "hand")]
    for part in (JOINT[name] for name in ("pelvis", "spine1", "spine2", "spine3", "head")):
        hull = ConvexHull(BODY.vertices[BODY.model.parts == part][::3] - BODY.joints[part])
        for record, poses in gestures():
            in_part = (poses.joints[::6, hands] - poses.joints[::6, part, None]) @ poses.rotations[::6, part]
            assert (in_part @ hull.equations[:, :3].T + hull.equations[:, 3]).max(-1).min() > 0, record


def test_the_seated_get_a_seat_and_nobody_else():
    assert any(record["seated"] for record, _ in gestures())
    assert all(bool(seat_under(poses.joints)) == record["seated"] for record, poses in gestures())
