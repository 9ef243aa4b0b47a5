"""Seeded damage to every kind of file that we parse: the result is a sound motion or a SynthError."""

import functools
import io
import pickle
import re

import cmu_files
import joblib
import numpy as np
import pytest
import scipy.sparse
import torch
from performances import bvh_text, performance, read, smpl_parameters

from synth import SynthError
from synth_core.formats import safe_pickle
from synth_core.formats.safe_pickle import load_arrays_pickle, to_array

JUNK = [
    b"",
    b"0",
    b"-1",
    b"nan",
    b"1e308",
    b"1e-320",
    b"9" * 30,
    b"{",
    b"}",
    b"end",
    b"root",
    b"\n",
    b"\xff",
    b":",
    b"#",
]


def written_by(write):
    write(file := io.BytesIO())
    return file.getvalue()


def sound_files():
    """For each kind, the files of one short motion. The first is the one to damage."""
    world, hips_m = (array[:4] for array in performance())
    poses, trans = smpl_parameters(world, hips_m)
    arrays = {"pose": poses.astype("f2"), "trans": trans, "frame_ids": np.arange(4), "fps": np.float32(30)}
    tensors = {key: torch.tensor(array) for key, array in arrays.items()}
    asf, amc = cmu_files.asf_text().encode(), re.split(r"(?m)^5\s*$", cmu_files.amc_text())[0].encode()
    return {
        "bvh": {"a.bvh": bvh_text(world, hips_m).encode()},
        "nameless bvh": {"a.bvh": bvh_text(world, hips_m, range(24)).encode()},
        "asf": {"a.asf": asf, "a.amc": amc},
        "amc": {"a.amc": amc, "a.asf": asf},
        "pickle 2": {"a.pkl": pickle.dumps({1: arrays | {"notes": np.array([{}, "a"])}}, 2)},
        "pickle 5": {"a.pkl": pickle.dumps([{"pose": pose} for pose in poses.astype("f2")], 5)},
        "joblib": {"a.pkl": written_by(lambda file: joblib.dump(arrays, file))},
        "torch": {"a.pt": written_by(lambda file: torch.save(tensors, file))},
        "pickled tensors": {"a.pkl": pickle.dumps(tensors)},
        "npz": {"a.npz": written_by(lambda file: np.savez(file, **arrays))},
        "npy": {"a.npy": written_by(lambda file: np.save(file, arrays))},
    }


SOUND_FILES = sound_files()


def damaged(data, rng):
    for _ in range(rng.integers(1, 4)):
        is_text = data.isascii()
        pieces = re.split(rb"(\s+)", data) if is_text else [data[i : i + 1] for i in range(len(data))]
        at, other = rng.integers(len(pieces) + 1, size=2)
        length = rng.choice([1, 1, 1, 4, 40])
        junk = JUNK[rng.integers(len(JUNK))] if is_text else rng.bytes(1)
        replacements = [[junk], [junk], [], pieces[other : other + length]]
        pieces[at : at + length] = replacements[rng.integers(len(replacements))]
        data = b"".join(pieces)
    return data


def outcome(folder, kind, rng):
    """The error that a damaged file gives, or None if it gives a motion."""
    files = SOUND_FILES[kind]
    for place, (name, data) in enumerate(files.items()):
        (folder / name).write_bytes(data if place else damaged(data, rng))
    try:
        motion = read(folder / min(files))
    except SynthError as error:
        assert min(files) in str(error)
        return str(error)
    assert np.isfinite(motion.hips).all()
    np.testing.assert_allclose(np.linalg.norm(motion.quats, axis=-1), 1, atol=1e-3)
    return None


@pytest.mark.parametrize("kind", SOUND_FILES)
def test_a_damaged_file_gives_an_error_or_a_sound_motion(tmp_path, kind):
    rng = np.random.default_rng(0)
    assert any([outcome(tmp_path, kind, rng) for _ in range(30)])


