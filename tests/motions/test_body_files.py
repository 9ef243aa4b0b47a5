import pickle
import sys
import types

import numpy as np
import pytest
import scipy.sparse
import trimesh

from synth import SynthError
from synth_core.joints import JOINT, LIMB_AXES, limb_vectors
from synth_motions.body_files import OPEN_BODY_FILES, load_body_model

from support import RunsCode, angle_deg, smpl_arrays


@pytest.mark.parametrize("name", OPEN_BODY_FILES)
def test_an_open_body_is_a_small_closed_adult_in_a_t_pose(name):
    model = load_body_model(name)
    assert (
        OPEN_BODY_FILES[name].stat().st_size < 1.5e6
        and model.faces.shape == (13_776, 3)
        and len(model.template) == 6890
    )
    mesh = trimesh.Trimesh(model.template, model.faces, process=False)
    assert mesh.is_watertight and mesh.is_winding_consistent and mesh.euler_number == 2 and mesh.volume > 0.04
    joints = model.shaped(np.zeros(10)).joints
    assert (
        angle_deg(limb_vectors(joints), LIMB_AXES).max() < 10
        and joints[JOINT["left_foot"], 2] > joints[JOINT["left_ankle"], 2]
    )
    heights = [
        np.ptp(model.shaped(b).vertices[:, 1]) for b in np.random.default_rng(0).normal(size=(50, 10)).clip(-2, 2)
    ]
    assert 1.35 < min(heights) < max(heights) < 2.15


def test_pkl_and_npz_give_one_model(smpl_file, tmp_path):
    arrays = smpl_arrays()
    np.savez(tmp_path / "dense.npz", **arrays)
    np.savez(tmp_path / "sparse.npz", **arrays | {"J_regressor": scipy.sparse.csc_matrix(arrays["J_regressor"])})
    assert (
        len({load_body_model(path).digest for path in (smpl_file, tmp_path / "dense.npz", tmp_path / "sparse.npz")})
        == 1
    )
    assert load_body_model(smpl_file).digest != load_body_model().digest


def test_sliced_chumpy_arrays_and_a_coo_regressor_give_the_same_model(smpl_file, tmp_path, monkeypatch):
    chumpy = types.ModuleType("chumpy")
    chumpy.Ch, chumpy.Select = (type(name, (), {"__module__": "chumpy"}) for name in ("Ch", "Select"))
    monkeypatch.setitem(sys.modules, "chumpy", chumpy)
    arrays = smpl_arrays()
    whole, sliced = chumpy.Ch(), chumpy.Select()
    whole.x = np.concatenate([np.ones((6890, 3, 2)), arrays["shapedirs"]], axis=2)
    indices = np.arange(whole.x.size).reshape(whole.x.shape)[..., 2:]
    sliced.a, sliced.idxs, sliced.preferred_shape = whole, indices.ravel(), indices.shape
    arrays |= {"shapedirs": sliced, "J_regressor": scipy.sparse.coo_matrix(arrays["J_regressor"])}
    (tmp_path / "sliced.pkl").write_bytes(pickle.dumps(arrays))
    assert load_body_model(tmp_path / "sliced.pkl").digest == load_body_model(smpl_file).digest


def test_a_model_file_runs_no_code(tmp_path):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"f": RunsCode(tmp_path / "ran")}))
    np.savez(tmp_path / "a.npz", f=np.array(RunsCode(tmp_path / "ran"), object))
    for name in ("a.pkl", "a.npz"):
        with pytest.raises(SynthError, match="asks to run"):
            load_body_model(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_a_cut_off_model_is_named(smpl_file, tmp_path):
    (tmp_path / "cut.pkl").write_bytes(smpl_file.read_bytes()[:100_000])
    with pytest.raises(SynthError, match=r"cut\.pkl"):
        load_body_model(tmp_path / "cut.pkl")
