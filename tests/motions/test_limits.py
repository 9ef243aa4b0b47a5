import contextlib
import io
import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest
import rigs
import scipy.sparse

from synth import SynthError
from synth_motions.body_files import load_body_model
from synth_motions.config import MotionConfig, SplitConfig
from synth_motions.library import open_library

from support import smpl_arrays


@contextlib.contextmanager
def refused_cheaply(match):
    tracemalloc.start()
    try:
        with pytest.raises(SynthError, match=match):
            yield
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def write_huge_npz(path, arrays, key, dtype, shape, stored_mib):
    """An .npz whose `key` claims this shape, and is followed by this many MiB of zeros."""
    np.savez(path, **{name: array for name, array in arrays.items() if name != key})
    archive = zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open(f"{key}.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": dtype, "fortran_order": False, "shape": shape})
        for _ in range(stored_mib):
            member.write(bytes(1 << 20))


HUGE = {
    "compressed": ("<f8", (1 << 20, 66), 528),
    "only claimed": ("<f8", (1 << 40, 66), 0),
    "huge once widened": ("|i1", (1 << 20, 66), 66),
}


@pytest.mark.parametrize("kind", HUGE)
def test_a_huge_amass_file_is_refused_also_inside_a_zip(tmp_path, kind):
    write_huge_npz(tmp_path / "walk.npz", rigs.amass_arrays(), "poses", *HUGE[kind])
    with zipfile.ZipFile(tmp_path / "takes.zip", "w") as archive:
        archive.write(tmp_path / "walk.npz", "walk.npz")
    for name in ("walk.npz", "takes.zip"):
        with refused_cheaply(r"walk\.npz.*limit of 512 MiB"):
            open_library(MotionConfig(source=str(tmp_path / name)), SplitConfig(), 0.1)


def test_an_npz_that_cannot_be_unpacked_bit_by_bit_is_refused(tmp_path):
    np.save(array := io.BytesIO(), np.zeros(3))
    with zipfile.ZipFile(tmp_path / "walk.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("poses.npy", array.getvalue())
    with refused_cheaply("NumPy does not write"):
        open_library(MotionConfig(source=str(tmp_path)), SplitConfig(), 0.1)


@pytest.mark.parametrize("kind", HUGE)
def test_a_huge_body_model_is_refused(tmp_path, kind):
    write_huge_npz(tmp_path / "body.npz", smpl_arrays(), "posedirs", *HUGE[kind])
    with refused_cheaply(r"body\.npz.*limit of 512 MiB"):
        load_body_model(tmp_path / "body.npz")


def test_a_sparse_regressor_that_is_huge_once_dense_is_refused(tmp_path):
    arrays = dict.fromkeys(smpl_arrays(), np.zeros(1)) | {"J_regressor": scipy.sparse.csr_matrix((24, 4_000_000))}
    (tmp_path / "body.pkl").write_bytes(pickle.dumps(arrays))
    with refused_cheaply("limit of 512 MiB"):
        load_body_model(tmp_path / "body.pkl")


@pytest.mark.parametrize(
    ("settings", "clip_s"), [({"start_s": 100_000}, 1), ({"start_s": (0, 700)}, 1), ({"speed": 10}, 90)]
)
def test_a_clip_far_into_a_built_in_motion_is_refused(settings, clip_s):
    with refused_cheaply(r"limit of 600 s. Lower motion\.start_s"):
        open_library(MotionConfig(**settings), SplitConfig(), clip_s)
