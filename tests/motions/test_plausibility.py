import itertools

import numpy as np
import pytest
from performances import bvh_text, local_rotations, performance, read

import synth
from synth_motions import library
from synth_motions.config import MotionConfig
from synth_motions.loading import load_motion
from synth_motions.plausibility import implausibilities
from synth_motions.procedural import PROCEDURAL_IDS, procedural_motion
from synth_motions.sources import list_sources

from support import SHARED, SMALL, as_flags, needs_shared


def hop_text(stated_fps):
    """Someone who stands, and hops for half a second, recorded at 60 Hz."""
    t_s = np.arange(90) / 60
    hips_m = np.outer(0.92 + (9.81 / 2 * (t_s - 0.5) * (1 - t_s)).clip(0), [0, 1, 0])
    return bvh_text(np.tile(np.eye(3), (90, 24, 1, 1)), hips_m, fps=stated_fps)


@pytest.mark.parametrize("stated_fps", [30, 120])
def test_a_wrong_rate_is_named_with_the_right_one(tmp_path, stated_fps):
    (path := tmp_path / "hop.bvh").write_text(hop_text(stated_fps))
    (warning,) = read(path).warnings
    assert "about 60 frames a second" in warning and "motion.fps" in warning
    assert read(path, fps=60).warnings == ()


def test_a_cmu_trial_on_another_rig_is_known_by_its_name_and_its_fall(tmp_path):
    (path := tmp_path / "90_08.bvh").write_text(hop_text(120))
    assert (read(path).fps, read(path).warnings) == (60, ())


def test_generate_names_a_motion_whose_knee_bends_backwards(tmp_path, cli):
    world, hips_m = performance("run")
    world = world.copy()
    world[:, 4] = world[:, 1] @ local_rotations(world)[:, 4].mT
    (path := tmp_path / "odd.bvh").write_text(bvh_text(world, hips_m))
    flags = as_flags(SMALL | {"clip.outputs": "[]"})
    status, said = cli("generate", "--motions", path, "--n", 1, "--out", tmp_path / "data", *flags)
    assert status == 0 and "odd.bvh: a knee bends backwards" in said


@pytest.mark.parametrize("is_read_up_front", [True, False])
def test_a_stream_names_each_doubtful_or_bad_file_once(tmp_path, monkeypatch, caplog, is_read_up_front):
    if not is_read_up_front:
        monkeypatch.setattr(library, "_READ_UP_FRONT_BYTES", 0)
    for name in "abc":
        (tmp_path / f"hop_{name}.bvh").write_text(hop_text(30))
    (tmp_path / "hop_d.bvh").write_text("HIERARCHY")
    clips = synth.stream(SMALL | {"motions": str(tmp_path), "clip.outputs": []})
    list(itertools.islice(clips, 12))
    assert [caplog.text.count(f"hop_{name}.bvh: ") for name in "abcd"] == [1, 1, 1, 1]
    assert caplog.text.count("about 60 frames a second") == 3


def test_built_in_motions_are_plausible():
    assert not [name for name in PROCEDURAL_IDS[::24] if implausibilities(procedural_motion(name, 3))]


@needs_shared
def test_no_cmu_trial_is_named():
    config = MotionConfig(source=str(SHARED / "cmu-subset.zip"))
    assert [source.id for source in list_sources(config) if load_motion(source, config).warnings] == []