def test_an_array_of_objects_that_is_short_of_items_does_not_crash_numpy():
    data = pickle.dumps(np.array([None] * 7), 2).replace(b"K\x07\x85", b"K\xff\x85")
    with pytest.raises(SynthError, match="fewer items"):
        load_arrays_pickle(io.BytesIO(data))


def test_a_sparse_matrix_with_wild_pointers_does_not_crash_scipy():
    matrix = scipy.sparse.csr_matrix(np.eye(3))
    matrix.indptr[:] = 0, 10**9, 0, 0
    with pytest.raises((SynthError, ValueError)):
        to_array(load_arrays_pickle(io.BytesIO(pickle.dumps(matrix))))


def repeated_lists(levels):
    return functools.reduce(lambda inner, _: [inner] * 9, range(levels), 0.0)


BVH, PICKLE, NPZ = (next(iter(SOUND_FILES[kind].values())) for kind in ("bvh", "pickle 2", "npz"))
POSES = np.zeros((4, 72))
CAUSES = {
    "it is not a BVH file": ("a.bvh", b"ply\nformat ascii"),
    "ends before its MOTION": ("a.bvh", BVH[:500]),
    "must begin with `Frames:`": ("a.bvh", BVH.replace(b"Frames: 4", b"Frames: " + b"9" * 5000)),
    "its Frame Time is 'x0": ("a.bvh", BVH.replace(b"Time: ", b"Time: x")),
    "frame 4 has .*IND' where a number belongs": ("a.bvh", BVH.rstrip() + b"#IND"),
    "Git LFS pointer": ("a.bvh", b"version https://git-lfs.github.com/spec/v1"),
    "it is not a pickle": ("a.pkl", b"0.1 0.2 0.3"),
    "cut off: it ends at byte 300, inside its pickle": ("a.pkl", PICKLE[:300]),
    "its pickle is damaged before byte 3": ("a.pkl", b"\x80\2R" + PICKLE[2:]),
    "cut off: it ends at byte 300, inside its zip": ("a.npz", NPZ[:300]),
    "'fps' must be one number": ("a.pkl", pickle.dumps({"pose": POSES, "fps": [30, 30]})),
    "'pose' is not an array of numbers": ("a.pkl", pickle.dumps({"pose": POSES * 1j})),
    "'fps' is not an array of numbers": ("a.pkl", pickle.dumps({"pose": POSES, "fps": 10**400})),
    "poses of 2 people": ("a.pkl", pickle.dumps({"pose": [POSES, POSES], "trans": []})),
    "takes over 1,000,000,000 MiB": ("a.pkl", pickle.dumps({"pose": POSES, "frame_ids": [0, 1, 2, 1e300]})),
    "takes 1,525 MiB": ("a.pkl", pickle.dumps({"pose": [np.zeros(20_000)] * 10_000})),
    # These took for ever, or crashed Python.
    "lists repeat one another": ("a.pkl", pickle.dumps({"pose": repeated_lists(12)})),
    "repeat one another past the limit": ("a.pkl", b"\x80\2}(" + b"N" * 500 + b"t" + b"2\x86" * 30 + b"Ns."),
    "nested too deeply": ("a.pkl", b"\x80\2})" + b"\x85" * 1_000_000 + b"Ns."),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_the_cause_is_named(tmp_path, monkeypatch, cause):
    monkeypatch.setattr(safe_pickle, "_MOST_REPEATED_ITEMS", 10_000)
    name, data = CAUSES[cause]
    (tmp_path / name).write_bytes(data)
    with pytest.raises(SynthError, match=cause):
        read(tmp_path / name)


@pytest.mark.parametrize("line", [b"angle", b"angle dg"])
def test_an_unknown_unit_of_angles_is_not_taken_for_radians(tmp_path, line):
    for name, data in SOUND_FILES["asf"].items():
        (tmp_path / name).write_bytes(data.replace(b"angle deg", line))
    with pytest.raises(SynthError, match="must be deg or rad"):
        read(tmp_path / "a.amc")
