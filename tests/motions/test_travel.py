"""Chains of trials, motions kept in place, and motions picked by how far they go."""

from dataclasses import replace

import numpy as np
import pytest
import rigs
from pydantic import ValidationError

from synth import SynthError
from synth_core.draws import Draws
from synth_core.joints import HIPS, JOINT, leg_length
from synth_motions.body_files import load_body_model
from synth_motions.chaining import CHAIN_FPS, Chain, piece_of
from synth_motions.config import MotionConfig, SplitConfig
from synth_motions.floor import levelled
from synth_motions.library import open_library
from synth_motions.procedural import procedural_motion
from synth_motions.rotations import quat_to_matrix, yawed
from synth_motions.skinning import place_joints
from synth_motions.travel import in_place

REST = load_body_model().shaped(np.zeros(10)).joints


def library_of(clip_s, **config):
    return open_library(MotionConfig(**{"include": "*_0[01]"} | config), SplitConfig(), clip_s)


def joints_of(motion):
    joints = place_joints(REST, quat_to_matrix(motion.quats), np.zeros((len(motion.hips), 3)))
    return joints + (motion.hips * leg_length(REST) - joints[:, HIPS].mean(1))[:, None]


def distances_m(excerpt, clip_s):
    """How far the hips are from their start along the floor, in each frame that the clip plays."""
    first, last = np.round((excerpt.start_s + np.array([0, clip_s * excerpt.speed])) * excerpt.motion.fps).astype(int)
    assert last < len(excerpt.motion.hips)
    path = excerpt.motion.hips[first : last + 1, ::2] * leg_length(REST)
    return np.linalg.norm(path - path[0], axis=1)


def accelerations(motion):
    return np.linalg.norm(np.diff(joints_of(motion), 2, axis=0), axis=-1).max(1) * motion.fps**2


@pytest.mark.parametrize("actions", [("walk", "bow"), ("wave", "run"), ("walk", "walk"), ("turn", "box")])
def test_a_seam_has_no_pop_whatever_the_place_heading_and_floor(actions):
    before, after = (procedural_motion(f"procedural_{action}_0{i}", 1) for i, action in enumerate(actions))
    turned_hips = after.hips[:, ::-1] * [1, 1, -1]
    elsewhere = replace(after, quats=-yawed(after.quats, np.pi / 2), hips=turned_hips + [5, 0.7, -3])
    chains = []
    for follower in after, elsewhere:
        chain = Chain(piece_of(levelled(before), 0, 4))
        chain.extend(piece_of(levelled(follower), 0, 4))
        chains.append(chain.motion())
    np.testing.assert_allclose(joints_of(chains[1]), joints_of(chains[0]), atol=1e-4)
    assert ((chains[1].quats[1:] * chains[1].quats[:-1]).sum(-1) > 0.99).all()
    seam = round(chain.blend_starts_s[0] * CHAIN_FPS) + np.arange(-3, 124)
    inside = max(accelerations(piece_of(motion, 0, 4)).max() for motion in (before, after))
    assert accelerations(chains[1])[seam].max() < inside + 15  # A step of 1 mm would add that much.
    assert np.abs(joints_of(chains[1])[seam, :, 1].min(1)).max() < 0.12


def test_a_minute_is_reproducible_stays_on_its_side_and_near_its_start():
    library = library_of(60, chain=True, include=["*_walk_0?", "*_run_0[01]", "*_squat_0[01]"])
    for split in "train", "test":
        excerpt = library.draw(split, draws := Draws(split))
        assert len(excerpt.ids) > 1 and excerpt.ids[0] == excerpt.id == draws.record["id"]
        assert draws.record["ids"] == list(excerpt.ids) and set(excerpt.ids) <= {s.id for s in library.sides[split]}
        assert distances_m(excerpt, 60).max() < 6 and len(excerpt.motion.segments) == 1
    excerpt = library.draw("train", Draws(0))
    again = open_library(library.config, SplitConfig(), 60).draw("train", Draws(0))
    assert (again.motion.quats == excerpt.motion.quats).all() and (again.motion.hips == excerpt.motion.hips).all()
    # The body turns with its path, and does not walk sideways.
    forwards = quat_to_matrix(excerpt.motion.quats[:-30, 0])[15:, ::2, 2]
    steps = (excerpt.motion.hips[30:] - excerpt.motion.hips[:-30])[:-15, ::2]
    assert np.linalg.norm(steps, axis=1).mean() > 0.2
    assert np.percentile((forwards * steps).sum(1) / np.linalg.norm(steps, axis=1), 5) > 0.9


