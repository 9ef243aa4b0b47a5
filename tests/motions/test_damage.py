"""Seeded damage to every kind of file that we parse: the result is a sound motion or a SynthError."""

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
