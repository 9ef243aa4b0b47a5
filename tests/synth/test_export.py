import io
import pickle
import shutil
import zlib

import joblib
import numpy as np
import pytest

import synth
from synth_motions.body_files import load_body_model

from support import SMALL

# What the exports may name. NumPy 1.23, with SciPy 1.10, has all of these.
OLD_NAMES = {
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy.core.multiarray", "_reconstruct"),
    ("scipy.sparse", "csc_matrix"),
}


class OldEnvironment(pickle.Unpickler):
    def find_class(self, module, name):
        assert (module, name) in OLD_NAMES
        return super().find_class(module, name)


@pytest.fixture(scope="module")
def smpl_dataset(tmp_path_factory, smpl_file):
    config = SMALL | {"n": 1, "clip.frames": 17, "body_model": smpl_file, "render.rate_hz": 30}
    return synth.generate(config, tmp_path_factory.mktemp("smpl_dataset"))


def test_open_body_betas_are_not_exported_as_smpl_s(dataset, tmp_path, cli):
    status, said = cli("export", dataset, "--format", "mmhpsd", "--out", tmp_path / "out")
    assert status == 2 and "--body-model" in said and not (tmp_path / "out").exists()


def test_every_pickle_names_only_what_numpy_1_has(smpl_dataset, tmp_path, cli):
    assert cli("export", smpl_dataset, "--format", "mmhpsd", "--out", tmp_path / "out")[0] == 0
    paths = list((tmp_path / "out").rglob("*.pkl"))
    assert len(paths) == 3 * 17 + 2
    for path in paths:
        np.testing.assert_equal(
            OldEnvironment(io.BytesIO(zlib.decompress(path.read_bytes()))).load(), joblib.load(path)
        )
    assert cli("export", "--format", "smpl", "--out", tmp_path / "body.pkl")[0] == 0
    body = OldEnvironment(io.BytesIO((tmp_path / "body.pkl").read_bytes())).load()
    assert np.array_equal(body["J_regressor"].todense(), load_body_model().joint_regressor)


def test_the_body_that_is_asked_for_is_exported(dataset, smpl_dataset, smpl_file, tmp_path, cli):
    out, own = tmp_path / "body.pkl", shutil.copy(smpl_file, tmp_path / "own.pkl")
    for arguments, expected in (([], None), (["--body-model", own], own), ([smpl_dataset], own), ([dataset], None)):
        assert cli("export", *arguments, "--format", "smpl", "--out", out, "--overwrite")[0] == 0
        assert load_body_model(out).digest == load_body_model(expected).digest
    assert cli("export", dataset, "--body-model", own, "--format", "smpl", "--out", out, "--overwrite")[0] == 2
    assert cli("export", "--body-model", own, "--format", "smpl", "--out", own, "--overwrite")[0] == 2
    assert own.read_bytes() == smpl_file.read_bytes()