def test_one_short_file_is_chained_to_itself(tmp_path):
    (tmp_path / "a.bvh").write_text(rigs.bvh_text())
    with pytest.raises(SynthError, match="a clip needs"):
        library_of(10, source=str(tmp_path), include="*")
    library = library_of(10, source=str(tmp_path), include="*", chain=True, speed=2)
    excerpt = library.draw("train", draws := Draws(0))
    assert len(distances_m(excerpt, 10)) > 2400 and excerpt.ids == (excerpt.id,) and "ids" not in draws.record


@pytest.mark.parametrize("action", ["walk", "run"])
def test_in_place_removes_the_travel_and_keeps_the_rest(action):
    motion = procedural_motion(f"procedural_{action}_00", 1)
    kept = in_place(motion)
    assert np.ptp(motion.hips[:, ::2], axis=0).max() > 5 and np.ptp(kept.hips[:, ::2], axis=0).max() < 0.25
    assert (kept.hips[:, 1] == motion.hips[:, 1]).all() and (kept.quats == motion.quats).all()
    surge, kept_surge = (np.diff(m.hips[:, ::2], 2, axis=0) for m in (motion, kept))
    assert np.abs(surge - kept_surge).max() * motion.fps**2 < 1.5


def test_in_place_leaves_planted_feet_planted():
    excerpt = library_of(4, include="*_squat_00", in_place=True).draw("train", Draws(0))
    joints = joints_of(excerpt.motion)
    assert np.ptp(joints[:, JOINT["left_ankle"], 2]) < 0.05 < np.ptp(joints[:, 0, 2])
    assert distances_m(library_of(4, include="*_run_00", in_place=True).draw("train", Draws(0)), 4).max() < 0.2


@pytest.mark.parametrize("span", [(0, 0.2), (1.5, 2), (5, 100)])
def test_stretches_are_picked_by_their_travel(span):
    library = library_of(2, travel_m=span, speed=(0.5, 1.5))
    for index in range(15):
        excerpt = library.draw("train", draws := Draws(index))
        assert span[0] - 0.06 < distances_m(excerpt, 2).max() < span[1] + 0.06
        assert (draws.record["speed"], draws.record["start_s"]) == (excerpt.speed, excerpt.start_s)


@pytest.mark.parametrize(("clip_s", "chain"), [(3, False), (3, True), (20, True)])
def test_a_person_can_be_made_to_end_far_from_their_start(clip_s, chain):
    library = library_of(clip_s, chain=chain, speed=(0.2, 1))
    assert all(distances_m(library.draw("train", Draws(i), least_travel_m=6), clip_s)[-1] > 5.95 for i in range(5))
    for split, metres in ("test", 6), ("train", 500):
        with pytest.raises(SynthError, match=f"at least {metres}.0 m .* no {split} motion"):
            library.draw(split, Draws(0), least_travel_m=metres)


def test_impossible_travel_is_refused():
    with pytest.raises(SynthError, match=r"motion.travel_m=\[50.0, 60.0\]"):
        library_of(1, travel_m=(50, 60))
    with pytest.raises(SynthError, match="in_place"):
        library_of(1, in_place=True).draw("train", Draws(0), least_travel_m=1)
    for config in {"travel_m": 2}, {"travel_m": (2, 1)}, {"travel_m": (-1, 1)}, {"travel_m": (0, 1), "chain": True}:
        with pytest.raises(ValidationError, match="travel_m"):
            MotionConfig(**config)
